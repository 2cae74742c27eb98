#include "framework/formats/onnx/ops.hpp"

#include <numeric>

namespace tarn::onnx {
namespace {

/// Runtimes have little arithmetic on bools and bytes.
Value widened(Graph& g, const Value& x) { return x.dtype < DType::int32 ? g.cast(x, DType::int32) : x; }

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
    default: return plain("Cos");
  }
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
    default: return plain("LessOrEqual");
  }
}

Value reduce(Graph& g, const form::Reduce& how, const Value& x) {
  Integers axes(how.last - how.first);
  std::iota(axes.begin(), axes.end(), how.first);
  const bool is_max = how.code == Reduction::max;
  if (how.gives_position) return g.node(is_max ? "ArgMax" : "ArgMin", {x}, {{"axis", axes[0]}}, DType::int64);
  if (how.code == Reduction::sum) return g.node("ReduceSum", {x, g.integers(axes)});
  return g.node(how.code == Reduction::product ? "ReduceProd"
                : is_max                       ? "ReduceMax"
                                               : "ReduceMin",
                {x}, {{"axes", axes}});
}

Value block(const Call& call, const form::Block& form) {
  Graph& g = call.graph;
  const Placement& at = form.placement;
  Integers axes, starts, ends, steps;
  Integers pads = at.starts;
  for (int axis = 0; axis < at.whole.rank(); ++axis) {
    pads.push_back(at.whole[axis] - at.block[axis] - at.starts[axis]);
    if (at.block[axis] == at.whole[axis] && at.steps[axis] == 1) continue;
    if (call.input_shapes[0].per_sample[axis] != 0 || (form.background && at.steps[axis] != 1))
      fail("it cuts or spreads the batch");
    const int64_t end = at.starts[axis] + at.steps[axis] * (at.block[axis] - 1) + (at.steps[axis] > 0 ? 1 : -1);
    axes.push_back(axis), starts.push_back(at.starts[axis]), ends.push_back(end < 0 ? INT64_MIN : end),
        steps.push_back(at.steps[axis]);
  }
  const Value x = widened(g, call.inputs[0]);
  if (form.background) return g.node("Pad", {x, g.integers(pads), g.number(*form.background, x.dtype)});
  return g.node("Slice", {x, g.integers(starts), g.integers(ends), g.integers(axes), g.integers(steps)});
}

Value indexed(const Call& call, const form::Indexed& form) {
  Graph& g = call.graph;
  const Value& x = call.inputs[0];
  const FreeShape& listed = call.input_shapes[1];
  const Attribute axis{"axis", int64_t{1}};
  if (form.scattered_size) {
    return g.node(
        "ScatterElements",
        {g.expand(g.number(0, x.dtype), call.output_shapes[0]), g.expand(call.inputs[1], call.input_shapes[0]), x},
        {axis, {"reduction", "add"}});
  }
  const bool is_one_list =
      listed.fixed[0] == 1 && listed.fixed[2] == 1 && listed.per_sample[0] == 0 && listed.per_sample[2] == 0;
  if (is_one_list) return g.node("Gather", {x, g.reshape(call.inputs[1], Shape{-1})}, {axis});
  return g.node("GatherElements", {x, g.expand(call.inputs[1], call.output_shapes[0])}, {axis});
}

Value matmul(const Call& call, const form::Matmul& form) {
  Integers swapped(call.first_shape.rank());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped.end()[-1], swapped.end()[-2]);
  const auto side = [&](size_t i, bool flips) {
    return flips ? call.graph.transpose(call.inputs[i], swapped) : call.inputs[i];
  };
  return call.graph.node("MatMul", {side(0, form.transpose_a), side(1, form.transpose_b)});
}

Values norm(const Call& call, const form::Norm& form) {
  Graph& g = call.graph;
  const Values& in = call.inputs;
  const auto column = [&](const Value& values) { return g.reshape(values, Shape{-1, 1}); };
  const auto mean = [&](const Value& x) {
    return g.node("ReduceMean", {x}, {{"axes", Integers{0, 2}}, {"keepdims", int64_t{0}}});
  };
  if (form.step == form::Norm::apply) {
    return {
        g.node("Add", {g.node("Mul", {g.node("Sub", {in[0], column(in[1])}), column(g.node("Mul", {in[2], in[3]}))}),
                       column(in[4])})};
  }
  if (form.step != form::Norm::moments) fail("ONNX has no such op");
  const Value centre = mean(in[0]);
  const Value distance = g.node("Sub", {in[0], column(centre)});
  return {centre, mean(g.node("Mul", {distance, distance}))};
}

Value translate_single(const Call& call) {
  Graph& g = call.graph;
  const Values& in = call.inputs;
  const Op& op = call.op;
  if (const auto* form = form_of<form::UnaryCode>(op)) return unary(g, form->code, widened(g, in[0]));
  if (const auto* form = form_of<form::BinaryCode>(op))
    return binary(g, form->code, widened(g, in[0]), widened(g, in[1]));
  if (form_of<form::Where>(op) != nullptr)
    return g.node("Where", {in[0], widened(g, in[1]), widened(g, in[2])}, {}, std::max(in[1].dtype, DType::int32));
  if (form_of<form::Cast>(op) != nullptr) return in[0];
  if (form_of<form::Broadcast>(op) != nullptr) return g.expand(in[0], call.output_shapes[0]);
  if (const auto* form = form_of<form::Reduce>(op)) return reduce(g, *form, widened(g, in[0]));
  if (const auto* form = form_of<form::Softmax>(op))
    return g.node(form->take_log ? "LogSoftmax" : "Softmax", in, {{"axis", int64_t{-1}}});
  if (const auto* form = form_of<form::Transpose>(op)) return g.transpose(in[0], form->axes);
  if (const auto* form = form_of<form::Block>(op)) return block(call, *form);
  if (const auto* form = form_of<form::Concatenate>(op)) return g.node("Concat", in, {{"axis", int64_t{form->axis}}});
  if (const auto* form = form_of<form::Indexed>(op)) return indexed(call, *form);
  if (const auto* form = form_of<form::Matmul>(op)) return matmul(call, *form);
  if (const auto* form = form_of<form::Conv>(op)) return translate_conv(call, *form);
  fail("ONNX has no such op");
}

}  // namespace

Values translate(const Call& call) {
  if (const auto* form = form_of<form::Pool>(call.op)) return translate_pool(call, *form);
  if (const auto* form = form_of<form::Norm>(call.op)) return norm(call, *form);
  return {call.graph.cast(translate_single(call), call.outputs[0].dtype)};
}

}  // namespace tarn::onnx
