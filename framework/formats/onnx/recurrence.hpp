// Recurrent layers as ONNX's RNN, GRU and LSTM.
#pragma once

#include "autograd/capture/recording.hpp"
#include "framework/formats/onnx/ops.hpp"

namespace tarn::onnx {

/// Replaces each fused op by its unfused form, unless it `stays` or is a recurrence that ONNX has. Those take
/// over the product that feeds them: its input is their first operand, and its kernel and any bias are their last ones.
void expand_all_but_recurrences(capture::Recording& recording, const std::function<bool(const ir::Node&)>& stays);

/// Whether such a recurrence takes this operand from the call's constants.
bool is_weight_operand(size_t operand);

Values translate_recurrence(const Call& call, const ir::Recurrence& kind);

}  // namespace tarn::onnx
