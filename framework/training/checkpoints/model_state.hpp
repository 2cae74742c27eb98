// What a checkpoint keeps of a model or an optimizer, and what must be the same for that to fit.
#pragma once

#include <tarn/model.hpp>

namespace tarn {

/// The weights that train whenever their layers are not frozen.
Variables learned_weights(const Layer& layer);

/// Whether the compiled optimizer's slots for frozen weights count.
enum class FrozenSlots { left_out, kept };

/// The weights, the random streams, and the state of the compiled optimizer and of those from `add_optimizer`.
Variables training_variables(const Layer& layer, FrozenSlots frozen = FrozenSlots::left_out);

/// The class, `trainable` and the options of each layer within, without its name, which depends on what else the
/// process has made.
Config::Items layer_identities(const Layer& layer);
/// The class and the options. A constant learning rate is left out, since it is a part of the state.
Config optimizer_identity(const Optimizer& optimizer);
/// Those of the optimizers from `add_optimizer`, with their keys.
Config::Items added_optimizer_identities(const Layer& layer);

}  // namespace tarn
