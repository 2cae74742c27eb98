// Derivatives beyond `grad`. They compose with each other, with `grad` and with `vmap`, in any order. A point, a
// result and a tangent are each a Tensor, or a vector, pair or tuple of them.
#pragma once

#include <tarn/grad.hpp>

#include <optional>

namespace tarn {

/// Gives one gradient for each of `inputs`; no tensor stands for zero.
using GradientRule = std::function<Tensors(const Tensors& inputs, const Tensor& output, const Tensor& upstream)>;

namespace detail {

/// The outputs, and the function from one upstream for each of them to one gradient for each input.
std::pair<Tensors, TensorFunction> linearize(const TensorFunction& function, const Tensors& inputs);
std::pair<Tensors, Tensors> push_forward(const TensorFunction& function, const Tensors& inputs,
                                         const Tensors& tangents);
Tensors jacobians(const TensorFunction& function, const Tensors& inputs);

Tensor with_gradient_rule(const std::function<Tensor()>& compute, const Tensors& inputs, const GradientRule& rule);

/// `function` over flat leaves. It leaves its structured result in `result`.
template <class Function, class Point, class Result>
TensorFunction flattened(const Function& function, const Point& point, std::optional<Result>& result) {
  return [&](const Tensors& leaves) { return leaves_of(result.emplace(function(with_leaves(point, leaves)))); };
}

}  // namespace detail

/// function(at), and its pullback, which takes an upstream in the form of that result and gives the gradient of
/// sum(result * upstream) in the form of `at`. The pullback may be called any number of times.
template <class Function, class Point>
auto vjp(const Function& function, const Point& at) {
  const auto point = std::get<0>(detail::as_trees(at));
  std::optional<std::decay_t<decltype(function(point))>> result;
  const TensorFunction flat =
      detail::linearize(detail::flattened(function, point, result), detail::leaves_of(point)).second;
  return std::pair(*result, [flat, point](const typename decltype(result)::value_type& upstream) {
    return detail::with_leaves(point, flat(detail::leaves_of(upstream)));
  });
}

/// function(at), and its derivative along `tangent`, which has the form of `at`.
template <class Function, class Point, class Tangent = Point>
auto jvp(const Function& function, const Point& at, const Tangent& tangent) {
  const auto point = std::get<0>(detail::as_trees(at));
  std::optional<std::decay_t<decltype(function(point))>> result;
  const auto flat = detail::push_forward(detail::flattened(function, point, result), detail::leaves_of(point),
                                         detail::leaves_of(tangent));
  return std::pair(*result, detail::with_leaves(*result, flat.second));
}

/// From a function with one Tensor as its result, one that gives every partial derivative with respect to argument
/// number `Argument`. Each tensor of that argument gets the result's axes in front of its own.
template <size_t Argument = 0, class Function>
auto jacobian(Function function) {
  return [function](const auto&... arguments) {
    auto trees = detail::as_trees(arguments...);
    auto& chosen = std::get<Argument>(trees);
    const auto flat_function = [&](const Tensors& leaves) {
      chosen = detail::with_leaves(chosen, leaves);
      return Tensors{std::apply(function, trees)};
    };
    const Tensors parts = detail::jacobians(flat_function, detail::leaves_of(chosen));
    return detail::with_leaves(chosen, parts);
  };
}

/// The second derivatives of a scalar function with respect to one Tensor argument, whose shape appears twice.
template <size_t Argument = 0, class Function>
auto hessian(Function function) {
  return jacobian<Argument>(grad<Argument>(function));
}

/// `function`, which gives one Tensor, with rule(inputs, output, upstream) in place of its gradient. `inputs` holds the
/// tensors of all arguments, and the rule gives one gradient for each; no tensor stands for zero. Write the rule with
/// ops, and it has derivatives of its own. Tensors that `function` merely captures get no gradient through it.
template <class Function>
auto custom_gradient(Function function, const GradientRule& rule) {
  return [function, rule](const auto&... arguments) {
    const auto trees = detail::as_trees(arguments...);
    return detail::with_gradient_rule([&]() -> Tensor { return std::apply(function, trees); }, detail::leaves_of(trees),
                                      rule);
  };
}

}  // namespace tarn
