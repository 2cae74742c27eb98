// Arithmetic, logic and activations.

#include <tarn/activation.hpp>

#include <cmath>
#include <numbers>

#include "layers/activations/selu.hpp"
#include "layers/config/names.hpp"
#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {
namespace {

using PairFunction = std::function<Tensor(const Tensor&, const Tensor&)>;

Operator of_one(const std::function<Tensor(const Tensor&)>& function) {
  return with_one_output([function](NodeCall& node) { return function(node.tensor(0)); });
}

/// With axes of size 1 behind its own, so that those stand at `axis` of a tensor of that rank.
Tensor aligned_at(Tensor x, int64_t axis, int rank) {
  if (axis < 0 || axis > rank) fail("axis is {}, which a tensor of {} axes lacks", axis, rank);
  while (axis + x.rank() < rank) x = ops::expand_dims(x, -1);
  return x;
}

/// Before operator set 7, `axis` may say where the second input's axes stand among the first's.
Operator of_two(const PairFunction& function) {
  return with_one_output([function](NodeCall& node) {
    const Tensor a = node.tensor(0);
    const Tensor b = node.tensor(1);
    node.attributes.ignore({"broadcast"});
    const auto axis = node.attribute<std::optional<int64_t>>("axis", {});
    return function(a, axis ? aligned_at(b, *axis, a.rank()) : b);
  });
}

Tensor folded(NodeCall& node, const PairFunction& function) {
  const Tensors all = node.all_tensors();
  Tensor total = all[0];
  for (size_t i = 1; i < all.size(); ++i) total = function(total, all[i]);
  return total;
}

Operator of_any(const PairFunction& function) {
  return with_one_output([function](NodeCall& node) { return folded(node, function); });
}

/// Integers are rounded toward zero.
Tensor quotient(const Tensor& a, const Tensor& b) {
  if (is_floating(a.dtype())) return a / b;
  return (ops::sign(a) * ops::sign(b) * ops::floor_divide(ops::abs(a), ops::abs(b))).to(a.dtype());
}

Tensor remainder_of(NodeCall& node) {
  const Tensor a = node.tensor(0);
  const Tensor b = node.tensor(1);
  return node.flag("fmod") ? ops::sign(a) * ops::mod(ops::abs(a), ops::abs(b)) : ops::mod(a, b);
}

Tensor raised(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const Tensor exponent = node.tensor(1);
  node.attributes.ignore({"broadcast"});
  const bool is_one_number = node.is_known(1) && exponent.size() == 1 && exponent.rank() <= x.rank();
  if (is_one_number && node.numbers(1)[0] == 2) return ops::square(x);
  if (is_floating(x.dtype())) return ops::power(x, exponent.to(x.dtype()));
  return ops::power(x.to(DType::float64), exponent.to(DType::float64)).to(x.dtype());
}

Tensor clipped(NodeCall& node) {
  Tensor x = node.tensor(0);
  const auto bound = [&](const char* key, size_t input) -> std::optional<Operand> {
    const auto number = node.attribute<std::optional<double>>(key, {});
    if (node.has(input)) return node.tensor(input);
    return number ? std::optional<Operand>(*number) : std::nullopt;
  };
  if (const std::optional<Operand> low = bound("min", 1)) x = ops::maximum(x, *low);
  if (const std::optional<Operand> high = bound("max", 2)) x = ops::minimum(x, *high);
  return x;
}

Tensor converted(NodeCall& node, DType dtype) {
  node.attributes.ignore({"saturate", "round_mode"});  // These are for floats of 8 bits.
  const Tensor x = node.tensor(0);
  if (dtype == DType::boolean) return ops::not_equal(x, 0);
  return x.to(is_floating(dtype) ? node.float_type : dtype);
}

Tensor exponential_linear(const Tensor& x, double alpha) {
  return ops::where(x > 0, x, alpha * ops::expm1(ops::minimum(x, 0)));
}

Tensor gaussian_error_linear(NodeCall& node) {
  const Tensor x = node.tensor(0);
  if (choice_of("approximate", node.text("approximate", "none"), {"none", "tanh"}) == 0) {
    return ActivationFunction("gelu")(x);
  }
  constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double cubic_weight = 0.044715;
  return 0.5 * x * (1 + ops::tanh(slope * (x + cubic_weight * x * x * x)));
}

Tensor parametric_relu(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const Tensor given = node.tensor(1);
  const bool is_by_channel = node.version < 7 && given.rank() == 1 && x.rank() > 1;
  return ops::where(x < 0, (is_by_channel ? aligned_at(given, 1, x.rank()) : given) * x, x);
}

/// In prediction. The importer makes a Dropout layer of any node whose mask is not used.
Tensors without_dropout(NodeCall& node) {
  node.attributes.ignore({"ratio", "seed", "is_test"});
  if (node.has(2) && node.integers(2) != Integers{0}) fail("training_mode is not supported together with a mask");
  const Tensor x = node.tensor(0);
  return {x, ops::ones(x.shape(), node.version < 10 ? x.dtype() : DType::boolean, x.device())};
}

Tensor is_infinite(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const Tensor above = x == (node.flag("detect_positive", true) ? INFINITY : NAN);
  return above || x == (node.flag("detect_negative", true) ? -INFINITY : NAN);
}

void add_activation_operators(OperatorTable& table) {
  for (const auto& [type, name] : {std::pair("Relu", "relu"),
                                   {"Sigmoid", "sigmoid"},
                                   {"Tanh", "tanh"},
                                   {"Softplus", "softplus"},
                                   {"Softsign", "softsign"},
                                   {"HardSwish", "hard_swish"},
                                   {"Mish", "mish"}}) {
    table[type] = of_one(ActivationFunction(name));
  }
  const auto with_alpha = [&](const char* type, double usual, Tensor (*function)(const Tensor&, double)) {
    table[type] =
        with_one_output([=](NodeCall& node) { return function(node.tensor(0), node.number("alpha", usual)); });
  };
  with_alpha("Elu", 1, exponential_linear);
  with_alpha("Celu", 1, [](const Tensor& x, double alpha) { return alpha * exponential_linear(x / alpha, 1); });
  with_alpha("LeakyRelu", 0.01, [](const Tensor& x, double alpha) { return ops::where(x < 0, alpha * x, x); });
  with_alpha("ThresholdedRelu", 1, [](const Tensor& x, double alpha) { return ops::where(x > alpha, x, 0); });
  with_alpha("Swish", 1, [](const Tensor& x, double alpha) { return x * ops::sigmoid(alpha * x); });
  table["Selu"] = with_one_output([](NodeCall& node) {
    return node.number("gamma", selu_scale) * exponential_linear(node.tensor(0), node.number("alpha", selu_alpha));
  });
  table["HardSigmoid"] = with_one_output([](NodeCall& node) {
    return ops::clip(node.number("alpha", 0.2) * node.tensor(0) + node.number("beta", 0.5), 0, 1);
  });
  table["Gelu"] = with_one_output(gaussian_error_linear);
  table["PRelu"] = with_one_output(parametric_relu);
  table["Dropout"] = {without_dropout, 1};
}

}  // namespace

void add_elementwise_operators(OperatorTable& table) {
  add_activation_operators(table);
  for (const auto& [type, function] : {std::pair("Abs", &ops::abs),
                                       {"Neg", &ops::negative},
                                       {"Sign", &ops::sign},
                                       {"Floor", &ops::floor},
                                       {"Ceil", &ops::ceil},
                                       {"Round", &ops::round},
                                       {"Sqrt", &ops::sqrt},
                                       {"Exp", &ops::exp},
                                       {"Log", &ops::log},
                                       {"Erf", &ops::erf},
                                       {"Sin", &ops::sin},
                                       {"Cos", &ops::cos},
                                       {"Not", &ops::logical_not}}) {
    table[type] = of_one(function);
  }
  for (const auto& [type, function] : {std::pair("Add", &ops::add),
                                       {"Sub", &ops::subtract},
                                       {"Mul", &ops::multiply},
                                       {"Equal", &ops::equal},
                                       {"Xor", &ops::not_equal},
                                       {"Less", &ops::less},
                                       {"LessOrEqual", &ops::less_equal},
                                       {"Greater", &ops::greater},
                                       {"GreaterOrEqual", &ops::greater_equal}}) {
    table[type] = of_two(function);
  }
  table["Identity"] = of_one([](const Tensor& x) { return x; });
  table["Reciprocal"] = of_one([](const Tensor& x) { return 1 / x; });
  table["IsNaN"] = of_one([](const Tensor& x) { return x != x; });
  table["IsInf"] = with_one_output(is_infinite);
  table["And"] = of_two(ops::logical_and);
  table["Or"] = of_two(ops::logical_or);
  table["Div"] = of_two(quotient);
  table["Mod"] = with_one_output(remainder_of);
  table["Pow"] = with_one_output(raised, 1);
  table["Clip"] = with_one_output(clipped, 1);
  table["Sum"] = of_any(ops::add);
  table["Max"] = of_any(ops::maximum);
  table["Min"] = of_any(ops::minimum);
  table["Mean"] = with_one_output([](NodeCall& node) { return folded(node, ops::add) / node.all_tensors().size(); });
  table["Where"] =
      with_one_output([](NodeCall& node) { return ops::where(node.tensor(0), node.tensor(1), node.tensor(2)); });
  table["Cast"] = with_one_output([](NodeCall& node) { return converted(node, dtype_of_code(node.integer("to", 0))); });
  table["CastLike"] = with_one_output([](NodeCall& node) { return converted(node, node.tensor(1).dtype()); }, 1);
}

}  // namespace tarn::onnx
