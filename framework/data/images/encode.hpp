#pragma once

#include <tarn/tensor.hpp>

#include <array>

#include "framework/data/images/decode.hpp"

namespace tarn {

/// With a `palette` of RGB triples, the pixels are its indices.
std::string encode_png(const StoredImage& image, const std::vector<uint8_t>& palette = {});

/// The file that `save_png` writes.
std::string png_bytes(const Tensor& images);

/// Black for class 0, and for the others colours that differ most among the first classes.
std::array<uint8_t, 3> class_color(int64_t label);

}  // namespace tarn
