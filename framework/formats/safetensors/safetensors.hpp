#pragma once

#include <tarn/pretrained.hpp>

#include "framework/formats/model_files.hpp"

namespace tarn {

/// From a file's first bytes: the header's length, which is far below 2^32, and then its brace.
inline bool starts_like_safetensors(std::string_view start) {
  using namespace std::string_view_literals;
  return start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv;
}

/// Errors do not name the source.
Safetensors read_safetensors(const ModelSource& source);

}  // namespace tarn
