// Both kernels have the usual shapes, but each gate's block holds the elements of its transpose. The bias is the
// input's followed by the recurrent one.

#include "framework/formats/keras/cudnn_weights.hpp"

#include <tarn/ops.hpp>

namespace tarn {
namespace {

Tensor with_gates_transposed(int64_t gates, const Tensor& stored) {
  Tensors blocks = ops::split(stored, gates, 1);
  for (Tensor& block : blocks) block = ops::transpose(ops::reshape(block, {block.shape()[1], block.shape()[0]}));
  return ops::concatenate(blocks, 1);
}

}  // namespace

std::vector<WeightConversion> cudnn_conversions(const Variables& variables, const std::vector<Shape>& stored) {
  std::vector<WeightConversion> conversions(variables.size());
  for (size_t i = 1; i + 1 < variables.size(); ++i) {
    const Shape& recurrent = variables[i].shape();
    if (!variables[i].name().ends_with("/recurrent_kernel") || recurrent.rank() != 2) continue;
    const int64_t gates = recurrent[1] / recurrent[0];
    const Shape& bias = variables[i + 1].shape();
    const bool is_lstm = gates == 4 && bias == Shape{recurrent[1]};
    const bool is_gru = gates == 3 && bias == Shape{2, recurrent[1]};
    const bool kernels_fit = stored[i - 1] == variables[i - 1].shape() && stored[i] == recurrent;
    if (!(is_lstm || is_gru) || !kernels_fit || stored[i + 1] != Shape{2 * recurrent[1]}) continue;
    conversions[i - 1] = std::bind_front(with_gates_transposed, gates);
    conversions[i] = conversions[i - 1];
    conversions[i + 1] = [is_lstm](const Tensor& both) {
      const Tensor rows = ops::reshape(both, {2, -1});
      return is_lstm ? ops::sum(rows, 0) : rows;
    };
  }
  return conversions;
}

}  // namespace tarn
