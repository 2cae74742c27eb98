#include "framework/formats/onnx/graph.hpp"

#include <protozero/pbf_writer.hpp>

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/formats/onnx/schema.hpp"

namespace tarn::onnx {
namespace {

using Writer = protozero::pbf_writer;

constexpr int64_t written_operator_set = 17;
constexpr int64_t file_format_version = 8;  // The one that came with that operator set.

/// Built apart from its parent, since protozero would drop an empty one.
std::string message(const std::function<void(Writer&)>& fill) {
  std::string bytes;
  Writer writer(bytes);
  fill(writer);
  return bytes;
}

std::string holding(int field, const std::string& inner) {
  return message([&](Writer& writer) { writer.add_bytes(field, inner); });
}

void write_attribute(Writer& writer, const Attribute& entry) {
  // In the order of the variant.
  constexpr int type_codes[] = {integer_code, integers_code, string_code, floats_code, strings_code};
  writer.add_string(attribute_name, entry.name);
  writer.add_int32(attribute_type, type_codes[entry.value.index()]);
  if (const auto* one = std::get_if<int64_t>(&entry.value)) writer.add_int64(one_integer, *one);
  if (const auto* text = std::get_if<std::string>(&entry.value)) writer.add_string(one_string, *text);
  if (const auto* many = std::get_if<Integers>(&entry.value)) {
    for (const int64_t value : *many) writer.add_int64(many_integers, value);
  }
  if (const auto* many = std::get_if<std::vector<float>>(&entry.value)) {
    for (const float value : *many) writer.add_float(many_floats, value);
  }
  if (const auto* many = std::get_if<std::vector<std::string>>(&entry.value)) {
    for (const std::string& value : *many) writer.add_string(many_strings, value);
  }
}

}  // namespace

FreeShape::FreeShape(const Shape& at_two, const Shape& at_three) {
  if (at_two.rank() != at_three.rank()) fail("a tensor's rank depends on the batch size");
  for (int axis = 0; axis < at_two.rank(); ++axis) {
    per_sample.push_back(at_three[axis] - at_two[axis]);
    fixed.push_back(at_two[axis] - 2 * per_sample.back());
    if (fixed.back() < 0 && per_sample.back() != 0) {
      fail("a size grows faster than the batch, as in shapes {} and {}", at_two, at_three);
    }
  }
}

void Graph::declare(int field, const std::string& name, DType dtype, const FreeShape& shape) {
  std::string sizes;
  for (size_t axis = 0; axis < shape.fixed.size(); ++axis) {
    sizes += holding(shape_dim, message([&](Writer& size) {
                       if (shape.per_sample[axis] == 0) size.add_int64(dim_value, shape.fixed[axis]);
                       if (shape.per_sample[axis] == 1 && shape.fixed[axis] == 0) size.add_string(dim_param, "batch");
                     }));
  }
  const std::string tensor_type =
      message([&](Writer& type) { type.add_int64(element_type, type_code(dtype)); }) + holding(tensor_shape, sizes);
  bytes_ += holding(field, holding(value_name, name) + holding(value_type, holding(tensor_type_field, tensor_type)));
}

Value Graph::add_input(const std::string& name, DType dtype, const FreeShape& shape) {
  declare(graph_input, name, dtype, shape);
  if (first_input_.name.empty()) first_input_ = {name, dtype};
  return {name, dtype};
}

void Graph::add_output(const std::string& name, const Value& value, const FreeShape& shape) {
  add_node("Identity", {value}, {{name}}, {});
  declare(graph_output, name, value.dtype, shape);
}

void Graph::add_node(const char* op, const Values& inputs, const Values& outputs,
                     const std::vector<Attribute>& attributes) {
  bytes_ +=
      holding(graph_node, message([&](Writer& writer) {
                for (const Value& input : inputs) writer.add_string(node_input, input.name);
                for (const Value& output : outputs) writer.add_string(node_output, output.name);
                writer.add_string(op_type, op);
                for (const Attribute& entry : attributes) {
                  writer.add_bytes(node_attribute, message([&](Writer& inner) { write_attribute(inner, entry); }));
                }
              }));
}

Value Graph::node(const char* op, const Values& inputs, const std::vector<Attribute>& attributes,
                  std::optional<DType> dtype) {
  Value result{fresh_name(), dtype.value_or(inputs[0].dtype)};
  add_node(op, inputs, {result}, attributes);
  return result;
}

Values Graph::node_with_outputs(size_t count, const char* op, const Values& inputs,
                                const std::vector<Attribute>& attributes) {
  Values results;
  for (size_t i = 0; i < count; ++i) results.push_back({fresh_name(), inputs[0].dtype});
  add_node(op, inputs, results, attributes);
  return results;
}

Value Graph::constant(const Tensor& tensor) {
  Value result{fresh_name(), tensor.dtype()};
  std::string elements(tensor.size() * size_of(tensor.dtype()), '\0');
  if (bytes_.size() + elements.size() > INT32_MAX) fail("the model is larger than the 2 GB that one ONNX file holds");
  tensor.read(tensor.dtype(), elements.data());
  bytes_ += holding(initializer, message([&](Writer& writer) {
                      for (const int64_t size : tensor.shape()) writer.add_int64(dims, size);
                      writer.add_int64(data_type, type_code(tensor.dtype()));
                      writer.add_string(tensor_name, result.name);
                      writer.add_bytes(raw_data, elements);
                    }));
  return result;
}

Value Graph::cast(const Value& x, DType dtype) {
  return x.dtype == dtype ? x : node("Cast", {x}, {{"to", type_code(dtype)}}, dtype);
}

Value Graph::sizes(const FreeShape& shape) {
  if (std::count(shape.per_sample.begin(), shape.per_sample.end(), 0) == std::ssize(shape.per_sample)) {
    return integers(shape.fixed);
  }
  if (batch_size_.name.empty()) batch_size_ = node("Shape", {first_input_}, {{"end", int64_t{1}}}, DType::int64);
  return node("Add", {node("Mul", {batch_size_, integers(shape.per_sample)}), integers(shape.fixed)});
}

Value Graph::reshape(const Value& x, const FreeShape& shape) {
  Integers listed = shape.fixed;
  for (size_t axis = 0; axis < listed.size(); ++axis) listed[axis] = shape.per_sample[axis] != 0 ? -1 : listed[axis];
  return node("Reshape", {x, std::count(listed.begin(), listed.end(), -1) > 1 ? sizes(shape) : integers(listed)});
}

std::string Graph::model_bytes(const std::string& name,
                               const std::vector<std::pair<std::string, std::string>>& metadata) const {
  return message([&](Writer& model) {
    model.add_int64(ir_version, file_format_version);
    model.add_string(producer_name, "tarn");
    model.add_bytes(model_graph, bytes_ + holding(graph_name, name));
    model.add_bytes(opset_import, holding(set_domain, "") +
                                      message([](Writer& set) { set.add_int64(set_version, written_operator_set); }));
    for (const auto& [key, value] : metadata) {
      model.add_bytes(metadata_props, holding(entry_key, key) + holding(entry_value, value));
    }
  });
}

}  // namespace tarn::onnx
