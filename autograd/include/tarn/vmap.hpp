#pragma once

#include <tarn/tree.hpp>
#include <tarn/window.hpp>

#include <optional>

namespace tarn {

/// In `in_axes`, an argument that every slice sees whole. In `out_axes`, a result that is the same for every slice.
inline constexpr int64_t unmapped = keep_size;

/// Which axis holds the slices, in the arguments and in the results.
struct VmapOptions {
  Sizes in_axes = 0;   ///< One axis for all arguments, or one for each.
  Sizes out_axes = 0;  ///< One axis for all resulting tensors, or one for each.
};

namespace detail {

/// `leaf_counts` holds the number of tensors in each argument.
Tensors map_slices(const TensorFunction& function, const Tensors& leaves, const std::vector<size_t>& leaf_counts,
                   const VmapOptions& options);

}  // namespace detail

/// A function that gives what `function` would give for each slice along an axis, stacked, in one pass over whole
/// tensors. Arguments and results are Tensors, or vectors, pairs or tuples of them.
///
///     vmap(f)(x)[i] equals f(x[i])
template <class Function>
auto vmap(Function function, const VmapOptions& options = {}) {
  return [function, options](const auto&... arguments) {
    const auto trees = detail::as_trees(arguments...);
    std::optional<std::decay_t<decltype(std::apply(function, trees))>> result;
    const auto flat_function = [&](const Tensors& slices) {
      result = std::apply(function, detail::with_leaves(trees, slices));
      return detail::leaves_of(*result);
    };
    const Tensors stacked =
        detail::map_slices(flat_function, detail::leaves_of(trees), {detail::leaves_of(arguments).size()...}, options);
    return detail::with_leaves(*result, stacked);
  };
}

}  // namespace tarn
