// The weights of Keras 2's CuDNNLSTM and CuDNNGRU, which also load into a plain LSTM or GRU.
#pragma once

#include <tarn/variable.hpp>

namespace tarn {

using WeightConversion = std::function<Tensor(const Tensor&)>;

/// One for each variable, which is empty unless that is stored in cuDNN's layout. Only the bias's shape tells.
std::vector<WeightConversion> cudnn_conversions(const Variables& variables, const std::vector<Shape>& stored);

}  // namespace tarn
