// Labels that stand for a model's classes without being their numbers, such as 1 to N, or -1 and 1.
#pragma once

#include <tarn/model.hpp>

namespace tarn {

/// The label of each class for this data: those that the model remembers, or else the data's own if they are as many
/// as the classes of its cross-entropy. None if the labels are class numbers. Only training may forget the model's.
std::vector<int64_t> label_values_for(const Model& model, const Dataset& data, bool is_training);

/// `data` with those labels made classes, unless they are classes for certain.
Dataset with_labels_as_classes(const Dataset& data, const std::vector<int64_t>& values);

/// As `Model::train_on_batch`, with targets that are no such labels.
Logs train_on_classes(const Model& model, const Tensors& x, const Tensors& y, const Tensors& sample_weight = {});

/// The model keeps what it knows from earlier data, where this data says nothing.
void remember_facts(const Model& model, const DataFacts& facts);

}  // namespace tarn
