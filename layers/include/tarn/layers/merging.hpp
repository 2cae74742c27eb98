#pragma once

// Layers that take a list of inputs. An input of lower rank gains axes of size 1 after its batch axis.

#include <tarn/layer.hpp>

namespace tarn {

/// The elementwise sum: `Add()({x, shortcut})`.
using Add = BuiltinLayer<"Add", NameOptions>;
/// The first of exactly two inputs, minus the second.
using Subtract = BuiltinLayer<"Subtract", NameOptions>;
/// The elementwise product.
using Multiply = BuiltinLayer<"Multiply", NameOptions>;
/// The elementwise mean.
using Average = BuiltinLayer<"Average", NameOptions>;
/// The elementwise maximum.
using Maximum = BuiltinLayer<"Maximum", NameOptions>;
/// The elementwise minimum.
using Minimum = BuiltinLayer<"Minimum", NameOptions>;

struct AxisOptions {
  int64_t axis = -1;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<AxisOptions> = std::tuple(&AxisOptions::axis);

/// Joins inputs of one rank along `axis`. Their other sizes must be equal.
///
///     Concatenate(-1)({a, b})  // (batch, 3) and (batch, 5) give (batch, 8).
using Concatenate = BuiltinLayer<"Concatenate", AxisOptions>;

}  // namespace tarn
