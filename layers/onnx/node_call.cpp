#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {
namespace {

OperatorTable all_onnx_operators() {
  OperatorTable table;
  for (const auto add :
       {add_elementwise_operators, add_movement_operators, add_normalization_operators, add_recurrent_operators,
        add_reduction_operators, add_resize_operators, add_window_operators}) {
    add(table);
  }
  return table;
}

}  // namespace

NodeCall::NodeCall(const Config& given, int64_t operator_set, std::vector<Argument> arguments, size_t outputs)
    : attributes(given.is_null() ? Config::object() : given),
      version(operator_set),
      output_count(outputs),
      arguments_(std::move(arguments)) {}

Tensor NodeCall::tensor(size_t input) const {
  if (!has(input)) fail("input {} is missing", input);
  const Tensor& given = arguments_[input].tensor;
  return given.to(is_floating(given.dtype()) ? float_type : given.dtype()).to(device);
}

Tensors NodeCall::all_tensors() const {
  Tensors all{tensor(0)};
  while (all.size() < arguments_.size()) all.push_back(tensor(all.size()));
  return all;
}

const Tensor& NodeCall::known(size_t input) const {
  if (!has(input)) fail("input {} is missing", input);
  if (!is_known(input)) fail("input {} depends on the data; tarn needs it to follow from constants and shapes", input);
  return arguments_[input].tensor;
}

std::optional<Integers> NodeCall::integers(std::string_view key, size_t input) {
  const auto listed = attribute<std::optional<Integers>>(key, {});
  return has(input) ? integers(input) : listed;
}

int NodeCall::work_along(const Tensor& x, int64_t axis) {
  worked_sizes_.push_back(x.shape()[axis]);
  return x.shape().resolve_axis(axis);
}

void NodeCall::work_from(const Tensor& x, int first) {
  for (int axis = first; axis < x.rank(); ++axis) work_along(x, axis);
}

const Operator* find_operator(const std::string& type) {
  static const OperatorTable table = all_onnx_operators();
  const auto found = table.find(type);
  return found == table.end() ? nullptr : &found->second;
}

Tensors run_operator(const std::string& type, NodeCall& node) {
  const Operator* found = find_operator(type);
  if (found == nullptr) fail("the operator {} is not supported", type);
  Tensors results = found->function(node);
  node.attributes.finish_strictly();
  if (results.size() < node.output_count) fail("{} outputs are not supported", node.output_count);
  results.resize(node.output_count);
  return results;
}

DType dtype_of_code(int64_t code) {
  constexpr int64_t float16 = 10;
  constexpr int64_t float64 = 11;
  constexpr int64_t bfloat16 = 16;
  static const std::map<int64_t, DType> types{
      {1, DType::float32}, {2, DType::uint8},         {6, DType::int32},         {7, DType::int64},
      {9, DType::boolean}, {float16, DType::float32}, {float64, DType::float32}, {bfloat16, DType::float32}};
  const auto found = types.find(code);
  if (found == types.end())
    fail("the element type {} is not supported; expected floats, bool, uint8, int32 or int64", code);
  return found->second;
}

Config describe_tensor(const Tensor& tensor) {
  const Config values =
      is_floating(tensor.dtype()) ? to_config(tensor.to_vector<double>()) : to_config(tensor.to_vector<int64_t>());
  return Config::object(
      {{"dtype", to_config(tensor.dtype())}, {"shape", to_config(tensor.shape())}, {"values", values}});
}

Tensor described_tensor(const Config& description) {
  TensorSpec spec;
  from_config(description["dtype"], spec.dtype);
  from_config(description["shape"], spec.shape);
  const auto of_values = [&]<class Number>(std::vector<Number> values) {
    from_config(description["values"], values);
    const Tensor wide(spec.shape, values, Device::host());
    return Tensor::generate(
        spec, [&](void* data) { wide.read(spec.dtype, data); }, Device::host());
  };
  return is_floating(spec.dtype) ? of_values(std::vector<double>()) : of_values(Integers());
}

}  // namespace tarn::onnx
