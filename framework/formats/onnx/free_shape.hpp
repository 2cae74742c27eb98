// A model is recorded at several sizes, its trials. How a size varies among them shows what it depends on.
#pragma once

#include <tarn/shape.hpp>

#include <algorithm>

namespace tarn::onnx {

using Integers = std::vector<int64_t>;

constexpr const char* fixed_sizes_advice = "fix the sizes with --input-shape (in C++, LoadOptions)";

/// One size in each trial. The first two trials differ only in their batches, which are 2 and 3.
struct FreeSize {
  Integers trials;

  bool is_fixed() const { return std::ranges::count(trials, trials[0]) == std::ssize(trials); }
  int64_t per_sample() const { return is_fixed() ? 0 : trials[1] - trials[0]; }
  /// The later trials all have a batch of 2.
  bool follows_only_batch() const {
    return std::ranges::count(trials, trials[0]) == std::ssize(trials) - 1 && per_sample() != 0;
  }
  bool operator==(const FreeSize&) const = default;
};

struct FreeShape {
  std::vector<FreeSize> sizes;

  explicit FreeShape(const std::vector<Shape>& trials);
  FreeShape(const Shape& fixed) : FreeShape(std::vector<Shape>{fixed}) {}

  int rank() const { return static_cast<int>(sizes.size()); }
  /// A negative axis counts from the end.
  const FreeSize& operator[](int axis) const { return sizes[axis < 0 ? axis + rank() : axis]; }
  bool operator==(const FreeShape&) const = default;
};

}  // namespace tarn::onnx
