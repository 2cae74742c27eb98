#pragma once

// The options are those of the pooling ops.

#include <tarn/layer.hpp>
#include <tarn/ops/pooling.hpp>

namespace tarn {

using MaxPooling1D = BuiltinLayer<"MaxPooling1D", MaxPoolOptions>;
using MaxPooling2D = BuiltinLayer<"MaxPooling2D", MaxPoolOptions>;
using MaxPooling3D = BuiltinLayer<"MaxPooling3D", MaxPoolOptions>;

using MinPooling1D = BuiltinLayer<"MinPooling1D", MaxPoolOptions>;
using MinPooling2D = BuiltinLayer<"MinPooling2D", MaxPoolOptions>;
using MinPooling3D = BuiltinLayer<"MinPooling3D", MaxPoolOptions>;

using AveragePooling1D = BuiltinLayer<"AveragePooling1D", AveragePoolOptions>;
using AveragePooling2D = BuiltinLayer<"AveragePooling2D", AveragePoolOptions>;
using AveragePooling3D = BuiltinLayer<"AveragePooling3D", AveragePoolOptions>;

using LPPooling1D = BuiltinLayer<"LPPooling1D", LPPoolOptions>;
using LPPooling2D = BuiltinLayer<"LPPooling2D", LPPoolOptions>;
using LPPooling3D = BuiltinLayer<"LPPooling3D", LPPoolOptions>;

using AdaptiveMaxPooling1D = BuiltinLayer<"AdaptiveMaxPooling1D", AdaptivePoolOptions>;
using AdaptiveMaxPooling2D = BuiltinLayer<"AdaptiveMaxPooling2D", AdaptivePoolOptions>;
using AdaptiveMaxPooling3D = BuiltinLayer<"AdaptiveMaxPooling3D", AdaptivePoolOptions>;

using AdaptiveAveragePooling1D = BuiltinLayer<"AdaptiveAveragePooling1D", AdaptivePoolOptions>;
using AdaptiveAveragePooling2D = BuiltinLayer<"AdaptiveAveragePooling2D", AdaptivePoolOptions>;
using AdaptiveAveragePooling3D = BuiltinLayer<"AdaptiveAveragePooling3D", AdaptivePoolOptions>;

}  // namespace tarn
