#pragma once

// Optimizers, losses and metrics in the form that Keras 3 opens. This holds for those that tarn cannot run too, since
// a model keeps them when it is saved again.

#include <tarn/config.hpp>

#include "layers/config/names.hpp"

namespace tarn {

/// The class or function that a loss or metric names. Keras wraps a function that it is given and saves the wrapper, so
/// the result may have the wrapper's options. A function is the user's unless Keras has one of exactly that name.
NamedConfig named_loss_or_metric(const Config& config);

/// From any version's form. Keras 2's `decay` becomes the schedule that it stands for.
Config keras3_optimizer(const Config& config);
Config keras3_loss(const Config& config);
Config keras3_metric(const Config& config);

}  // namespace tarn
