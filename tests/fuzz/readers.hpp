#pragma once

#include <string>

namespace tarn::testing {

/// Gives `bytes` to the reader "config", "archive", "idx", "npy", "csv", "image", "onnx" or "safetensors", and uses
/// what it reads. Bad input throws an Error; anything else that escapes is a fault.
void feed_reader(const std::string& reader, const std::string& bytes);

}  // namespace tarn::testing
