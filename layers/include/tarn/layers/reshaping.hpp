#pragma once

#include <tarn/layer.hpp>

namespace tarn {

struct FlattenOptions {
  DataFormat data_format{};  ///< With "channels_first", the channels are moved last before flattening.
  std::string name{};
};
using Flatten = BuiltinLayer<"Flatten", FlattenOptions>;

}  // namespace tarn
