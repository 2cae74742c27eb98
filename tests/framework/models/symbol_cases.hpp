// Expressions that mean the same on a Tensor and on a Symbol. make_op_values.py has them in NumPy and Keras.
#pragma once

#include <tarn/symbol_ops.hpp>

#include <map>

namespace tarn::testing {

/// Quarters from -1.5 to 1.5, of shape (2, 4, 6).
inline Tensor symbol_case_input() {
  const Tensor numbers = ops::reshape(ops::arange(48), {2, 4, 6});
  return ops::mod(ops::mod(numbers * numbers * 7 + numbers, 101), 13) / 4 - 1.5;
}

template <class Value>
std::map<std::string, Value> symbol_cases(const Value& x) {
  using namespace ops;
  const Value images = reshape(x, {-1, 4, 3, 2});
  std::map<std::string, Value> cases;
  cases.emplace("index", x[{Slice{}, -1}]);
  cases.emplace("index sample", x[1]);
  cases.emplace("index mixed", x[{Slice{}, new_axis, ellipsis, Slice{5, 0, -2}}]);
  cases.emplace("slice", slice_axis(x, -2, {1, 3}));
  cases.emplace("compare", where((x > 0 && x <= 1) || !(x != -1), -x, 2.5));
  cases.emplace("mask", cast(x >= 0.5, DType::float32) - cast(x < 0, DType::float32));
  cases.emplace("rounding", floor(x) + 3 * ceil(x) + 9 * round(x) + sign(x));
  cases.emplace("smooth", erf(x) + expm1(x) + rsqrt(square(x) + 1) + log1p(abs(x)));
  cases.emplace("activations", relu(x) + sigmoid(x) * softplus(x) - tanh(x));
  cases.emplace("binary", mod(x, 0.75) + power(2, x) + maximum(x, 0.5) + clip(x, -1, 0.25));
  cases.emplace("filled", ones_like(x) + zeros_like(x) + stop_gradient(x));
  cases.emplace("reductions", mean(x, 1) + var(x, -2) + max(x, 1) * min(x, 1) + prod(x, 1));
  cases.emplace("sum", sum(x, {1, 2}, true));
  cases.emplace("softmax", softmax(x, 1) + log_softmax(x));
  cases.emplace("one_hot", one_hot(argmax(x), 6, {.axis = -2}));
  cases.emplace("take_along_axis", take_along_axis(x, expand_dims(argmin(x), -1), 2));
  cases.emplace("take", take(x, argmax(x[0]), 2));
  cases.emplace("layout", flip(move_axis(transpose(reshape(x, {-1, 2, 3, 4}), {0, 2, 1, 3}), -1, 1), 2));
  cases.emplace("pad", pad(x, {{0, 0}, {1, 0}, {0, 2}}, 7));
  cases.emplace("join", stack({concatenate({x, -x}, 1), concatenate({x, x}, 1)}, -1));
  cases.emplace("split sections", split(x, 3, -1)[2]);
  cases.emplace("split index", split(x, {2}, 2)[1]);
  cases.emplace("split indices", concatenate({split(x, {1, 3}, 1)[2], split(x, {1, 3}, 1)[1]}, 1));
  cases.emplace("repeat", repeat(x, 2, 1));
  cases.emplace("repeat each", repeat(x, {2, 0, 1, 3}, 1));
  cases.emplace("repeat flat", repeat(x, 2));
  cases.emplace("tile", tile(x, {2, 2}));
  cases.emplace("cumsum", cumsum(x, -1) + cumsum(x, 1));
  cases.emplace("cumsum flat", cumsum(x));
  cases.emplace("matmul", matmul(x, sin(x), {.transpose_a = true}));
  cases.emplace("einsum three", einsum("bij,bkj,bkl->bli", {x, sin(x), cos(x)}));
  cases.emplace("einsum implicit", einsum("...ij,...kj", {x, sin(x)}));
  cases.emplace("einsum trace", einsum("biji->bj", {reshape(x, {-1, 2, 6, 2})}));
  cases.emplace("attention", dot_product_attention(images, sin(images), images, {.scale = 0.4, .is_causal = true}));
  cases.emplace("conv", conv(images, reshape(x[0], {2, 3, 2, 2}), {.strides = {2, 1}, .padding = "same"}));
  cases.emplace("pooling", max_pool(images, {.padding = "same"}) +
                               average_pool(images, {.pool_size = 3, .strides = 2, .padding = "same"}));
  cases.emplace("resize nearest", resize(images, {3, 5}, {.interpolation = "nearest"}));
  cases.emplace("resize bilinear", resize(images, {3, 5}, {.interpolation = "bilinear"}));
  cases.emplace("resize bicubic", resize(images, {3, 5}, {.interpolation = "bicubic"}));
  cases.emplace("resize lanczos3", resize(images, {3, 5}, {.interpolation = "lanczos3"}));
  cases.emplace("resize lanczos5", resize(images, {3, 5}, {.interpolation = "lanczos5"}));
  cases.emplace("resize antialias", resize(images, 2, {.antialias = true}));
  cases.emplace("resize crop", resize(images, {2, 5}, {.crop_to_aspect_ratio = true}));
  cases.emplace("resize pad", resize(images, {2, 5}, {.pad_to_aspect_ratio = true, .fill_value = 3}));
  cases.emplace("resize channels first", resize(images, {5, 3}, {.data_format = "channels_first"}));
  return cases;
}

}  // namespace tarn::testing
