// A batch that was fixed at export is freed by running the graph at a larger one. Each Reshape then lets the axis grow
// at which the samples begin. The result stands only if the samples provably stay apart: every value grows along at
// most one axis, no operator works along such an axis, and the outputs grow along their first. Otherwise the batch
// keeps its size.

#include "framework/formats/onnx/probe.hpp"

#include <numeric>
#include <utility>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/support/arithmetic.hpp"
#include "framework/formats/onnx/schema.hpp"
#include "layers/config/names.hpp"

namespace tarn::onnx {
namespace {

/// Of what one run works out beyond the constants that it reads.
constexpr int64_t most_known_bytes = int64_t{256} << 20;
constexpr int64_t larger_batch_factor = 3;

bool reads_only_shapes(const FileNode& node) { return node.type == "Shape" || node.type == "Size"; }

int64_t bytes_of(const Tensor& tensor) { return checked_multiply(tensor.size(), size_of(tensor.dtype())); }

Integers differing_axes(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) fail("the number of a value's axes depends on the sizes of the input");
  Integers axes;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

Probe::Probe(const GraphFile& file, const std::vector<Shape>& input_shapes) : file_(&file) {
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    values_[file.inputs[i].name] = {TensorData::placeholder({input_shapes[i], file.inputs[i].dtype}, Device::host())};
  }
}

Argument Probe::operator[](const std::string& value) const {
  if (value.empty()) return {};
  const auto constant = file_->constants.find(value);
  return constant != file_->constants.end() ? Argument{constant->second, true} : values_.at(value);
}

NodeCall Probe::call_of(const FileNode& node) const {
  std::vector<Argument> arguments;
  for (const std::string& input : node.inputs) arguments.push_back((*this)[input]);
  return {node.attributes, file_->operator_set, arguments, node.outputs.size()};
}

/// A weight that meets shape arithmetic, as a class token does, must stay within reach of the gradient.
bool Probe::gives_known_values(const FileNode& node) const {
  constexpr int64_t longest_list_of_settings = 8;
  if (reads_only_shapes(node)) return true;
  bool has_weight = false;
  bool has_arithmetic = false;
  for (const std::string& input : node.inputs) {
    if (input.empty()) continue;
    const Argument argument = (*this)[input];
    if (!argument.is_known) return false;
    has_weight = has_weight || (file_->learned.contains(input) && argument.tensor.size() > longest_list_of_settings);
    has_arithmetic = has_arithmetic || !file_->constants.contains(input);
  }
  return !(has_weight && has_arithmetic);
}

void Probe::run(const FileNode& node) {
  const bool is_known = gives_known_values(node);
  const auto results = [&] {
    NodeCall call = call_of(node);
    Tensors outputs = run_operator(node.type, call);
    worked_sizes_[node.outputs.back()] = call.worked_sizes();
    return outputs;
  };
  Tensors outputs = in_context([&] { return node.place(); },
                               [&] {
                                 const ShapeInference inference;
                                 return results();
                               });
  if (is_known) {
    int64_t growth = 0;
    for (const Tensor& output : outputs) growth = checked_add(growth, bytes_of(output));
    if (node.has(0) && file_->constants.contains(node.inputs[0])) growth -= bytes_of((*this)[node.inputs[0]].tensor);
    known_bytes_ = checked_add(known_bytes_, std::max<int64_t>(growth, 0));
    if (known_bytes_ > most_known_bytes) {
      fail("{}: the graph makes constants of more than {} MiB", node.place(), most_known_bytes >> 20);
    }
    outputs = in_context([&] { return node.place(); }, results);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    values_[node.outputs[i]] = {is_known ? outputs[i] : TensorData::placeholder(outputs[i].spec(), Device::host()),
                                is_known};
  }
}

void Probe::run_all() {
  for (const FileNode& node : file_->nodes) run(node);
}

ProbedGraph::ProbedGraph(GraphFile given, const std::vector<Shape>& sample_shapes) : file(std::move(given)) {
  if (!sample_shapes.empty() && sample_shapes.size() != file.inputs.size()) {
    fail("{} input shapes were given, but the model has {} inputs", sample_shapes.size(), file.inputs.size());
  }
  for (const FileInput& input : file.inputs) {
    if (!input.shape && sample_shapes.empty()) fail("input '{}' has no shape; give one with --input-shape", input.name);
    Shape shape = input.shape.value_or(Shape{unknown});
    if (shape.rank() == 0) fail("input '{}' is a single number; a model's input needs a first axis", input.name);
    const bool is_whole_shape =
        !sample_shapes.empty() && input.shape && sample_shapes[declared_.size()].rank() == shape.rank();
    if (is_whole_shape) {
      const Shape& whole = sample_shapes[declared_.size()];
      if (!compatible(shape, whole))
        fail("input '{}' has the shape {}, which {} does not fit", input.name, shape, whole);
      shape = whole;
    } else if (!sample_shapes.empty()) {
      const Shape& sample = sample_shapes[declared_.size()];
      if (input.shape && !compatible(shape.from(1), sample)) {
        warn(
            fmt::format("input '{}' was exported with samples of {}, not {}; any size that the exporter wrote into the "
                        "graph keeps its old value",
                        input.name, shape.from(1), sample));
      }
      shape = join({shape[0]}, sample);
    }
    has_free_sizes_ = has_free_sizes_ || !shape.from(1).is_known();
    declared_.push_back(shape);
  }
  fold_constants();
  const bool has_free_batch = std::ranges::any_of(declared_, [](const Shape& shape) { return shape[0] == unknown; });
  if (!has_free_batch) {
    probe_fixed_batch();
    return;
  }
  const GraphFile original = file;
  try {
    probe_free_batch();
  } catch (const Error&) {
    // Many files declare a free batch, and have one of 1 written into a Reshape.
    file = original;
    for (Shape& shape : declared_) shape[0] = shape[0] == unknown ? 1 : shape[0];
    probe_fixed_batch();
  }
}

std::vector<Shape> ProbedGraph::shapes_at(int64_t batch, int64_t free_size) const {
  std::vector<Shape> shapes = declared_;
  for (Shape& shape : shapes) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == unknown) shape[axis] = axis == 0 ? batch : free_size;
    }
  }
  return shapes;
}

/// Makes the base probe, and with free sizes one at twice those. Images must be large enough for all their strides, and
/// texts short enough for their position tables.
void ProbedGraph::probe_sizes(int64_t batch) {
  std::string first_fault;
  for (const int64_t size : {256, 32, 4}) {
    try {
      base_size_ = size;
      probes_.assign(1, Probe(file, shapes_at(batch, size)));
      if (has_free_sizes_) probes_.emplace_back(file, shapes_at(batch, 2 * size));
      for (Probe& probe : probes_) probe.run_all();
      simplify_nodes();
      return;
    } catch (const Error& error) {
      if (!has_free_sizes_) throw;
      if (first_fault.empty()) first_fault = error.what();
    }
  }
  fail("the graph declares free sizes, but does not run at those that were tried; fix them with --input-shape. {}",
       first_fault);
}

void ProbedGraph::simplify_nodes() {
  std::set<std::string> pooled_indices;
  for (FileNode& node : file.nodes) {
    if (node.type == "MaxPool" && node.outputs.size() > 1) pooled_indices.insert(node.outputs[1]);
    if (node.type == "MaxUnpool" && pooled_indices.contains(node.inputs[1]))
      node.attributes.set("counts_in_output_shape", 1);
    if (node.type != "CastLike") continue;
    node.type = "Cast";
    node.attributes.set("to", type_code(base()[node.inputs[1]].tensor.dtype()));
    node.inputs.resize(1);
  }
}

void ProbedGraph::fold(const std::function<bool(const FileNode&)>& is_constant, const Probe& source) {
  std::vector<FileNode> kept;
  for (const FileNode& node : file.nodes) {
    if (!is_constant(node)) {
      kept.push_back(node);
      continue;
    }
    const bool is_learned =
        std::ranges::any_of(node.inputs, [&](const std::string& input) { return file.learned.contains(input); });
    for (const std::string& output : node.outputs) {
      if (output.empty()) continue;
      const Tensor value = source[output].tensor;
      file.constants[output] = value;
      if (is_learned && is_floating(value.dtype())) file.learned.insert(output);
    }
  }
  file.nodes = std::move(kept);
  file.sort_nodes();
}

void ProbedGraph::fold_constants() {
  Probe constants(file, {});
  const auto runs_on_constants = [&](const FileNode& node) {
    const auto is_constant = [&](const std::string& input) { return input.empty() || file.constants.contains(input); };
    if (!std::ranges::all_of(node.inputs, is_constant)) return false;
    constants.run(node);
    return true;
  };
  fold(runs_on_constants, constants);
}

void ProbedGraph::probe_free_batch() {
  constexpr int64_t batch = 2;
  probe_sizes(batch);
  probes_.emplace_back(file, shapes_at(batch * larger_batch_factor, base_size_)).run_all();
  const Probe& larger = probes_.back();
  if (!has_free_sizes_) {
    const auto is_fixed = [&](const std::string& value) {
      const Argument small = base()[value];
      return value.empty() ||
             (small.is_known && describe_tensor(small.tensor) == describe_tensor(larger[value].tensor));
    };
    fold([&](const FileNode& node) { return std::ranges::all_of(node.outputs, is_fixed); }, base());
    fold_constants();
  }
  find_mixing(larger);
}

void ProbedGraph::probe_fixed_batch() {
  probe_sizes(1);
  if (!has_free_sizes_) {
    fold([&](const FileNode& node) { return base()[node.outputs.back()].is_known; }, base());
    fold_constants();
    bool is_probe_stale = false;
    for (FileNode& node : file.nodes) is_probe_stale = replace_gather_of_all(node) || is_probe_stale;
    if (is_probe_stale) probe_sizes(1);
  }
  const std::vector<FileNode> original = file.nodes;
  std::vector<Shape> shapes = shapes_at(1, base_size_);
  for (Shape& shape : shapes) shape[0] = checked_multiply(shape[0], larger_batch_factor);
  Probe larger(file, shapes);
  try {
    for (FileNode& node : file.nodes) {
      free_batch_in(node, larger);
      larger.run(node);
    }
    find_mixing(larger);
  } catch (const Error& error) {
    mixing = fmt::format("the graph does not run at another batch size ({})", error.what());
  }
  if (mixing.empty()) {
    probes_.push_back(std::move(larger));
  } else {
    file.nodes = original;
  }
}

/// PyTorch writes a strided view as a Gather from the flat tensor. If that takes each element in turn, it is a Reshape.
bool ProbedGraph::replace_gather_of_all(FileNode& node) {
  if (node.type != "Gather" || !file.constants.contains(node.inputs[1])) return false;
  const Tensor& indices = file.constants[node.inputs[1]];
  if (indices.rank() == 0 || base().shape(node.inputs[0]) != Shape{indices.size()}) return false;
  Integers in_turn(indices.size());
  std::iota(in_turn.begin(), in_turn.end(), 0);
  if (indices.to_vector<int64_t>() != in_turn) return false;
  const Tensor target({indices.rank()}, indices.shape().sizes(), Device::host());
  node = {node.name, "Reshape", {node.inputs[0], file.add_constant(target)}, node.outputs};
  return true;
}

void ProbedGraph::free_batch_in(FileNode& node, const Probe& larger) {
  if (!node.has(0) || base()[node.inputs[0]].is_known) return;
  const Shape input = base().shape(node.inputs[0]);
  const Integers growing = differing_axes(input, larger.shape(node.inputs[0]));
  if (growing.size() != 1) return;
  const auto has_constant = [&](size_t operand) {
    return node.has(operand) && file.constants.contains(node.inputs[operand]);
  };
  const auto add_list = [&](const Integers& values) {
    return file.add_constant(Tensor({std::ssize(values)}, values, Device::host()));
  };

  constexpr size_t resize_sizes = 3;
  if (node.type == "Resize" && has_constant(resize_sizes) && !node.attributes.contains("axes")) {
    const Integers sizes = file.constants[node.inputs[resize_sizes]].to_vector<int64_t>();
    if (sizes.empty() || sizes[0] != input[0]) return;
    const Config& policy = std::as_const(node.attributes)["keep_aspect_ratio_policy"];
    if (policy.is_string() && policy.as_string() != "stretch") return;
    Integers axes(sizes.size() - 1);
    std::iota(axes.begin(), axes.end(), 1);
    node.attributes.set("axes", to_config(axes));
    node.inputs[resize_sizes] = add_list({sizes.begin() + 1, sizes.end()});
    return;
  }

  const bool has_fixed_target = node.type == "Reshape" && has_constant(1);
  if (!has_fixed_target && (has_free_sizes_ || (node.type != "Flatten" && node.type != "Squeeze"))) return;
  const Shape output = base().shape(node.outputs[0]);
  const int64_t before_samples = input.slice(0, static_cast<int>(growing[0])).size();
  int axis = 0;
  while (axis < output.rank() && output.slice(0, axis).size() != before_samples) ++axis;
  if (axis == output.rank()) fail("{} leaves no axis for the samples", node.place());
  Integers target = output.with(axis, -1).sizes();
  if (has_free_sizes_) {
    // The target's own -1 may stand for a free size, and then 0 takes over the input's.
    target = file.constants[node.inputs[1]].to_vector<int64_t>();
    const bool keeps_axis = axis == growing[0] && output[axis] == input[axis];
    if (target[axis] != -1) target[axis] = keeps_axis ? 0 : -1;
  }
  node = {node.name, "Reshape", {node.inputs[0], add_list(target)}, node.outputs};
}

void ProbedGraph::find_mixing(const Probe& larger) {
  const auto growing_axes = [&](const std::string& value) {
    return value.empty() || base()[value].is_known ? Integers()
                                                   : differing_axes(base().shape(value), larger.shape(value));
  };
  // MaxPool's indices count from the start of the batch.
  std::set<std::string> pooled_indices;
  for (const FileNode& node : file.nodes) {
    if (base()[node.outputs.back()].is_known) continue;
    bool mixes = base().worked_sizes(node) != larger.worked_sizes(node);
    bool has_samples = false;
    for (const std::string& input : node.inputs) {
      has_samples = has_samples || !growing_axes(input).empty();
      mixes = mixes || (pooled_indices.contains(input) && node.type != "MaxUnpool");
    }
    for (const std::string& output : node.outputs) {
      const size_t axes = growing_axes(output).size();
      mixes = mixes || axes > 1 || (axes == 0 && has_samples && !output.empty());
    }
    if (node.type == "MaxPool" && node.outputs.size() > 1) pooled_indices.insert(node.outputs[1]);
    if (node.type == "MaxUnpool") mixes = mixes || !pooled_indices.contains(node.inputs[1]);
    if (!mixes) continue;
    mixing = node.place() + " works along the batch";
    return;
  }
  std::vector<std::string> ends = file.outputs;
  for (const FileInput& input : file.inputs) ends.push_back(input.name);
  const int64_t batch = larger.shape(file.inputs[0].name)[0];
  for (const std::string& end : ends) {
    if (growing_axes(end) == Integers{0} && larger.shape(end)[0] == batch && !pooled_indices.contains(end)) continue;
    mixing = fmt::format("the first axis of '{}' is no batch of independent samples", end);
    return;
  }
}

TensorSpec ProbedGraph::spec(const std::string& value) const {
  TensorSpec found = base()[value].tensor.spec();
  for (const Probe& probe : probes_) {
    for (const int64_t axis : differing_axes(base().shape(value), probe.shape(value))) found.shape[axis] = unknown;
  }
  return found;
}

bool ProbedGraph::is_shape_arithmetic(const std::string& value) const {
  return base()[value].is_known && !file.constants.contains(value);
}

bool ProbedGraph::have_same_first_axis(const std::string& a, const std::string& b) const {
  return std::ranges::all_of(probes_, [&](const Probe& probe) {
    return probe.shape(a).rank() > 0 && probe.shape(b).rank() > 0 && probe.shape(a)[0] == probe.shape(b)[0];
  });
}

}  // namespace tarn::onnx
