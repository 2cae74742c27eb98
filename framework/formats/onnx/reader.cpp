// From the bytes of an ONNX file to a GraphFile.

#include <protozero/pbf_reader.hpp>

#include <charconv>
#include <filesystem>
#include <fstream>

#include "backends/support/files/files.hpp"
#include "framework/formats/onnx/graph_file.hpp"
#include "framework/formats/onnx/schema.hpp"
#include "framework/formats/stored_elements.hpp"
#include "layers/config/names.hpp"
#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {
namespace {

constexpr int64_t oldest_operator_set = 6;
constexpr int64_t newest_operator_set = 26;
constexpr size_t most_nodes = 100'000;

/// One protobuf message. It refers to the file's bytes, and reads them again for each question.
class Message {
 public:
  explicit Message(std::string_view bytes = {}) : bytes_(bytes) {}

  std::vector<std::string_view> texts(int field) const {
    std::vector<std::string_view> all;
    visit(field, [&](protozero::pbf_reader& reader) {
      expect_wire(reader, Wire::length_delimited);
      const protozero::data_view view = reader.get_view();
      all.emplace_back(view.data(), view.size());
    });
    return all;
  }

  /// Packed or not.
  Integers integers(int field) const {
    Integers all;
    visit(field, [&](protozero::pbf_reader& reader) {
      if (reader.wire_type() == Wire::varint) {
        all.push_back(reader.get_int64());
        return;
      }
      expect_wire(reader, Wire::length_delimited);
      for (const int64_t value : reader.get_packed_int64()) all.push_back(value);
    });
    return all;
  }

  /// The bytes of floats or doubles, packed or not.
  std::string fixed_bytes(int field) const {
    std::string all;
    visit(field, [&](protozero::pbf_reader& reader) {
      if (reader.wire_type() == Wire::fixed32) {
        all += little_endian(reader.get_fixed32(), sizeof(float));
      } else if (reader.wire_type() == Wire::fixed64) {
        all += little_endian(reader.get_fixed64(), sizeof(double));
      } else {
        expect_wire(reader, Wire::length_delimited);
        all += reader.get_bytes();
      }
    });
    return all;
  }

  std::vector<Message> messages(int field) const {
    const std::vector<std::string_view> all = texts(field);
    return {all.begin(), all.end()};
  }
  bool has(int field) const { return protozero::pbf_reader(bytes_.data(), bytes_.size()).next(field); }
  std::string_view text(int field) const { return last_of(texts(field)); }
  Message message(int field) const { return Message(text(field)); }
  int64_t integer(int field) const { return last_of(integers(field)); }

  std::string name(int field) const {
    std::string found(text(field));
    if (found.find('\0') != std::string::npos) fail("a name holds a zero byte");
    return found;
  }

 private:
  using Wire = protozero::pbf_wire_type;

  static void expect_wire(const protozero::pbf_reader& reader, Wire wire) {
    if (reader.wire_type() != wire) fail("the file is damaged: field {} has the wrong kind of value", reader.tag());
  }

  template <class Value>
  static Value last_of(const std::vector<Value>& values) {
    return values.empty() ? Value() : values.back();
  }

  void visit(int field, const std::function<void(protozero::pbf_reader&)>& read) const {
    for (protozero::pbf_reader reader(bytes_.data(), bytes_.size()); reader.next(field);) read(reader);
  }

  std::string_view bytes_;
};

std::map<std::string, std::string> entries_of(const Message& message, int field) {
  std::map<std::string, std::string> entries;
  for (const Message& entry : message.messages(field)) entries[entry.name(entry_key)] = entry.text(entry_value);
  return entries;
}

std::string external_bytes(const std::map<std::string, std::string>& entries, const std::string& folder) {
  namespace fs = std::filesystem;
  const auto number = [&](const char* key, uint64_t usual) {
    if (!entries.contains(key)) return usual;
    const std::string& text = entries.at(key);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), usual);
    if (error != std::errc() || end != text.data() + text.size()) fail("the external data's {} is '{}'", key, text);
    return usual;
  };
  const std::string location = entries.contains("location") ? entries.at("location") : "";
  std::error_code error;
  const fs::path base = fs::canonical(folder.empty() ? "." : folder, error);
  const fs::path path = fs::weakly_canonical(base / location, error);
  const fs::path within = path.lexically_relative(base);
  if (error || fs::path(location).is_absolute() || within.empty() || *within.begin() == "..") {
    fail("the external data '{}' lies outside the model's folder, and is not read", location);
  }
  const uint64_t size = fs::is_regular_file(path, error) ? fs::file_size(path, error) : 0;
  if (size == 0 || error) fail("the external data '{}' is missing or empty; keep it beside the model", location);
  const uint64_t offset = number("offset", 0);
  const uint64_t length = number("length", size - std::min(offset, size));
  if (offset > size || length > size - offset) {
    fail("the external data '{}' is cut off: it has {} bytes, and the tensor takes {} from {} on", location, size,
         length, offset);
  }
  std::string bytes(length, '\0');
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(bytes.data(), std::ssize(bytes))) fail("the external data '{}' cannot be read", location);
  return bytes;
}

class GraphReader {
 public:
  GraphReader(const Message& model, std::optional<std::string> folder) : model_(model), folder_(std::move(folder)) {}

  GraphFile read() {
    if (!model_.has(model_graph)) fail("the file holds no graph; it may be cut off");
    const Message graph = model_.message(model_graph);
    if (graph.has(sparse_initializer)) fail("sparse initializers are not supported");
    file_.name = graph.name(graph_name);
    file_.metadata = entries_of(model_, metadata_props);
    const std::vector<Message> nodes = graph.messages(graph_node);
    if (nodes.size() > most_nodes) fail("the graph has {} nodes; the limit is {}", nodes.size(), most_nodes);
    check_operators(nodes);
    read_operator_set();
    for (const Message& stored : graph.messages(initializer)) read_initializer(stored);
    for (const Message& input : graph.messages(graph_input)) {
      const std::string name = input.name(value_name);
      if (!file_.constants.contains(name)) in_context("input '" + name + "'", [&] { read_input(name, input); });
    }
    for (const Message& output : graph.messages(graph_output)) file_.outputs.push_back(output.name(value_name));
    if (file_.inputs.empty() || file_.outputs.empty()) fail("the graph needs at least one input and one output");
    for (const Message& node : nodes) read_node(node);
    if (has_other_floats_) warn("the file has floats of 16 or 64 bits, which are computed in float32");
    file_.sort_nodes();
    drop_unread_outputs();
    return std::move(file_);
  }

 private:
  static bool is_usual_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

  static void check_operators(const std::vector<Message>& nodes) {
    std::set<std::string> missing;
    for (const Message& node : nodes) {
      const std::string type = node.name(op_type);
      const std::string domain = node.name(node_domain);
      if (is_usual_domain(domain) && (type == "Constant" || find_operator(type) != nullptr)) continue;
      const bool is_quantized = type.find("Quant") != std::string::npos || type.find("quant") != std::string::npos ||
                                type.starts_with("QLinear") || type.ends_with("Integer");
      std::string described = is_usual_domain(domain) ? type : fmt::format("{}.{}", domain, type);
      if (type == "If" || type == "Loop" || type == "Scan") described += " (control flow)";
      if (is_quantized) described += " (quantized; use the model's float version)";
      missing.insert(described);
    }
    if (missing.empty()) return;
    fail("unsupported ONNX operator{}: {}", missing.size() > 1 ? "s" : "",
         comma_separated({missing.begin(), missing.end()}));
  }

  void read_operator_set() {
    for (const Message& set : model_.messages(opset_import)) {
      if (is_usual_domain(set.text(set_domain))) file_.operator_set = set.integer(set_version);
    }
    if (file_.operator_set < 1) fail("the file names no operator set; it may be cut off");
    if (file_.operator_set > newest_operator_set) {
      warn(fmt::format("operator set {} is newer than {}, by whose rules tarn reads it", file_.operator_set,
                       newest_operator_set));
    }
    // Since an operator's version is that of its last change, a file of only old operators may name an old set.
    if (file_.operator_set < oldest_operator_set) {
      warn(fmt::format("operator set {} is older than {}, by whose rules tarn reads it", file_.operator_set,
                       oldest_operator_set));
    }
  }

  Tensor read_tensor(const Message& stored) {
    struct Element {
      ElementType type;
      int integer_bytes;  ///< Of each element, if its list is one of integers.
    };
    static const std::map<int64_t, Element> elements{{1, {ElementType::float32, 0}},  {2, {ElementType::uint8, 1}},
                                                     {3, {ElementType::int8, 1}},     {5, {ElementType::int16, 2}},
                                                     {6, {ElementType::int32, 4}},    {7, {ElementType::int64, 8}},
                                                     {9, {ElementType::boolean, 1}},  {10, {ElementType::float16, 2}},
                                                     {11, {ElementType::float64, 0}}, {16, {ElementType::bfloat16, 2}}};
    const auto found = elements.find(stored.integer(data_type));
    if (found == elements.end()) fail("the element type {} is not supported", stored.integer(data_type));
    const Element element = found->second;
    std::string listed = stored.fixed_bytes(float_data) + stored.fixed_bytes(double_data);
    for (const int field : {int32_data, int64_data}) {
      for (const int64_t value : stored.integers(field)) listed += little_endian(value, element.integer_bytes);
    }
    if (stored.has(external_data)) {
      if (!folder_) fail("the weights are in other files, which a model in memory cannot name");
      listed = external_bytes(entries_of(stored, external_data), *folder_);
    }
    Tensor tensor = stored_tensor(element.type, stored.integers(dims), listed.empty() ? stored.text(raw_data) : listed);
    if (!is_floating(tensor.dtype())) return tensor;
    has_other_floats_ = has_other_floats_ || (element.type != ElementType::float32 && tensor.size() > 1);
    return tensor.to(DType::float32);
  }

  void add_constant(const std::string& name, const Tensor& value) {
    if (name.empty() || !file_.constants.emplace(name, value).second) fail("the value '{}' is given twice", name);
  }

  void read_initializer(const Message& stored) {
    const std::string name = stored.name(tensor_name);
    const Tensor value = in_context("initializer '" + name + "'", [&] { return read_tensor(stored); });
    add_constant(name, value);
    if (is_floating(value.dtype()) && value.size() > 1) file_.learned.insert(name);
  }

  void read_input(const std::string& name, const Message& info) {
    const Message type = info.message(value_type);
    if (!type.has(tensor_type_field)) fail("only tensors are supported, and no sequences or maps");
    const Message tensor = type.message(tensor_type_field);
    FileInput input{name, dtype_of_code(tensor.integer(element_type))};
    has_other_floats_ = has_other_floats_ || type_code(input.dtype) != tensor.integer(element_type);
    if (tensor.has(tensor_shape)) {
      Shape shape;
      for (const Message& size : tensor.message(tensor_shape).messages(shape_dim)) {
        shape.push_back(size.integer(dim_value) > 0 ? size.integer(dim_value) : unknown);
      }
      input.shape = shape;
    }
    file_.inputs.push_back(input);
  }

  static std::vector<double> floats_in(const std::string& bytes) {
    return stored_tensor(ElementType::float32, {static_cast<int64_t>(bytes.size() / sizeof(float))}, bytes)
        .to_vector<double>();
  }

  /// A value of 0 may be left out, so the declared type tells what it is.
  Config read_attribute(const Message& attribute) {
    const auto is = [&](AttributeType type, AttributeField field) {
      return attribute.integer(attribute_type) == type || attribute.has(field);
    };
    if (is(float_type_code, one_float))
      return floats_in(attribute.fixed_bytes(one_float) + std::string(sizeof(float), '\0'))[0];
    if (is(integer_code, one_integer)) return attribute.integer(one_integer);
    if (is(string_code, one_string)) return attribute.name(one_string);
    if (is(floats_code, many_floats)) return to_config(floats_in(attribute.fixed_bytes(many_floats)));
    if (is(integers_code, many_integers)) return to_config(attribute.integers(many_integers));
    if (is(strings_code, many_strings)) {
      const std::vector<std::string_view> texts = attribute.texts(many_strings);
      return to_config(std::vector<std::string>(texts.begin(), texts.end()));
    }
    if (!is(tensor_code, one_tensor)) fail("its kind of value is not supported");
    const Tensor value = read_tensor(attribute.message(one_tensor));
    if (value.size() != 1) fail("expected one element, got shape {}", value.shape());
    return describe_tensor(value);
  }

  Tensor read_constant(const Message& attribute) {
    if (attribute.has(one_tensor)) return read_tensor(attribute.message(one_tensor));
    const Config value = read_attribute(attribute);
    const Shape shape = value.is_list() ? Shape{std::ssize(value.items())} : Shape();
    const DType dtype = attribute.name(attribute_name).starts_with("value_float") ? DType::float32 : DType::int64;
    return described_tensor(
        Config::object({{"dtype", to_config(dtype)}, {"shape", to_config(shape)}, {"values", value}}));
  }

  void read_node(const Message& stored) {
    const std::vector<std::string_view> inputs = stored.texts(node_input);
    const std::vector<std::string_view> outputs = stored.texts(node_output);
    FileNode node{
        stored.name(node_name), stored.name(op_type), {inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}};
    const std::vector<Message> attributes = stored.messages(node_attribute);
    in_context(
        [&] { return node.place(); },
        [&] {
          if (node.type == "Constant") {
            if (attributes.size() != 1 || outputs.size() != 1) fail("expected one attribute and one output");
            add_constant(node.outputs[0], read_constant(attributes[0]));
            return;
          }
          for (const Message& attribute : attributes) {
            const std::string key = attribute.name(attribute_name);
            node.attributes.set(key, in_context("attribute '" + key + "'", [&] { return read_attribute(attribute); }));
          }
          // Before there was an attribute for it, further outputs meant training.
          const bool is_training = node.type == "BatchNormalization" && file_.operator_set < 14 && outputs.size() > 1;
          if (is_training) node.attributes.set("training_mode", 1);
          file_.nodes.push_back(node);
        });
  }

  /// Only a Split's results depend on how many it has.
  void drop_unread_outputs() {
    std::set<std::string> read(file_.outputs.begin(), file_.outputs.end());
    for (const FileNode& node : file_.nodes) read.insert(node.inputs.begin(), node.inputs.end());
    read.erase("");
    for (FileNode& node : file_.nodes) {
      while (node.type != "Split" && !read.contains(node.outputs.back())) node.outputs.pop_back();
    }
  }

  Message model_;
  std::optional<std::string> folder_;
  GraphFile file_;
  bool has_other_floats_ = false;
};

}  // namespace

GraphFile read_graph_file(std::string_view bytes, const std::optional<std::string>& folder) {
  try {
    return GraphReader(Message(bytes), folder).read();
  } catch (const protozero::end_of_buffer_exception&) {
    fail("the ONNX file is cut off or damaged: a part of it reaches past its end");
  } catch (const protozero::exception& error) {
    fail("the ONNX file is damaged: {}", error.what());
  }
}

}  // namespace tarn::onnx
