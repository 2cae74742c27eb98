// The C file has a function for each node, the one that calls them in order, and the weights. Nodes that compute alike
// share a function.

#include <tarn/deploy.hpp>

#include <algorithm>
#include <map>
#include <set>

#include "backends/ir/memory_plan.hpp"
#include "backends/support/files/output.hpp"
#include "framework/formats/c/header.hpp"
#include "framework/formats/c/helpers.hpp"
#include "framework/formats/c/writers.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/finite_weights.hpp"

namespace tarn {
namespace c99 {
namespace {

std::vector<Shape> shapes_of(const ir::Refs& refs) {
  std::vector<Shape> shapes;
  for (const ir::Ref& ref : refs) shapes.push_back(ref.shape);
  return shapes;
}

class SourceWriter {
 public:
  SourceWriter(const Model& model, const std::string& path)
      : recording_(lowered_prediction(model)),
        program_(recording_.program),
        interface_(path, model, shapes_of(program_.inputs), shapes_of(program_.outputs)) {
    place_inputs_and_outputs();
    place_in_workspace();
    for (const ir::Node& node : program_.nodes) {
      in_context([&] { return fmt::format("op '{}'", node.kernel ? node.kernel->name() : "copy"); },
                 [&] { add_call(node); });
    }
  }

  CExportSizes sizes() const {
    int64_t weights = 0;
    for (const Tensor& array : arrays_) weights += array.size();
    return {weights * float_bytes, workspace_floats_ * float_bytes};
  }

  std::string header() const { return interface_.header(workspace_floats_); }

  void write_source(const ByteSink& write) const {
    write(fmt::format(
        "/* The model \"{}\", exported by tarn. Compile it without -ffast-math, and link libm. */\n#include \"{}\"\n\n"
        "#include <math.h>\n#include <stdint.h>\n\n",
        comment_text(interface_.model.name()), interface_.header_name));
    write(helpers_for(functions_) + functions_);
    // C allows a static array to be declared before it is defined, which keeps the code above the numbers.
    for (size_t i = 0; i < arrays_.size(); ++i) write(declaration_of_array(i) + ";\n");
    std::string unused;
    for (const auto& [value, place] : places_) {
      const bool is_input = program_.values[value].origin == ir::Origin::input;
      if (is_input && !used_.contains(value)) unused += fmt::format("  (void){};\n", place);
    }
    if (calls_.find("workspace") == std::string::npos) unused += "  (void)workspace;\n";
    write(fmt::format("\n{} {{\n{}{}}}\n", interface_.signature(), unused, calls_));
    for (size_t i = 0; i < arrays_.size(); ++i) write_array(i, write);
  }

 private:
  static constexpr int64_t float_bytes = sizeof(float);

  /// A node writes an output where the caller wants it. Any other output is copied there.
  void place_inputs_and_outputs() {
    for (size_t i = 0; i < program_.inputs.size(); ++i) places_[program_.inputs[i].value] = interface_.input_name(i);
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      ir::Ref& output = program_.outputs[i];
      if (program_.values[output.value].origin != ir::Origin::node || places_.contains(output.value)) {
        const ir::Ref copy = program_.add_value({program_.spec_of(output)});
        program_.nodes.push_back({ir::Copy{}, nullptr, {output}, {copy}});
        output = copy;
      }
      places_[output.value] = interface_.output_name(i);
    }
  }

  void place_in_workspace() {
    std::vector<int64_t> bytes(program_.values.size());
    for (const ir::Node& node : program_.nodes) {
      for (const ir::Ref& output : node.outputs) {
        if (!places_.contains(output.value))
          bytes[output.value] = std::max<int64_t>(output.shape.size(), 1) * float_bytes;
      }
    }
    const ir::MemoryPlan plan = ir::plan_memory(program_.nodes, bytes, {}, ir::Spacing::tight);
    workspace_floats_ = std::max<int64_t>(plan.bytes / float_bytes, 1);
    if (workspace_floats_ > INT32_MAX)
      fail("the workspace would have {} floats, which a long need not be able to count", workspace_floats_);
    for (size_t value = 0; value < bytes.size(); ++value) {
      if (bytes[value] > 0) places_[value] = advanced("workspace", std::to_string(plan.offsets[value] / float_bytes));
    }
  }

  std::string array_name(size_t number) const {
    return fmt::format("{}_{}", arrays_[number].dtype() == DType::int32 ? "table" : "weights", number);
  }

  std::string declaration_of_array(size_t number) const {
    const Tensor& array = arrays_[number];
    return fmt::format("static const {} {}[{}]", array.dtype() == DType::int32 ? "int" : "float", array_name(number),
                       std::max<int64_t>(array.size(), 1));
  }

  /// Equal arrays are kept once, as the steps of an unrolled loop need.
  std::string add_array(const Tensor& values) {
    std::string bytes(values.size() * size_of(values.dtype()), '\0');
    values.read(values.dtype(), bytes.data());
    const auto [first, last] = arrays_by_hash_.equal_range(std::hash<std::string>()(bytes));
    for (auto known = first; known != last; ++known) {
      const Tensor& other = arrays_[known->second];
      if (other.dtype() == values.dtype() && other.to_vector<double>() == values.to_vector<double>())
        return array_name(known->second);
    }
    arrays_by_hash_.emplace(std::hash<std::string>()(bytes), arrays_.size());
    arrays_.push_back(values);
    return array_name(arrays_.size() - 1);
  }

  std::string argument_text(const Function::Argument& argument) {
    if (const auto* table = std::get_if<Tensor>(&argument)) return add_array(*table);
    const auto& ref = std::get<ir::Ref>(argument);
    used_.insert(ref.value);
    if (const auto known = places_.find(ref.value); known != places_.end()) return known->second;
    const Tensor constant = recording_.constant_of(ref);
    if (!constant.defined()) fail("the op reads a variable that is no weight of the model");
    if (!fits_floats(constant))
      fail("the op has integers beyond {}, and the C computes in floats", largest_exact_integer);
    return places_[ref.value] = add_array(constant.to(Device::host()).to(DType::float32));
  }

  void add_call(const ir::Node& node) {
    if (std::ranges::all_of(node.outputs, [](const ir::Ref& output) { return output.shape.size() == 0; })) return;
    Function function(recording_, node);
    write_node(function);
    const std::string definition = function.definition();
    const std::string remark =
        comment_text(fmt::format("{} to {}{}{}", node.inputs.at(0).shape, node.outputs[0].shape,
                                 function.description.empty() ? "" : ": ", function.description));
    const auto [entry, is_new] =
        names_by_definition_.try_emplace(definition, fmt::format("{}_{}", function.kind, names_by_definition_.size()));
    if (is_new) functions_ += fmt::format("/* {} */\nstatic void {}{}\n", remark, entry->second, definition);
    std::vector<std::string> arguments;
    for (const Function::Argument& argument : function.arguments()) arguments.push_back(argument_text(argument));
    calls_ += fmt::format("  {}({});\n", entry->second, comma_separated(arguments));
  }

  void write_array(size_t number, const ByteSink& write) const {
    constexpr size_t numbers_per_line = 8;
    const Tensor& array = arrays_[number];
    const std::vector<double> values = array.size() > 0 ? array.to_vector<double>() : std::vector<double>{0};
    std::string text = fmt::format("\n/* {} */\n{} = {{", array.shape(), declaration_of_array(number));
    for (size_t i = 0; i < values.size(); ++i) {
      text += i % numbers_per_line == 0 ? "\n  " : " ";
      text += array.dtype() == DType::int32 ? std::to_string(static_cast<int64_t>(values[i]))
                                            : literal(static_cast<float>(values[i]));
      text += ',';
    }
    write(text + "\n};\n");
  }

  capture::Recording recording_;
  ir::Program& program_;
  Interface interface_;
  int64_t workspace_floats_ = 1;
  std::map<size_t, std::string> places_;  ///< By value: the C expression for its first element.
  std::set<size_t> used_;
  Tensors arrays_;
  std::multimap<size_t, size_t> arrays_by_hash_;
  std::map<std::string, std::string> names_by_definition_;
  std::string functions_;
  std::string calls_;
};

}  // namespace
}  // namespace c99

CExportSizes export_c(const Model& model, const std::string& path) {
  if (!path.ends_with(".c")) fail("{}: a model is exported as C to a name that ends in .c", path);
  const std::string header_path = path.substr(0, path.size() - 1) + "h";
  check_writable(path);
  check_writable(header_path);
  check_finite_before_saving(model, path);
  const auto writer = in_context(path + ": cannot export", [&] {
    for (const Layer& layer : layers_within(model)) {
      if (layer.impl().state().recurrent_states.empty()) continue;
      fail("{} is stateful, and the C keeps nothing between calls; pass its states in and out with return_state",
           place_of(layer));
    }
    return std::make_unique<c99::SourceWriter>(model, path);
  });
  write_file(path, [&](const ByteSink& write) { writer->write_source(write); });
  write_file(header_path, [&](const ByteSink& write) { write(writer->header()); });
  const Layers layers = layers_within(model);
  if (const auto wide = std::ranges::find(layers, DType::float64, &Layer::dtype); wide != layers.end()) {
    model.model_impl().add_warning(place_of(*wide) + " computes in float64, but its C in float32");
  }
  return writer->sizes();
}

}  // namespace tarn
