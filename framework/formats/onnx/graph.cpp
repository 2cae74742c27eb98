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

void Graph::declare(int field, const std::string& name, DType dtype, const FreeShape& shape) {
  std::string sizes;
  for (const FreeSize& size : shape.sizes) {
    const auto named = std::ranges::find(size_names_, size, &std::pair<FreeSize, std::string>::first);
    sizes += holding(shape_dim, message([&](Writer& dimension) {
                       if (size.is_fixed()) dimension.add_int64(dim_value, size.trials[0]);
                       if (named != size_names_.end()) dimension.add_string(dim_param, named->second);
                     }));
  }
  const std::string tensor_type =
      message([&](Writer& type) { type.add_int64(element_type, type_code(dtype)); }) + holding(tensor_shape, sizes);
  bytes_ += holding(field, holding(value_name, name) + holding(value_type, holding(tensor_type_field, tensor_type)));
}

Value Graph::add_input(const std::string& name, DType dtype, const FreeShape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis].is_fixed()) continue;
    size_names_.emplace_back(shape[axis], axis == 0 ? "batch" : fmt::format("{}_size_{}", name, axis));
  }
  declare(graph_input, name, dtype, shape);
  note_sizes({name, dtype}, shape);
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

void Graph::note_sizes(const Value& x, const FreeShape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const FreeSize& size = shape[axis];
    if (size.is_fixed() || std::ranges::count(size.trials, 0) > 0) continue;
    if (std::ranges::count(noted_, size, &NotedSize::size) == 0) noted_.push_back({size, x, axis});
  }
}

/// At most so many noted sizes, by which `size` is divided until it is fixed.
std::optional<std::vector<Graph::NotedSize>> Graph::factors_of(FreeSize& size, int most) const {
  if (size.is_fixed()) return std::vector<NotedSize>();
  if (most == 0) return std::nullopt;
  for (const NotedSize& noted : noted_) {
    const auto divides = [](int64_t whole, int64_t part) { return whole % part == 0; };
    if (!std::ranges::equal(size.trials, noted.size.trials, divides)) continue;
    FreeSize rest = size;
    std::ranges::transform(size.trials, noted.size.trials, rest.trials.begin(), std::divides());
    auto factors = factors_of(rest, most - 1);
    if (!factors) continue;
    factors->push_back(noted);
    size = rest;
    return factors;
  }
  return std::nullopt;
}

Value Graph::size(const FreeSize& size) {
  constexpr int most_factors = 4;  // The batch, and three spatial sizes.
  if (size.is_fixed()) return integers({size.trials[0]});
  const auto read = [&](const NotedSize& noted) {
    return node("Shape", {noted.holder}, {{"start", noted.axis}, {"end", noted.axis + 1}}, DType::int64);
  };
  if (size.follows_only_batch()) {
    const int64_t fixed = size.trials[0] - 2 * size.per_sample();
    return node("Add", {node("Mul", {read(noted_[0]), integers({size.per_sample()})}), integers({fixed})});
  }
  for (int most = 1; most <= most_factors; ++most) {
    FreeSize rest = size;
    const auto factors = factors_of(rest, most);
    if (!factors) continue;
    Value product = integers({rest.trials[0]});
    for (const NotedSize& factor : *factors) product = node("Mul", {product, read(factor)});
    return product;
  }
  fail("a size follows from the free sizes in a way that tarn cannot write down; {}", fixed_sizes_advice);
}

Value Graph::sizes(const FreeShape& shape) {
  Integers fixed;
  for (const FreeSize& one : shape.sizes) fixed.push_back(one.trials[0]);
  if (std::ranges::all_of(shape.sizes, &FreeSize::is_fixed)) return integers(fixed);
  Values parts;
  for (const FreeSize& one : shape.sizes) parts.push_back(size(one));
  return node("Concat", parts, {{"axis", int64_t{0}}});
}

Value Graph::reshape(const Value& x, const FreeShape& shape) {
  Integers listed;
  for (const FreeSize& one : shape.sizes) {
    listed.push_back(one.is_fixed() ? one.trials[0] : -1);
  }
  return node("Reshape", {x, std::ranges::count(listed, -1) > 1 ? sizes(shape) : integers(listed)});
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
