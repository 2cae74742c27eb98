#pragma once

#include <tarn/config.hpp>
#include <tarn/ops/elementwise.hpp>

namespace tarn {

/// The arguments of one call of an operator, resolved against its input tensors. It notes which ones were read, so that
/// none can be dropped in silence.
class Operands {
 public:
  Operands(const Tensors& inputs, const Config& arguments, DType dtype)
      : inputs_(inputs), arguments_(arguments), dtype_(dtype) {}

  /// An argument by position, or else by keyword. The first fails if it is missing, and the second gives null.
  const Config& value(size_t position, std::string_view keyword) const;
  const Config& optional_value(size_t position, std::string_view keyword) const;

  /// An input, or a constant array as floats.
  Tensor tensor(size_t position, std::string_view keyword) const { return resolve(value(position, keyword)); }
  /// The same, or a number, which takes the type of the tensor that it meets.
  Operand operand(size_t position, std::string_view keyword) const;
  /// The first argument of most operators.
  Tensor x() const { return tensor(0, "x"); }
  /// The first argument, which is a list of tensors.
  Tensors list() const;
  /// Every positional argument.
  Tensors all() const;

  /// The type that a node's `dtype` option stands for: any float type means the one that the model computes in.
  DType computed_type(DType wanted) const { return is_floating(wanted) ? dtype_ : wanted; }

  void require_all_read() const;

 private:
  size_t positional_count() const;
  Tensor resolve(const Config& argument) const;

  const Tensors& inputs_;
  const Config& arguments_;
  DType dtype_;
  mutable size_t positions_read_ = 0;
  mutable std::vector<std::string> keywords_read_;
};

}  // namespace tarn
