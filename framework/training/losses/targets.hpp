#pragma once

// Labels and predictions in the form that each loss and metric of a model computes with. Class numbers and one-hot
// rows each serve a loss or metric that wants the other.

#include <tarn/model.hpp>

#include "framework/training/rules.hpp"

namespace tarn {

/// `y` as `form` wants it for this output of the model. Targets that are not labels of the other form stay as they are.
Tensor labels_as(const LabelForm& form, const Tensor& y, const Tensor& output);

/// The form for a metric on an output that has `loss`, or no loss. A metric that asks for no form gets the loss's.
LabelForm form_for(const Metric& metric, const Loss& loss);

/// `output`, or its probabilities if the metric needs those and the loss says that the output holds logits.
Tensor predictions_for(const Metric& metric, const Loss& loss, const Tensor& output);

/// Checks that the labels of each output name its classes, where its loss or a metric takes them to.
/// source_of(row) names a row.
void check_targets(const Model& model, const Tensors& y, const std::function<std::string(int64_t)>& source_of);

}  // namespace tarn
