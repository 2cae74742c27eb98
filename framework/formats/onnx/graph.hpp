// Writes an ONNX graph, in operator set 17.
#pragma once

#include <tarn/tensor.hpp>

#include <optional>
#include <variant>

#include "framework/formats/onnx/free_shape.hpp"

namespace tarn::onnx {

struct Value {
  std::string name;
  DType dtype = DType::float32;
};
using Values = std::vector<Value>;

struct Attribute {
  const char* name;
  std::variant<int64_t, Integers, std::string, std::vector<float>, std::vector<std::string>> value;
};

class Graph {
 public:
  Value add_input(const std::string& name, DType dtype, const FreeShape& shape);
  void add_output(const std::string& name, const Value& value, const FreeShape& shape);

  /// The result has the type of the first input, unless `dtype` is given.
  Value node(const char* op, const Values& inputs, const std::vector<Attribute>& attributes = {},
             std::optional<DType> dtype = {});
  /// For an op with several results, all of the first input's type. An input without a name is left out.
  Values node_with_outputs(size_t count, const char* op, const Values& inputs,
                           const std::vector<Attribute>& attributes);
  Value constant(const Tensor& tensor);
  Value integers(const Integers& values) { return constant(Tensor({std::ssize(values)}, values, Device::host())); }
  Value number(double value, DType dtype) { return constant(Tensor::scalar(value, dtype, Device::host())); }

  Value cast(const Value& x, DType dtype);
  Value transpose(const Value& x, const Integers& axes) { return node("Transpose", {x}, {{"perm", axes}}); }
  Value reshape(const Value& x, const FreeShape& shape);
  Value expand(const Value& x, const FreeShape& shape) { return node("Expand", {x, sizes(shape)}); }
  /// The int64 vector of a shape's sizes.
  Value sizes(const FreeShape& shape);
  /// A vector of one element. A free size must be a multiple of the batch, or a product of sizes that were noted.
  Value size(const FreeSize& size);
  void note_sizes(const Value& x, const FreeShape& shape);

  /// Of the graph so far.
  std::string_view bytes() const { return bytes_; }

  /// The whole file.
  std::string model_bytes(const std::string& name,
                          const std::vector<std::pair<std::string, std::string>>& metadata) const;

 private:
  struct NotedSize {
    FreeSize size;
    Value holder;
    int64_t axis;
  };

  std::optional<std::vector<NotedSize>> factors_of(FreeSize& size, int most) const;
  std::string fresh_name() { return "tarn/" + std::to_string(names_++); }
  void add_node(const char* op, const Values& inputs, const Values& outputs, const std::vector<Attribute>& attributes);
  void declare(int field, const std::string& name, DType dtype, const FreeShape& shape);

  std::string bytes_;
  int64_t names_ = 0;
  std::vector<NotedSize> noted_;  ///< The first is the batch.
  std::vector<std::pair<FreeSize, std::string>> size_names_;
};

}  // namespace tarn::onnx
