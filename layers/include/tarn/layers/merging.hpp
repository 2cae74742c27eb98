#pragma once

// Layers that take a list of inputs. An input of lower rank gains axes of size 1 after its batch axis.

#include <tarn/layer.hpp>

namespace tarn {

using Add = BuiltinLayer<"Add", NameOptions>;
using Subtract = BuiltinLayer<"Subtract", NameOptions>;
using Multiply = BuiltinLayer<"Multiply", NameOptions>;
using Average = BuiltinLayer<"Average", NameOptions>;
using Maximum = BuiltinLayer<"Maximum", NameOptions>;
using Minimum = BuiltinLayer<"Minimum", NameOptions>;

struct AxisOptions {
  int64_t axis = -1;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<AxisOptions> = std::tuple(&AxisOptions::axis);

using Concatenate = BuiltinLayer<"Concatenate", AxisOptions>;

}  // namespace tarn
