// ONNX's operators, as functions of tensors whose shapes are known.
#pragma once

#include <tarn/fields.hpp>
#include <tarn/ops.hpp>

#include <map>

#include "backends/support/fail.hpp"

namespace tarn::onnx {

using Integers = std::vector<int64_t>;

/// An input of a node. An absent one has no tensor.
struct Argument {
  Tensor tensor{};
  bool is_known = false;  ///< Whether it lies on the host and depends on no data, so that it may be read.
};

/// What an operator sees of its node.
class NodeCall {
 public:
  NodeCall(const Config& given, int64_t operator_set, std::vector<Argument> arguments, size_t outputs);

  bool has(size_t input) const { return input < arguments_.size() && arguments_[input].tensor.defined(); }
  bool is_known(size_t input) const { return has(input) && arguments_[input].is_known; }
  /// On `device`, and as `float_type` if it holds floats.
  Tensor tensor(size_t input) const;
  Tensor optional_tensor(size_t input) const { return has(input) ? tensor(input) : Tensor(); }
  Tensors all_tensors() const;
  /// The values of an input, which must be known.
  Integers integers(size_t input) const { return known(input).to_vector<int64_t>(); }
  std::vector<double> numbers(size_t input) const { return known(input).to_vector<double>(); }
  /// For a list that earlier operator sets have as an attribute, and later ones as an input.
  std::optional<Integers> integers(std::string_view key, size_t input);

  template <class T>
  T attribute(std::string_view key, T usual) {
    attributes(key, usual);
    return usual;
  }
  int64_t integer(std::string_view key, int64_t usual) { return attribute(key, usual); }
  bool flag(std::string_view key, bool usual = false) { return integer(key, usual ? 1 : 0) != 0; }
  double number(std::string_view key, double usual) { return attribute(key, usual); }
  std::string text(std::string_view key, const char* usual) { return attribute<std::string>(key, usual); }

  /// The axis as a number from 0. It notes that the operator combines or moves elements along it.
  int work_along(const Tensor& x, int64_t axis);
  /// The same for every axis from `first` on.
  void work_from(const Tensor& x, int first);
  /// The sizes of those axes. One that grows with the batch shows that samples meet.
  const Integers& worked_sizes() const { return worked_sizes_; }

  Fields attributes;
  int64_t version;
  size_t output_count;
  Device device = Device::host();
  DType float_type = DType::float32;

 private:
  const Tensor& known(size_t input) const;

  std::vector<Argument> arguments_;
  Integers worked_sizes_;
};

struct Operator {
  static constexpr size_t any_number = SIZE_MAX;

  std::function<Tensors(NodeCall&)> function;
  /// How many of the first inputs may be weights. The others are settings, such as a shape or a bound.
  size_t weight_inputs = any_number;
};
using OperatorTable = std::map<std::string, Operator>;

inline Operator with_one_output(const std::function<Tensor(NodeCall&)>& function,
                                size_t weight_inputs = Operator::any_number) {
  return {[function](NodeCall& node) { return Tensors{function(node)}; }, weight_inputs};
}

void add_elementwise_operators(OperatorTable& table);
void add_movement_operators(OperatorTable& table);
void add_normalization_operators(OperatorTable& table);
void add_recurrent_operators(OperatorTable& table);
void add_reduction_operators(OperatorTable& table);
void add_resize_operators(OperatorTable& table);
void add_window_operators(OperatorTable& table);

/// Null for one that tarn lacks.
const Operator* find_operator(const std::string& type);
/// Exactly `output_count` results. An attribute that the operator does not read is an error.
Tensors run_operator(const std::string& type, NodeCall& node);

/// From TensorProto.DataType. Every float type gives float32.
DType dtype_of_code(int64_t code);

/// A small tensor within a config, and back.
Config describe_tensor(const Tensor& tensor);
Tensor described_tensor(const Config& description);

}  // namespace tarn::onnx
