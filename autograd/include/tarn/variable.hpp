#pragma once

#include <tarn/tensor.hpp>

#include <string>

namespace tarn {

struct VariableData;

/// The settings of a Variable.
struct VariableOptions {
  std::string name{};
  bool trainable = true;  ///< Whether tapes watch it by default. Only a float variable can be trainable.
  std::function<Tensor(const Tensor&)> constraint{};  ///< Optimizers apply it after each update.
};

/// A named slot whose tensor can be replaced. Copies refer to the same slot.
class Variable {
 public:
  /// No variable: it stands for an absent weight, and its value is no tensor.
  Variable() = default;
  /// Takes its shape, type and device from `value`.
  explicit Variable(const Tensor& value, const VariableOptions& options = {});
  /// Calls `initialize` when the value is first needed, so a model can be described without allocating it.
  Variable(const TensorSpec& spec, std::function<Tensor()> initialize, const VariableOptions& options = {});

  /// False for a default-constructed Variable.
  bool defined() const { return data_ != nullptr; }
  /// The current value, which later assignments leave as it is. A tape watches it if the variable is trainable.
  Tensor value() const;
  operator Tensor() const { return value(); }
  /// A part of the current value.
  const Tensor operator[](const TensorIndex& index) const { return value()[index]; }
  const Tensor operator[](std::initializer_list<TensorIndex> indices) const { return value()[indices]; }
  /// The shape must stay the same. The value is converted to the variable's type and device.
  void assign(const Tensor& value) const;

  const std::string& name() const;
  const TensorSpec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType dtype() const { return spec().dtype; }
  Device device() const;
  /// Counts the changes to the value.
  int64_t version() const;

  const VariableOptions& options() const;
  bool trainable() const;
  void set_trainable(bool trainable) const;
  /// These change the variable itself, for all its copies.
  void to(Device device) const;
  void to(DType dtype) const;

  /// Whether two handles refer to the same slot. `ops::equal` compares their values.
  friend bool operator==(const Variable&, const Variable&) = default;

 private:
  friend struct VariableData;
  std::shared_ptr<VariableData> data_;
};

using Variables = std::vector<Variable>;

}  // namespace tarn
