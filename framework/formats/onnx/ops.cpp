#include "framework/formats/onnx/ops.hpp"

#include <numeric>

#include "backends/support/fail.hpp"
#include "framework/formats/onnx/recurrence.hpp"
#include "framework/formats/onnx/resampling.hpp"

namespace tarn::onnx {
namespace {

/// Runtimes have little arithmetic on bools and bytes.
Value widened(Graph& g, const Value& x) { return g.cast(x, promote_types(x.dtype, DType::int32)); }

Value unary(Graph& g, Unary code, const Value& x) {
  const auto one = [&] { return g.number(1, x.dtype); };
  const auto plain = [&](const char* name) { return g.node(name, {x}); };
  if (!is_floating(x.dtype) && (code == Unary::floor || code == Unary::round)) return x;
  switch (code) {
    case Unary::negative: return plain("Neg");
    case Unary::abs: return plain("Abs");
    case Unary::sign: return plain("Sign");
    case Unary::floor: return plain("Floor");
    case Unary::round: return plain("Round");
    case Unary::relu: return is_floating(x.dtype) ? plain("Relu") : g.node("Max", {x, g.number(0, x.dtype)});
    case Unary::sqrt: return plain("Sqrt");
    case Unary::rsqrt: return g.node("Reciprocal", {plain("Sqrt")});
    case Unary::exp: return plain("Exp");
    case Unary::expm1: return g.node("Sub", {plain("Exp"), one()});
    case Unary::log: return plain("Log");
    case Unary::log1p: return g.node("Log", {g.node("Add", {x, one()})});
    case Unary::tanh: return plain("Tanh");
    case Unary::sigmoid: return plain("Sigmoid");
    case Unary::softplus: return plain("Softplus");
    case Unary::erf: return plain("Erf");
    case Unary::sin: return plain("Sin");
    case Unary::cos: return plain("Cos");
  }
  fail_for_enumerator(code);
}

Value binary(Graph& g, Binary code, const Value& a, const Value& b) {
  const auto plain = [&](const char* name) {
    return g.node(name, {a, b}, {}, is_comparison(code) ? DType::boolean : a.dtype);
  };
  const bool is_float = is_floating(a.dtype);
  switch (code) {
    case Binary::add: return plain("Add");
    case Binary::subtract: return plain("Sub");
    case Binary::multiply: return plain("Mul");
    case Binary::divide: return plain("Div");
    case Binary::floor_divide:
      return is_float ? g.node("Floor", {plain("Div")}) : g.node("Div", {g.node("Sub", {a, plain("Mod")}), b});
    case Binary::mod:
      return is_float ? g.node("Sub", {a, g.node("Mul", {binary(g, Binary::floor_divide, a, b), b})}) : plain("Mod");
    case Binary::power: return plain("Pow");
    case Binary::maximum: return plain("Max");
    case Binary::minimum: return plain("Min");
    case Binary::keep_where_positive:
      return g.node("Where", {binary(g, Binary::less, g.number(0, b.dtype), b), a, g.number(0, a.dtype)}, {}, a.dtype);
    case Binary::equal: return plain("Equal");
    case Binary::not_equal: return g.node("Not", {plain("Equal")});
    case Binary::less: return plain("Less");
    case Binary::less_equal: return plain("LessOrEqual");
  }
  fail_for_enumerator(code);
}

template <class Kind, class... Listed>
concept OneOf = (std::same_as<Kind, Listed> || ...);

/// The fused kinds that have been expanded, those that only training or a backend makes, and a user's own ops.
template <class Kind>
concept Untranslatable =
    Kind::is_fused || OneOf<Kind, ir::Lowered, ir::Custom, ir::ConvFilterGradient, ir::PoolGradient, ir::BatchNormSums,
                            ir::BatchNormGradient, ir::Random, ir::OptimizerStep, ir::AllReduce>;

/// One overload for each kind, so a new kind does not compile until it is translated or listed as untranslatable.
class Translator {
 public:
  explicit Translator(const Call& call) : call_(call), g_(call.graph), in_(call.inputs) {}

  Values operator()(const Untranslatable auto& /*kind*/) const { fail("ONNX has no such op"); }

  Values operator()(const ir::UnaryFunction& kind) const { return {unary(g_, kind.code, wide(ir::UnaryFunction::x))}; }
  Values operator()(const ir::BinaryFunction& kind) const {
    return {binary(g_, kind.code, wide(ir::BinaryFunction::a), wide(ir::BinaryFunction::b))};
  }
  Values operator()(const ir::Select& /*kind*/) const {
    const Value if_true = wide(ir::Select::if_true);
    return {g_.node("Where", {in_[ir::Select::condition], if_true, wide(ir::Select::if_false)}, {}, if_true.dtype)};
  }
  /// `translate` casts every result.
  Values operator()(const ir::Cast& /*kind*/) const { return in_; }
  Values operator()(const ir::Copy& /*kind*/) const { return in_; }
  Values operator()(const ir::Broadcast& /*kind*/) const { return {g_.expand(in_[0], call_.output_shapes[0])}; }
  Values operator()(const ir::Transpose& kind) const { return {g_.transpose(in_[0], kind.axes)}; }
  Values operator()(const ir::Concatenate& kind) const {
    return {g_.node("Concat", in_, {{"axis", int64_t{kind.axis}}})};
  }
  Values operator()(const ir::Unstack& kind) const {
    if (!call_.input_shapes[0][kind.axis].is_fixed()) fail("the op takes the batch axis or a free one apart");
    Values slices = g_.node_with_outputs(call_.outputs.size(), "Split", in_, {{"axis", int64_t{kind.axis}}});
    const Value axis = g_.integers({kind.axis});
    for (Value& slice : slices) slice = g_.node("Squeeze", {slice, axis});
    return slices;
  }
  Values operator()(const ir::Recurrence& kind) const { return translate_recurrence(call_, kind); }
  Values operator()(const ir::Resample& /*kind*/) const { return {translate_resample(call_)}; }
  Values operator()(const ir::Softmax& kind) const {
    return {g_.node(kind.take_log ? "LogSoftmax" : "Softmax", in_, {{"axis", int64_t{-1}}})};
  }
  Values operator()(const ir::Pool& kind) const { return translate_pool(call_, kind); }
  Values operator()(const ir::ConvInputGradient& kind) const { return {translate_conv(call_, kind.spec, false)}; }
  Values operator()(const ir::Conv& kind) const {
    const Value y = translate_conv(call_, kind.spec, true);
    return {kind.relu ? g_.node("Relu", {y}) : y};
  }

  Values operator()(const ir::Reduce& kind) const {
    const Value x = wide(ir::Reduce::x);
    Integers axes(kind.last - kind.first);
    std::iota(axes.begin(), axes.end(), kind.first);
    if (kind.gives_position) {
      return {g_.node(kind.code == Reduction::max ? "ArgMax" : "ArgMin", {x}, {{"axis", axes[0]}}, DType::int64)};
    }
    switch (kind.code) {
      case Reduction::sum: return {g_.node("ReduceSum", {x, g_.integers(axes)})};
      case Reduction::product: return {g_.node("ReduceProd", {x}, {{"axes", axes}})};
      case Reduction::max: return {g_.node("ReduceMax", {x}, {{"axes", axes}})};
      case Reduction::min: return {g_.node("ReduceMin", {x}, {{"axes", axes}})};
    }
    fail_for_enumerator(kind.code);
  }

  Values operator()(const ir::StridedSlice& kind) const {
    const ir::Placement& at = kind.placement;
    const Integers axes = changed_axes(at);
    Integers starts;
    Integers ends;
    Integers steps;
    for (const int64_t axis : axes) {
      const int64_t last = at.starts[axis] + at.steps[axis] * (at.block[axis] - 1);
      const int64_t end = at.steps[axis] > 0 ? last + 1 : last - 1;
      // On a free axis, a place in the second half counts from the end.
      const int64_t size = at.whole[static_cast<int>(axis)];
      const bool is_free = !call_.input_shapes[0][static_cast<int>(axis)].is_fixed();
      const auto place = [&](int64_t index) { return is_free && 2 * index > size ? index - size : index; };
      const int64_t next = last + at.steps[axis];
      starts.push_back(place(at.starts[axis]));
      if (next < 0) {
        ends.push_back(INT64_MIN);
      } else {
        ends.push_back(next >= size && is_free ? INT64_MAX : place(end));
      }
      steps.push_back(at.steps[axis]);
    }
    return {g_.node("Slice", {wide(ir::StridedSlice::x), g_.integers(starts), g_.integers(ends), g_.integers(axes),
                              g_.integers(steps)})};
  }

  Values operator()(const ir::Pad& kind) const {
    const ir::Placement& at = kind.placement;
    for (const int64_t axis : changed_axes(at)) {
      if (at.steps[axis] != 1) fail("ONNX cannot pad between elements");
    }
    Integers pads = at.starts;
    for (int axis = 0; axis < at.whole.rank(); ++axis) {
      pads.push_back(at.whole[axis] - at.block[axis] - at.starts[axis]);
    }
    const Value x = wide(ir::Pad::x);
    return {g_.node("Pad", {x, g_.integers(pads), g_.number(kind.background, x.dtype)})};
  }

  Values operator()(const ir::Gather& /*kind*/) const {
    const Value& x = in_[ir::Gather::x];
    const Value& indices = in_[ir::Gather::indices];
    const FreeShape& listed = call_.input_shapes[ir::Gather::indices];
    const auto is_one = [](const FreeSize& size) { return size.is_fixed() && size.trials[0] == 1; };
    const bool is_one_list = is_one(listed[0]) && is_one(listed[2]);
    if (is_one_list) return {g_.node("Gather", {x, g_.reshape(indices, Shape{-1})}, {middle_axis()})};
    return {g_.node("GatherElements", {x, g_.expand(indices, call_.output_shapes[0])}, {middle_axis()})};
  }

  Values operator()(const ir::ScatterAdd& /*kind*/) const {
    const Value& x = in_[ir::ScatterAdd::x];
    const Value zeros = g_.expand(g_.number(0, x.dtype), call_.output_shapes[0]);
    const Value indices = g_.expand(in_[ir::ScatterAdd::indices], call_.input_shapes[ir::ScatterAdd::x]);
    return {g_.node("ScatterElements", {zeros, indices, x}, {middle_axis(), {"reduction", "add"}})};
  }

  Values operator()(const ir::Matmul& kind) const {
    Integers swapped(call_.first_shape.rank());
    std::iota(swapped.begin(), swapped.end(), 0);
    std::swap(swapped.end()[-1], swapped.end()[-2]);
    const Value a = kind.transpose_a ? g_.transpose(in_[ir::Matmul::a], swapped) : in_[ir::Matmul::a];
    const Value b = kind.transpose_b ? g_.transpose(in_[ir::Matmul::b], swapped) : in_[ir::Matmul::b];
    return {g_.node("MatMul", {a, b})};
  }

  Values operator()(const ir::ChannelMoments& /*kind*/) const {
    const auto per_channel_mean = [&](const Value& values) {
      return g_.node("ReduceMean", {values}, {{"axes", Integers{0, 2}}, {"keepdims", int64_t{0}}});
    };
    const Value& x = in_[ir::ChannelMoments::x];
    const Value mean = per_channel_mean(x);
    const Value distance = g_.node("Sub", {x, column(mean)});
    return {mean, per_channel_mean(g_.node("Mul", {distance, distance}))};
  }

  Values operator()(const ir::BatchNorm& kind) const {
    using enum ir::BatchNorm::Operand;
    const Value centred = g_.node("Sub", {in_[x], column(in_[mean])});
    const Value scale = g_.node("Mul", {in_[inverse_deviation], in_[gamma]});
    Value y = g_.node("Add", {g_.node("Mul", {centred, column(scale)}), column(in_[beta])});
    if (in_.size() > residual) y = g_.node("Add", {y, in_[residual]});
    return {kind.relu ? g_.node("Relu", {y}) : y};
  }

 private:
  static Attribute middle_axis() { return {"axis", int64_t{1}}; }
  Value wide(size_t operand) const { return widened(g_, in_[operand]); }
  /// A per-channel tensor, shaped to broadcast over (outer, channels, inner).
  Value column(const Value& values) const { return g_.reshape(values, Shape{-1, 1}); }

  /// The axes on which the block is not just the whole. None of them may depend on the batch size.
  Integers changed_axes(const ir::Placement& at) const {
    Integers axes;
    for (int axis = 0; axis < at.whole.rank(); ++axis) {
      if (at.block[axis] == at.whole[axis] && at.steps[axis] == 1) continue;
      if (call_.input_shapes[0][axis].per_sample() != 0) fail("the op slices or pads the batch axis");
      axes.push_back(axis);
    }
    return axes;
  }

  const Call& call_;
  Graph& g_;
  const Values& in_;
};

}  // namespace

Values translate(const Call& call) {
  Values results = std::visit(Translator(call), call.kind);
  for (size_t i = 0; i < results.size(); ++i) results[i] = call.graph.cast(results[i], call.outputs[i].dtype);
  return results;
}

}  // namespace tarn::onnx
