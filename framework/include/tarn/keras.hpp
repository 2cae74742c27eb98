#pragma once

// <tarn/tarn.hpp>, and the rest of Keras's classes. They are kept apart because programs have long given names such as
// LSTM and Dice to classes of their own, which `using namespace tarn` would make ambiguous.

#include <tarn/layers/audio.hpp>
#include <tarn/layers/einsum_dense.hpp>
#include <tarn/layers/encoding.hpp>
#include <tarn/layers/image_effects.hpp>
#include <tarn/layers/recurrent.hpp>
#include <tarn/layers/regularization.hpp>
#include <tarn/layers/sequence.hpp>
#include <tarn/layers/wrappers.hpp>
#include <tarn/mask.hpp>
#include <tarn/pretrained.hpp>
#include <tarn/tarn.hpp>
#include <tarn/task_losses.hpp>
#include <tarn/task_metrics.hpp>
