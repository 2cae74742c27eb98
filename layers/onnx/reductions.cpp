// Reductions, products, and the operators that work along one axis.

#include "autograd/ops/common.hpp"
#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {
namespace {

using Reducer = std::function<Tensor(const Tensor&, const Axes&, bool)>;

Operator reducing(const Reducer& reduce) {
  const auto function = [reduce](NodeCall& node) {
    const Tensor x = node.tensor(0);
    const Integers axes = node.integers("axes", 1).value_or(Integers());
    const bool keepdims = node.flag("keepdims", true);
    const bool takes_all = !node.flag("noop_with_empty_axes") && axes.empty();
    for (const int64_t axis : axes) node.work_along(x, axis);
    return reduce(x, takes_all ? Axes() : Axes(axes), keepdims).to(x.dtype());
  };
  return with_one_output(function, 1);
}

Tensor log_of_summed_exponentials(const Tensor& x, const Axes& axes, bool keepdims) {
  const Tensor largest = stop_gradient(ops::max(x, axes, true));
  const Tensor shift = ops::where(ops::abs(largest) < std::numeric_limits<double>::infinity(), largest, 0);
  return ops::sum(ops::log(ops::sum(ops::exp(x - shift), axes, true)) + shift, axes, keepdims);
}

Operator locating(Tensor (*find)(const Tensor&, int64_t)) {
  return with_one_output([find](NodeCall& node) {
    const Tensor x = node.tensor(0);
    const int axis = node.work_along(x, node.integer("axis", 0));
    const Tensor places =
        node.flag("select_last_index") ? x.shape()[axis] - 1 - find(ops::flip(x, axis), axis) : find(x, axis);
    return node.flag("keepdims", true) ? ops::expand_dims(places, axis) : places;
  });
}

/// Before operator set 13, it is over all the axes from `axis` on.
Operator normalizing(Tensor (*function)(const Tensor&, int64_t)) {
  return with_one_output([function](NodeCall& node) {
    const Tensor x = node.tensor(0);
    if (node.version >= 13) return function(x, node.work_along(x, node.integer("axis", -1)));
    const int first = x.shape().resolve_axis(node.integer("axis", 1));
    node.work_from(x, first);
    return ops::reshape(function(ops::reshape(x, join(x.shape().slice(0, first), {-1})), -1), x.shape());
  });
}

Tensor running_sums(NodeCall& node) {
  const Tensor x = node.tensor(0);
  if (node.tensor(1).size() != 1) fail("the axis is not one number");
  const int axis = node.work_along(x, node.integers(1)[0]);
  const bool is_reversed = node.flag("reverse");
  Tensor terms = is_reversed ? ops::flip(x, axis) : x;
  if (node.flag("exclusive")) {
    std::vector<Margins> margins(x.rank());
    margins[axis].before = 1;
    terms = ops::slice_axis(ops::pad(terms, margins), axis, {0, -1});
  }
  const Tensor sums = ops::cumsum(terms, axis).to(x.dtype());
  return is_reversed ? ops::flip(sums, axis) : sums;
}

Tensor matrix_product(NodeCall& node, const Tensor& a, const Tensor& b, const ops::MatmulOptions& options) {
  node.work_along(a, options.transpose_a ? -2 : -1);
  if (is_floating(a.dtype())) return ops::matmul(a, b, options);
  return ops::matmul(a.to(DType::float64), b.to(DType::float64), options).to(a.dtype());
}

Tensor general_product(NodeCall& node) {
  node.attributes.ignore({"broadcast"});
  const auto scaled = [&](const char* key, const Tensor& x) {
    const double factor = node.number(key, 1);
    return factor == 1 || !x.defined() ? x : factor * x;
  };
  for (const size_t input : {0, 1}) expect_shape("a factor", node.tensor(input).shape(), {unknown, unknown});
  const Tensor product =
      scaled("alpha", matrix_product(node, node.tensor(0), node.tensor(1), {node.flag("transA"), node.flag("transB")}));
  const Tensor offset = scaled("beta", node.optional_tensor(2));
  return offset.defined() ? product + offset : product;
}

Tensor einstein_sum(NodeCall& node) {
  std::string equation = node.text("equation", "");
  std::erase(equation, ' ');
  return ops::einsum(equation, node.all_tensors()).to(node.tensor(0).dtype());
}

}  // namespace

void add_reduction_operators(OperatorTable& table) {
  using Function = Tensor (*)(const Tensor&);
  const auto summing = [](Function before, Function after) {
    return reducing(
        [=](const Tensor& x, const Axes& axes, bool keepdims) { return after(ops::sum(before(x), axes, keepdims)); });
  };
  const Function unchanged = [](const Tensor& x) { return x; };
  table["ReduceSum"] = reducing(ops::sum);
  table["ReduceProd"] = reducing(ops::prod);
  table["ReduceMean"] = reducing(ops::mean);
  table["ReduceMax"] = reducing(ops::max);
  table["ReduceMin"] = reducing(ops::min);
  table["ReduceL1"] = summing(ops::abs, unchanged);
  table["ReduceL2"] = summing(ops::square, ops::sqrt);
  table["ReduceSumSquare"] = summing(ops::square, unchanged);
  table["ReduceLogSum"] = summing(unchanged, ops::log);
  table["ReduceLogSumExp"] = reducing(log_of_summed_exponentials);
  table["ArgMax"] = locating(ops::argmax);
  table["ArgMin"] = locating(ops::argmin);
  table["Softmax"] = normalizing(ops::softmax);
  table["LogSoftmax"] = normalizing(ops::log_softmax);
  table["CumSum"] = with_one_output(running_sums, 1);
  table["MatMul"] =
      with_one_output([](NodeCall& node) { return matrix_product(node, node.tensor(0), node.tensor(1), {}); });
  table["Gemm"] = with_one_output(general_product);
  table["Einsum"] = with_one_output(einstein_sum);
}

}  // namespace tarn::onnx
