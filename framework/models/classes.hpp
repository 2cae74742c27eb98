// A model seen as a classifier.
#pragma once

#include <tarn/model.hpp>

#include "layers/activations/logits.hpp"

namespace tarn {

/// One output of a model: its shape, and the activation that gave it.
struct OutputKind {
  Shape shape;
  bool is_softmax;
  bool is_sigmoid;
};

/// For each output, what its last activation is.
std::vector<OutputKind> output_kinds(const Model& model);

/// The classes that a model with one output of (batch, units) tells apart: 2 for one unit. 0 for any other model.
int64_t class_count(const Model& model);

/// (batch, classes) from its predictions, with the softmax or sigmoid that it leaves to its loss.
Tensor class_probabilities(const Model& model, const Tensor& predictions);

/// One for each class: the saved names, or else numbers.
std::vector<std::string> class_names(const Model& model);

/// The saved options, or else those that make an image fit the model's input.
ImageOptions image_options(const Model& model);

/// Keras's default unless a layer says otherwise.
bool is_channels_first(const Model& model);

}  // namespace tarn
