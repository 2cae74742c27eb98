// Finding the elements of a tensor that are not finite.
#pragma once

#include <tarn/tensor.hpp>

#include <optional>

#include "backends/core/buffer.hpp"

namespace tarn::numerics {

struct NonFiniteKinds {
  bool nan = false;
  bool plus_infinity = false;
  bool minus_infinity = false;

  void add(const NonFiniteKinds& other);
  bool includes(const NonFiniteKinds& other) const;
};

/// What a tensor holds besides finite numbers.
struct NonFiniteElements {
  NonFiniteKinds kinds{};
  std::string description{};  ///< "NaN at (1, 0) of shape (2, 4), with 3 of 8 elements not finite".
};

/// The memory behind a tensor, or behind all the slices that vmap took it from. Null for a placeholder.
std::shared_ptr<Buffer> memory_of(const Tensor& tensor);

/// Nothing if every element is finite, or if the tensor has no float values. No interpreter sees this work.
std::optional<NonFiniteElements> scan(const Tensor& tensor);

}  // namespace tarn::numerics
