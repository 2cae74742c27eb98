#pragma once

// The built-in layers. Names, options and defaults are those of Keras 3.

#include <tarn/layers/activations.hpp>
#include <tarn/layers/attention.hpp>
#include <tarn/layers/augmentation.hpp>
#include <tarn/layers/conv.hpp>
#include <tarn/layers/core.hpp>
#include <tarn/layers/dropout.hpp>
#include <tarn/layers/merging.hpp>
#include <tarn/layers/normalization.hpp>
#include <tarn/layers/pooling.hpp>
#include <tarn/layers/preprocessing.hpp>
#include <tarn/layers/reshaping.hpp>
#include <tarn/symbol.hpp>
