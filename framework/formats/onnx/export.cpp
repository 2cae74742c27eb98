// A model is recorded at several sizes, which shows how each shape depends on the batch and on any other free size. So
// whatever is made of tarn's ops can be exported, a user's layers too. A size of 128 at a batch of two and 192 at
// three, for example, is 64 * batch. With free sizes the graph is written from each trial, and stands only if all
// agree.

#include <tarn/model.hpp>
#include <tarn/ops.hpp>

#include <set>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/formats/onnx/ops.hpp"
#include "framework/formats/onnx/recurrence.hpp"
#include "framework/formats/onnx/trials.hpp"
#include "framework/models/classes.hpp"
#include "framework/models/data_facts.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/finite_weights.hpp"

namespace tarn {
namespace {

using capture::Recording;
using ir::Ref;

class Exporter {
 public:
  /// Settings such as padding are those of the trial `source`. Each op must add what it added to `first`, if given.
  Exporter(const std::vector<Recording>& trials, size_t source, const Exporter* first)
      : trials_(trials), source_(trials[source]), first_(first) {}

  void add_all(const Model& model) {
    const ir::Program& program = source_.program;
    std::set<std::string> names;
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      const onnx::FreeShape shape = shape_of([&](const ir::Program& trial) { return trial.inputs[i]; });
      const std::string name = model.inputs()[i].layer().name();
      names.insert(name);
      known_.emplace(i, Known{graph_.add_input(name, program.values[i].spec.dtype, shape), shape});
    }
    for (size_t i = 0; i < program.nodes.size(); ++i) {
      in_context(fmt::format("op '{}'", program.nodes[i].kernel->name()), [&] { add(i); });
    }
    std::vector<std::string> outputs = model.model_impl().output_names();
    for (size_t i = 0; i < program.outputs.size(); ++i) {
      while (!names.insert(outputs[i]).second) outputs[i] += "_output";
      const RefOf output = [&](const ir::Program& trial) { return trial.outputs[i]; };
      graph_.add_output(outputs[i], value_of(output), shape_of(output));
    }
    check_against_first();
  }

  const onnx::Graph& graph() const { return graph_; }

 private:
  /// Finds the same operand in any trial.
  using RefOf = std::function<Ref(const ir::Program&)>;

  struct Known {
    onnx::Value value;
    onnx::FreeShape shape;
  };

  onnx::FreeShape shape_of(const RefOf& ref) const {
    std::vector<Shape> shapes;
    for (const Recording& trial : trials_) shapes.push_back(ref(trial.program).shape);
    return onnx::FreeShape(shapes);
  }

  /// A number that counts elements, as a mean's divisor does.
  onnx::Value count(const Tensors& values) {
    onnx::FreeSize size;
    for (const Tensor& value : values) {
      const Tensor rounded = value.to(DType::int64);
      if (value.size() != 1 || !ops::min(ops::equal(rounded, value)).item<bool>()) {
        fail("the model uses a constant that depends on a free size; {}", onnx::fixed_sizes_advice);
      }
      size.trials.push_back(rounded.item<int64_t>());
    }
    return graph_.cast(graph_.reshape(graph_.size(size), values[0].shape()), values[0].dtype());
  }

  /// A constant may grow with a free size, as a tensor of zeros does, if it only repeats itself.
  onnx::Value constant(const RefOf& ref) {
    const onnx::FreeShape shape = shape_of(ref);
    std::vector<Slice> first;
    for (const onnx::FreeSize& size : shape.sizes) first.push_back(size.is_fixed() ? Slice{} : Slice{0, 1});
    Tensors values;
    for (const Recording& trial : trials_) values.push_back(trial.constant_of(ref(trial.program)));
    const Tensor unit = ops::slice(values[0], first);
    const auto repeats_unit = [&](const Tensor& value) {
      return value.size() == 0 ||
             ops::min(ops::logical_or(ops::equal(unit, value), ops::not_equal(value, value))).item<bool>();
    };
    const bool is_fixed = std::ranges::all_of(shape.sizes, &onnx::FreeSize::is_fixed);
    // The first exporter has compared the weights.
    if (first_ != nullptr && is_fixed && unit.size() > 1) return graph_.constant(unit);
    if (!repeats_unit(values[1])) fail("the model uses a constant that depends on the batch size");
    if (!std::ranges::all_of(values, repeats_unit)) return count(values);
    return is_fixed ? graph_.constant(unit) : graph_.expand(graph_.constant(unit), shape);
  }

  onnx::Value value_of(const RefOf& ref) {
    const size_t value = ref(source_.program).value;
    if (source_.program.values[value].origin == ir::Origin::constant) return constant(ref);
    const Known& known = known_.at(value);
    const onnx::FreeShape shape = shape_of(ref);
    return known.shape == shape ? known.value : graph_.reshape(known.value, shape);
  }

  /// Convolutions, recurrences and resampling write their weights themselves, in another order.
  static bool writes_own(const ir::Kind& kind, size_t operand, bool is_constant) {
    if (kind.is<ir::Conv, ir::ConvInputGradient>()) return operand == ir::Conv::kernel && is_constant;
    if (kind.is<ir::Resample>()) return operand != ir::Resample::x;
    return kind.is<ir::Recurrence>() && onnx::is_weight_operand(operand);
  }

  void add(size_t number) {
    const ir::Node& node = source_.program.nodes[number];
    onnx::Call call{graph_, node.kind};
    call.first_shape = node.inputs[0].shape;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const RefOf input = [&](const ir::Program& trial) { return trial.nodes[number].inputs[i]; };
      call.constants.push_back(source_.constant_of(node.inputs[i]));
      call.inputs.push_back(writes_own(node.kind, i, call.constants[i].defined()) ? onnx::Value() : value_of(input));
      call.input_shapes.push_back(shape_of(input));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      call.outputs.push_back(source_.program.values[node.outputs[i].value].spec);
      call.output_shapes.push_back(shape_of([&](const ir::Program& trial) { return trial.nodes[number].outputs[i]; }));
    }
    const onnx::Values results = onnx::translate(call);
    for (size_t i = 0; i < results.size(); ++i) {
      known_.emplace(node.outputs[i].value, Known{results[i], call.output_shapes[i]});
      graph_.note_sizes(results[i], call.output_shapes[i]);
    }
    check_against_first();
  }

  void check_against_first() {
    const std::string_view added = graph_.bytes().substr(checked_bytes_);
    if (first_ != nullptr && !first_->graph_.bytes().substr(checked_bytes_).starts_with(added)) {
      fail("its form in ONNX would depend on a free size; {}", onnx::fixed_sizes_advice);
    }
    checked_bytes_ += added.size();
  }

  const std::vector<Recording>& trials_;
  const Recording& source_;
  const Exporter* first_;
  onnx::Graph graph_;
  std::map<size_t, Known> known_;
  size_t checked_bytes_ = 0;
};

}  // namespace

void Model::export_onnx(const std::string& path) const {
  check_finite_before_saving(*this, path);
  const std::string bytes = in_context(path + ": cannot export", [&] {
    for (const Layer& layer : layers_within(*this)) {
      if (layer.impl().state().recurrent_states.empty()) continue;
      fail("{} is stateful, and an ONNX model keeps nothing between runs; pass its states in and out with return_state",
           place_of(layer));
    }
    const std::vector<Recording> trials = onnx::record_trials(*this);
    Exporter first(trials, 0, nullptr);
    first.add_all(*this);
    for (size_t trial = 2; trial < trials.size(); ++trial) Exporter(trials, trial, &first).add_all(*this);
    DataFacts facts = data_facts();
    facts.gives_numbers = class_count(*this) > 0 && task_of(*this) == Task::numbers;
    return first.graph().model_bytes(name(), {{data_facts_key, to_config(facts).dump()}});
  });
  write_file(path, [&](const ByteSink& write) { write(bytes); });
}

}  // namespace tarn
