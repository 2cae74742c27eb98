#include <tarn/fields.hpp>
#include <tarn/ops.hpp>
#include <tarn/weight_options.hpp>

#include <cmath>

#include "layers/config/names.hpp"

namespace tarn {

Regularizer::Regularizer(const Config& config) {
  const NamedConfig named(config);
  named.require_keras_class("regularizer");
  const std::string name = named.name == "L1L2" ? "l1_l2" : snake_case(named.name);
  choice_of("the regularizer", name, {"l1", "l2", "l1_l2"});
  constexpr double default_factor = 0.01;  // Of L1 and L2; both of L1L2's are 0.
  double l1 = name == "l1" ? default_factor : 0;
  double l2 = name == "l2" ? default_factor : 0;
  Fields fields(named.options);
  if (name != "l2") fields("l1", l1);
  if (name != "l1") fields("l2", l2);
  fields.finish();
  if (!(std::isfinite(l1) && std::isfinite(l2) && l1 >= 0 && l2 >= 0)) {
    fail("a regularizer's factors must be finite and not negative, got l1={} and l2={}", l1, l2);
  }
  config_ = keras_object("keras.regularizers", "L1L2", Config::object({{"l1", l1}, {"l2", l2}}));
  function_ = [l1, l2](const Tensor& weight) {
    if (l1 == 0) return l2 * ops::sum(ops::square(weight));
    return l1 * ops::sum(ops::abs(weight)) + (l2 == 0 ? Operand(0) : l2 * ops::sum(ops::square(weight)));
  };
}

namespace regularizers {

Regularizer L1(double l1) { return L1L2(l1, 0); }
Regularizer L2(double l2) { return L1L2(0, l2); }

Regularizer L1L2(double l1, double l2) {
  return Regularizer(keras_object("keras.regularizers", "L1L2", Config::object({{"l1", l1}, {"l2", l2}})));
}

}  // namespace regularizers
}  // namespace tarn
