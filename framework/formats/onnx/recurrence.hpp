// Recurrent layers as ONNX's RNN, GRU and LSTM.
#pragma once

#include "autograd/capture/recording.hpp"
#include "framework/formats/onnx/ops.hpp"

namespace tarn::onnx {

/// Replaces each fused op by its unfused form, apart from the recurrences that ONNX has an operator for. Those take
/// over the product that feeds them: its input is their first operand, and its kernel and any bias are their last ones.
void expand_all_but_recurrences(capture::Recording& recording);

/// Whether such a recurrence takes this operand from the call's constants.
bool is_weight_operand(size_t operand);

Values translate_recurrence(const Call& call, const ir::Recurrence& kind);

}  // namespace tarn::onnx
