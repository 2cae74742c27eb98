#pragma once

#include <tarn/layer.hpp>

namespace tarn {

struct LayerCall;

/// One output of one layer call in a graph that is being built. It has a shape and a type, and no values.
class Symbol {
 public:
  Symbol(std::shared_ptr<const LayerCall> call, size_t index) : call_(std::move(call)), index_(index) {}

  const TensorSpec& spec() const;
  const Shape& shape() const { return spec().shape; }
  Layer layer() const;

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
