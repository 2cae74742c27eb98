#pragma once

// Whole jobs on files: augmentation, masks, sounds and class weights. docs/tasks.md takes each from data to result.

#include <tarn/model.hpp>

namespace tarn {

/// Each change is drawn anew for each sample and epoch. One that is 0 or false is left out.
struct AugmentOptions {
  bool flip = false;     ///< Mirrors half of the images from left to right.
  double translate = 0;  ///< Shifts by whole pixels, up to this share of each side.
  double rotate = 0;     ///< Turns by up to this many degrees.
  double zoom = 0;       ///< Scales the field of view by up to this share, either way.
  double crop = 0;       ///< Cuts up to this share off each side's length, and stretches the rest to the full size.
  double color = 0;      ///< Changes brightness, contrast and saturation, each by up to this share.
  double erase = 0;      ///< The share of the images in which a rectangle gets the image's mean.
  double mixup = 0;      ///< Blends two samples and their labels by a weight from Beta(mixup, mixup).
  double cutmix = 0;  ///< Pastes in a rectangle of another sample, with a share of the area from Beta(cutmix, cutmix).
  /// The width of the rows that mixed class numbers become; by default, the number of the data's class names. With 1,
  /// labels are mixed as numbers, as a single sigmoid needs.
  int64_t class_count = 0;
  DataFormat data_format{};
  Shape image_shape{};  ///< The shape of one image, if the samples are flat rows.
  int64_t seed = 0;
};

/// The usual strength of each change that is named, as for `tarn train --augment`.
AugmentOptions augment_options(const std::vector<std::string>& names);

/// `data` with random changes to the batches that training reads, and to no others. Targets that are masks or images
/// move with their inputs. Mixed labels are soft, and need "categorical_crossentropy" and not its sparse form.
///
///     model.fit(augmented(data, augment_options({"flip", "translate"})), {.epochs = 10, .validation_split = 0.2});
Dataset augmented(const Dataset& data, const AugmentOptions& options);

/// For `FitOptions::class_weight`: all labels over the number of classes times that class's labels. A mask has a
/// label for each pixel.
std::map<int64_t, double> balanced_class_weights(const Dataset& data);

/// What reads new data as the model's input needs it, and as its training data was read.
DataOptions data_options_for(const Model& model);

/// A WAV, FLAC or Ogg file as float32 (samples).
Tensor load_sound(const std::string& path, const SoundOptions& options = {});
/// Every class for a sound file, the likeliest first.
std::vector<ClassScore> classify_sound(const Model& model, const std::string& path);

/// A palette's indices or an image's grey levels, as uint8 (height, width).
Tensor load_mask(const std::string& path);
/// A PNG file from labels of 0 to 255, as (height, width). They are the indices of a palette that tells them apart.
void save_mask(const std::string& path, const Tensor& labels);
/// The label of each pixel of an image file, as uint8 (height, width) at the file's own size.
Tensor predict_mask(const Model& model, const std::string& path);
/// What a model makes of an image file, as uint8 (height, width, channels) at the file's own size, or at the multiple
/// of it by which the model enlarges. A sigmoid's values are multiplied by 255, and others are clipped.
Tensor predict_image(const Model& model, const std::string& path);

}  // namespace tarn
