// What may stand between the brackets of `x[...]`.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <variant>

namespace tarn {

/// Python's start:stop:step. Negative positions count from the end, and positions past the ends are clamped.
struct Slice {
  std::optional<int64_t> start{};
  std::optional<int64_t> stop{};
  int64_t step = 1;
};

/// One entry of NumPy's basic indexing. An integer picks one position and removes its axis; a Slice keeps the axis.
///
///     x[-1]                          x[-1]
///     x[Slice{1, 3}]                 x[1:3]
///     x[{Slice{}, 0}]                x[:, 0]
///     x[{ellipsis, Slice{.step=2}}]  x[..., ::2]
///     x[{0, new_axis}]               x[0, None]
struct TensorIndex {
  struct Ellipsis {};
  struct NewAxis {};

  template <std::integral T>
  requires(!std::same_as<T, bool>) TensorIndex(T position) : entry(static_cast<int64_t>(position)) {}
  TensorIndex(const Slice& range) : entry(range) {}
  TensorIndex(Ellipsis marker) : entry(marker) {}
  TensorIndex(NewAxis marker) : entry(marker) {}

  std::variant<int64_t, Slice, Ellipsis, NewAxis> entry;
};

/// NumPy's `...`: all the axes that the other entries leave over.
inline constexpr TensorIndex::Ellipsis ellipsis{};
/// NumPy's `None`: a new axis of size 1.
inline constexpr TensorIndex::NewAxis new_axis{};

}  // namespace tarn
