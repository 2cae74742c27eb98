#pragma once

#include <tarn/tree.hpp>

namespace tarn {

namespace detail {

std::pair<Tensor, Tensors> value_and_gradients(const std::function<Tensor(const Tensors&)>& function,
                                               const Tensors& arguments);

}  // namespace detail

/// From a function with one scalar result, one that gives that result and its gradient with respect to argument number
/// `Argument`, which is a Tensor or a vector, pair or tuple of them.
template <size_t Argument = 0, class Function>
auto value_and_grad(Function function) {
  return [function](const auto&... arguments) {
    auto trees = detail::as_trees(arguments...);
    auto& chosen = std::get<Argument>(trees);
    const auto flat_function = [&](const Tensors& leaves) -> Tensor {
      chosen = detail::with_leaves(chosen, leaves);
      return std::apply(function, trees);
    };
    const auto result = detail::value_and_gradients(flat_function, detail::leaves_of(chosen));
    return std::pair(result.first, detail::with_leaves(chosen, result.second));
  };
}

/// The same, for the gradient alone.
///
///     grad([](const Tensor& x) { return ops::sum(x * x); })(x) equals 2 * x
template <size_t Argument = 0, class Function>
auto grad(Function function) {
  return [both = value_and_grad<Argument>(function)](const auto&... arguments) { return both(arguments...).second; };
}

}  // namespace tarn
