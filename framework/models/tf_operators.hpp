#pragma once

#include <tarn/config.hpp>

namespace tarn {

/// A TFOpLambda, whose one call is in Keras 3's form already, as a Keras 3 operator: tf.math.add becomes Add. What has
/// no translation is named for its function.
Config as_operator(const Config& layer);

}  // namespace tarn
