#include <tarn/fields.hpp>
#include <tarn/ops.hpp>
#include <tarn/weight_options.hpp>

#include "layers/config/names.hpp"

namespace tarn {
namespace {

Constraint with_options(const char* class_name, Config::Members options) {
  return Constraint(keras_object("keras.constraints", class_name, Config::object(std::move(options))));
}

}  // namespace

Constraint::Constraint(const Config& config) {
  const NamedConfig named(config);
  named.require_keras_class("constraint");
  enum Kind { non_neg, unit_norm, max_norm, min_max_norm };
  const int kind =
      choice_of("the constraint", snake_case(named.name), {"non_neg", "unit_norm", "max_norm", "min_max_norm"});
  // All three norm constraints move each norm toward an interval.
  double low = kind == unit_norm ? 1 : 0;
  double high = kind == max_norm ? 2 : 1;
  double rate = 1;
  Sizes axis = 0;
  Fields fields(named.options);
  if (kind != non_neg) fields("axis", axis);
  if (kind == max_norm || kind == min_max_norm) fields("max_value", high);
  if (kind == min_max_norm) {
    fields("min_value", low);
    fields("rate", rate);
  }
  fields.finish();

  const char* class_names[] = {"NonNeg", "UnitNorm", "MaxNorm", "MinMaxNorm"};
  config_ = keras_object("keras.constraints", class_names[kind], named.options);
  function_ = [=](const Tensor& weight) {
    if (kind == non_neg) return ops::relu(weight);
    const Tensor norms = ops::sqrt(ops::sum(ops::square(weight), axis.values(), true));
    const Tensor desired = rate * ops::clip(norms, low, high) + (1 - rate) * norms;
    constexpr double keras_epsilon = 1e-7;
    return weight * (desired / (norms + keras_epsilon));
  };
}

namespace constraints {

Constraint MaxNorm(double max_value, const Sizes& axis) {
  return with_options("MaxNorm", {{"max_value", max_value}, {"axis", to_config(axis)}});
}

Constraint MinMaxNorm(double min_value, double max_value, double rate, const Sizes& axis) {
  return with_options("MinMaxNorm",
                      {{"min_value", min_value}, {"max_value", max_value}, {"rate", rate}, {"axis", to_config(axis)}});
}

Constraint UnitNorm(const Sizes& axis) { return with_options("UnitNorm", {{"axis", to_config(axis)}}); }
Constraint NonNeg() { return with_options("NonNeg", {}); }

}  // namespace constraints
}  // namespace tarn
