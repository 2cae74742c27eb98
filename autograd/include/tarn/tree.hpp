#pragma once

// How transforms take apart and rebuild arguments and results: a Tensor, or a vector, pair or tuple of such.

#include <tarn/variable.hpp>

#include <tuple>
#include <utility>

namespace tarn {

/// A function of any number of tensors, in the form that all transforms work on.
using TensorFunction = std::function<Tensors(const Tensors&)>;

namespace detail {

template <class Tree>
void append_leaves(const Tree& tree, Tensors& leaves) {
  if constexpr (std::is_convertible_v<Tree, Tensor>) {
    leaves.push_back(tree);
  } else if constexpr (requires { tree.begin(); }) {
    for (const auto& branch : tree) append_leaves(branch, leaves);
  } else {
    std::apply([&](const auto&... branches) { (append_leaves(branches, leaves), ...); }, tree);
  }
}

/// The tensors of a tree, from left to right.
template <class Tree>
Tensors leaves_of(const Tree& tree) {
  Tensors leaves;
  append_leaves(tree, leaves);
  return leaves;
}

template <class Tree>
void replace_leaves(Tree& tree, const Tensor*& next) {
  if constexpr (std::is_same_v<Tree, Tensor>) {
    tree = *next;
    ++next;
  } else if constexpr (requires { tree.begin(); }) {
    for (auto& branch : tree) replace_leaves(branch, next);
  } else {
    std::apply([&](auto&... branches) { (replace_leaves(branches, next), ...); }, tree);
  }
}

/// The inverse of `leaves_of`: a tree of the same form that holds `leaves`.
template <class Tree>
Tree with_leaves(Tree tree, const Tensors& leaves) {
  const Tensor* next = leaves.data();
  replace_leaves(tree, next);
  return tree;
}

/// The arguments as a tuple, with a Variable standing for its value.
template <class... Arguments>
auto as_trees(const Arguments&... arguments) {
  return std::tuple<std::conditional_t<std::is_convertible_v<Arguments, Tensor>, Tensor, Arguments>...>(arguments...);
}

}  // namespace detail
}  // namespace tarn
