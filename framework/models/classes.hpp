// What a model's inputs and outputs stand for: classes, numbers, images, masks or sounds.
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

/// From the predictions for one sample, the likeliest first.
std::vector<ClassScore> ranked_classes(const Model& model, const Tensor& predictions);

/// One for each class: the saved names, or else its column or its label.
std::vector<std::string> class_names(const Model& model);

/// What a model with one output of (batch, units) is compiled for. Without a loss, its activation tells.
enum class Task { classes, several_labels, numbers };
Task task_of(const Model& model);
/// By the name of a loss's class.
bool is_regression_loss(const std::string& name);

/// (height, width, channels) of a model's only output, or nothing if that is no image. Sizes may be unknown.
std::optional<Shape> image_output_shape(const Model& model);
/// What that output holds: as the training data did, or else as the loss, the activation and the channels suggest.
TargetKind image_output_kind(const Model& model);
/// That output as (batch, height, width, channels).
Tensor with_channels_last(const Model& model, const Tensor& images);
/// (batch, height, width) from the model's predictions.
Tensor classes_of_pixels(const Model& model, const Tensor& predictions);
/// What turns the output of an image-to-image model into pixels: more than 1 for a sigmoid.
double pixel_scale(const Model& model);

/// The saved options, or else the rate of the model's spectrogram and the length of its input. 0 for what is not known.
SoundOptions sound_options(const Model& model);

/// The saved options, or else those that make an image fit the model's input.
ImageOptions image_options(const Model& model);

inline void require_image_input(const Model& model) { image_options(model); }

/// Keras's default unless a layer says otherwise.
bool is_channels_first(const Model& model);

}  // namespace tarn
