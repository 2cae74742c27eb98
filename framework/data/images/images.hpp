// From an image file to a model's input or target.
#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

struct LoadedImage {
  Tensor values;  ///< On the host.
  /// The file's own size, upright, and its bits for each value.
  int64_t height = 0;
  int64_t width = 0;
  int64_t depth = 8;
  bool has_more_frames = false;
};

void check_image_options(const ImageOptions& options);

/// A file's image as the options ask for it, in the order of their data format. Errors name the file.
LoadedImage read_image(const std::string& path, const ImageOptions& options);

struct LoadedMask : LoadedImage {
  std::vector<uint8_t> labels{};  ///< The distinct ones in the whole file, in rising order.
};

/// A file's labels as uint8 (height, width), resized by nearest neighbour. Padding is `background`.
LoadedMask read_mask(const std::string& path, const ImageOptions& options, uint8_t background);

}  // namespace tarn
