#pragma once

// Everything but <tarn/xtensor.hpp>, <tarn/symbol_ops.hpp>, <tarn/tasks.hpp>, <tarn/deploy.hpp>, <tarn/plugin.hpp>,
// <tarn/c_api.h>, and what <tarn/keras.hpp> adds.

#include <tarn/callbacks.hpp>
#include <tarn/capture.hpp>
#include <tarn/custom_model.hpp>
#include <tarn/data.hpp>
#include <tarn/derivatives.hpp>
#include <tarn/grad.hpp>
#include <tarn/layer_gradcheck.hpp>
#include <tarn/layer_impl.hpp>
#include <tarn/layers.hpp>
#include <tarn/loops.hpp>
#include <tarn/model.hpp>
#include <tarn/numerics.hpp>
#include <tarn/ops.hpp>
#include <tarn/plot.hpp>
#include <tarn/tape.hpp>
#include <tarn/vmap.hpp>
