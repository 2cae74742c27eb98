#pragma once

#include <tarn/layer.hpp>

namespace tarn {

struct LayerCall;

/// One output of one layer call in a graph that is being built. It has a shape and a type, and no values.
/// Operators and indexing add nodes to the graph, and with <tarn/symbol_ops.hpp> so do `ops::relu(symbol)` and its kin.
class Symbol {
 public:
  Symbol(std::shared_ptr<const LayerCall> call, size_t index) : call_(std::move(call)), index_(index) {}

  const TensorSpec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType dtype() const { return spec().dtype; }
  int rank() const { return shape().rank(); }
  /// The layer whose output it is.
  Layer layer() const;

  /// As for a Tensor. The first axis is the batch, so the first feature of each sample is `x[{Slice{}, 0}]`.
  const Symbol operator[](const TensorIndex& index) const;
  const Symbol operator[](std::initializer_list<TensorIndex> indices) const;

  /// For tarn's own code.
  const std::shared_ptr<const LayerCall>& call() const { return call_; }
  size_t index() const { return index_; }

 private:
  friend struct LayerCall;
  std::shared_ptr<const LayerCall> call_;
  size_t index_;
};

using Symbols = std::vector<Symbol>;

/// A Symbol or a number.
struct SymbolOperand {
  SymbolOperand(const Symbol& value) : symbol(value) {}
  template <class T>
  requires std::is_arithmetic_v<T> SymbolOperand(T value) : number(value) {}

  std::optional<Symbol> symbol;
  Config number;
};

namespace detail {

Symbol apply_operator(const char* class_name, const SymbolOperand& a, const SymbolOperand& b);
Symbol apply_operator(const char* class_name, const Symbol& x);

}  // namespace detail

/// These broadcast, and are saved as Keras's operator nodes.
inline Symbol operator+(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Add", a, b); }
inline Symbol operator-(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("Subtract", a, b);
}
inline Symbol operator*(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("Multiply", a, b);
}
inline Symbol operator/(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("TrueDivide", a, b);
}
inline Symbol operator-(const Symbol& x) { return detail::apply_operator("Negative", x); }
inline Symbol operator==(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("Equal", a, b);
}
inline Symbol operator!=(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("NotEqual", a, b);
}
inline Symbol operator<(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Less", a, b); }
inline Symbol operator<=(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("LessEqual", a, b);
}
inline Symbol operator>(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("Greater", a, b);
}
inline Symbol operator>=(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("GreaterEqual", a, b);
}
inline Symbol operator&&(const Symbol& a, const Symbol& b) { return detail::apply_operator("LogicalAnd", a, b); }
inline Symbol operator||(const Symbol& a, const Symbol& b) { return detail::apply_operator("LogicalOr", a, b); }
inline Symbol operator!(const Symbol& x) { return detail::apply_operator("LogicalNot", x); }

/// `x += y` is `x = x + y`.
inline Symbol& operator+=(Symbol& x, const SymbolOperand& y) { return x = x + y; }
inline Symbol& operator-=(Symbol& x, const SymbolOperand& y) { return x = x - y; }
inline Symbol& operator*=(Symbol& x, const SymbolOperand& y) { return x = x * y; }
inline Symbol& operator/=(Symbol& x, const SymbolOperand& y) { return x = x / y; }

/// Without a `batch_size`, the batch axis is free.
struct InputOptions {
  std::optional<int64_t> batch_size{};
  DType dtype = DType::float32;
  std::string name{};
};

/// A model's input: the first entry of a Sequential, or the start of a graph.
class Input : public Symbol {
 public:
  /// The shape of one sample. A size may be `unknown`.
  explicit Input(const Shape& shape, const InputOptions& options = {});
  operator Layer() const { return layer(); }
};

}  // namespace tarn
