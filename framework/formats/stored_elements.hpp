// The elements of tensors as ONNX and safetensors store them: little-endian, in row-major order.
#pragma once

#include <tarn/tensor.hpp>

#include <string_view>

namespace tarn {

enum class ElementType { boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64 };

/// On the host. A type that Tensor lacks becomes float32 or int32. Bytes that do not fit the shape are refused before
/// anything is allocated.
Tensor stored_tensor(ElementType type, const Shape& shape, std::string_view bytes);

/// These round to the nearest value, and a tie to the even one.
uint16_t to_half(float value);
uint16_t to_bfloat16(float value);

}  // namespace tarn
