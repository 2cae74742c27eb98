#pragma once

#include <tarn/tensor.hpp>

#include "framework/data/readers.hpp"

namespace tarn {

/// How a file stores its elements.
struct StoredType {
  char kind = 'u';  ///< As NumPy names them: b, u, i or f.
  int64_t bytes = 1;
  bool is_big_endian = false;
};

/// From the bits of an IEEE half.
float from_half(uint16_t bits);

/// The rest of `file`, on the cpu or on disk. A type that Tensor lacks becomes the next wider one.
Rows read_array(InputFile& file, const Shape& shape, StoredType type, const DataOptions& options);

}  // namespace tarn
