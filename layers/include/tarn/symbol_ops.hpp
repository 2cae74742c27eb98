// The ops on Symbols, for the Functional API:
//
//     const Input x({16, 8});
//     const Model model(x, Dense({.units = 4})(ops::mean(ops::relu(x), 1)));
//
// Each does what the op of the same name does to tensors, and is saved as one of Keras's operator nodes. Shapes and
// axes count the batch axis.
//
// <tarn/tarn.hpp> leaves this header out, because it makes each op's name an overload set. Where it is included, pass
// an op to a transform in a lambda: `vmap(ops::relu)` no longer says which one is meant.
#pragma once

#include <tarn/ops.hpp>
#include <tarn/symbol.hpp>

namespace tarn {

Symbol stop_gradient(const Symbol& x);

namespace ops {

// Elementwise ops.

Symbol add(const SymbolOperand& a, const SymbolOperand& b);
Symbol subtract(const SymbolOperand& a, const SymbolOperand& b);
Symbol multiply(const SymbolOperand& a, const SymbolOperand& b);
Symbol divide(const SymbolOperand& a, const SymbolOperand& b);
Symbol power(const SymbolOperand& a, const SymbolOperand& b);
Symbol floor_divide(const SymbolOperand& a, const SymbolOperand& b);
Symbol mod(const SymbolOperand& a, const SymbolOperand& b);
Symbol maximum(const SymbolOperand& a, const SymbolOperand& b);
Symbol minimum(const SymbolOperand& a, const SymbolOperand& b);
Symbol equal(const SymbolOperand& a, const SymbolOperand& b);
Symbol not_equal(const SymbolOperand& a, const SymbolOperand& b);
Symbol less(const SymbolOperand& a, const SymbolOperand& b);
Symbol less_equal(const SymbolOperand& a, const SymbolOperand& b);
Symbol greater(const SymbolOperand& a, const SymbolOperand& b);
Symbol greater_equal(const SymbolOperand& a, const SymbolOperand& b);
Symbol logical_and(const Symbol& a, const Symbol& b);
Symbol logical_or(const Symbol& a, const Symbol& b);
Symbol where(const Symbol& condition, const SymbolOperand& if_true, const SymbolOperand& if_false);
Symbol clip(const Symbol& x, const SymbolOperand& low, const SymbolOperand& high);

Symbol logical_not(const Symbol& x);
Symbol negative(const Symbol& x);
Symbol abs(const Symbol& x);
Symbol sign(const Symbol& x);
Symbol floor(const Symbol& x);
Symbol ceil(const Symbol& x);
Symbol round(const Symbol& x);
Symbol relu(const Symbol& x);
Symbol square(const Symbol& x);
Symbol sqrt(const Symbol& x);
Symbol rsqrt(const Symbol& x);
Symbol exp(const Symbol& x);
Symbol expm1(const Symbol& x);
Symbol log(const Symbol& x);
Symbol log1p(const Symbol& x);
Symbol tanh(const Symbol& x);
Symbol sigmoid(const Symbol& x);
Symbol softplus(const Symbol& x);
Symbol erf(const Symbol& x);
Symbol sin(const Symbol& x);
Symbol cos(const Symbol& x);
Symbol zeros_like(const Symbol& x);
Symbol ones_like(const Symbol& x);
Symbol cast(const Symbol& x, DType dtype);

// Reductions, and ops along an axis.

Symbol sum(const Symbol& x, const Axes& axes = {}, bool keepdims = false);
Symbol prod(const Symbol& x, const Axes& axes = {}, bool keepdims = false);
Symbol mean(const Symbol& x, const Axes& axes = {}, bool keepdims = false);
Symbol var(const Symbol& x, const Axes& axes = {}, bool keepdims = false);
Symbol max(const Symbol& x, const Axes& axes = {}, bool keepdims = false);
Symbol min(const Symbol& x, const Axes& axes = {}, bool keepdims = false);
/// These give int32, as Keras's do.
Symbol argmax(const Symbol& x, int64_t axis = -1);
Symbol argmin(const Symbol& x, int64_t axis = -1);
Symbol cumsum(const Symbol& x, std::optional<int64_t> axis = {});
Symbol softmax(const Symbol& logits, int64_t axis = -1);
Symbol log_softmax(const Symbol& logits, int64_t axis = -1);

// Ops that move elements.

/// The one -1 usually stands for the batch axis, as in `reshape(x, {-1, 4, 2})`.
Symbol reshape(const Symbol& x, const Shape& shape);
Symbol expand_dims(const Symbol& x, int64_t axis);
Symbol squeeze(const Symbol& x, int64_t axis);
Symbol transpose(const Symbol& x, const std::vector<int64_t>& axes = {});
Symbol move_axis(const Symbol& x, int64_t from, int64_t to);
/// Keras needs every size, that of the batch too.
Symbol broadcast_to(const Symbol& x, const Shape& shape);
Symbol repeat(const Symbol& x, const Sizes& repeats, std::optional<int64_t> axis = {});
Symbol tile(const Symbol& x, const Sizes& repeats);
Symbol get_item(const Symbol& x, const std::vector<TensorIndex>& indices);
Symbol slice(const Symbol& x, const std::vector<Slice>& slices);
Symbol slice_axis(const Symbol& x, int64_t axis, const Slice& range);
Symbol flip(const Symbol& x, int64_t axis);
Symbol pad(const Symbol& x, const std::vector<Margins>& margins, double value = 0);
Symbol concatenate(const Symbols& symbols, int64_t axis = 0);
Symbol stack(const Symbols& symbols, int64_t axis = 0);
Symbols split(const Symbol& x, const Sizes& indices_or_sections, int64_t axis = 0);
/// In these two, a negative index counts from the end, as in Keras.
Symbol take(const Symbol& x, const Symbol& indices, int64_t axis = 0);
Symbol take_along_axis(const Symbol& x, const Symbol& indices, int64_t axis);
Symbol one_hot(const Symbol& indices, int64_t num_classes, const OneHotOptions& options = {});

// Products and windows. An option that Keras's node lacks is an error; the layers have them all.

Symbol matmul(const Symbol& a, const Symbol& b, const MatmulOptions& options = {});
Symbol einsum(std::string_view subscripts, const Symbols& operands);
Symbol dot_product_attention(const Symbol& query, const Symbol& key, const Symbol& value,
                             const AttentionOptions& options = {});
Symbol conv(const Symbol& x, const Symbol& kernel, const ConvolutionOptions& options = {});
Symbol max_pool(const Symbol& x, const MaxPoolOptions& options = {});
Symbol average_pool(const Symbol& x, const AveragePoolOptions& options = {});
Symbol resize(const Symbol& images, const Sizes& size, const ResizeOptions& options = {});

}  // namespace ops
}  // namespace tarn
