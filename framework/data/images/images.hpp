#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

/// Eight bits for each of 1, 3 or 4 channels, row after row.
struct Image {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  std::vector<uint8_t> pixels{};
  int orientation = 1;  ///< EXIF's code for the turn that makes it upright.

  /// Refuses, before allocating, a size that a file of `file_bytes` cannot hold.
  void allocate(size_t file_bytes);
};

Image decode_png(std::string_view bytes);
Image decode_jpeg(std::string_view bytes);

void check_image_options(const ImageOptions& options);
/// A file's image as the options ask for it, in the order of its data format.
Image read_image(const std::string& path, const ImageOptions& options);
/// Fails with every one of these errors of `read_image`, if there are any.
void report_unreadable(const std::vector<std::string>& faults);
Shape shape_of(const Image& image, const DataFormat& format);

/// The file that `save_png` writes.
std::string png_bytes(const Tensor& images);

DataSplits open_image_folders(const std::string& path, const DataOptions& options);

}  // namespace tarn
