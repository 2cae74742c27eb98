// OnnxOperator: a node of an imported graph for which Keras has no layer.
//
// "nodes" ends with that node, and before it lists the shape arithmetic that feeds it, which is worked out on the host
// at each call. A node has an "op", "attributes", a number of "outputs", and "inputs", each of which is one of:
//
//   null                                          absent
//   {"input": i}                                  an input of the layer
//   {"weight": i}                                 an entry of "weights"
//   {"node": i, "output": j}                      a result of an earlier node
//   {"dtype": ..., "shape": ..., "values": ...}   a constant
//
// The operators need every size, so for inputs with free sizes the layer gives the "output_specs" that the importer
// found for its "input_shapes".

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "layers/base/builtin.hpp"
#include "layers/onnx/node_call.hpp"

namespace tarn {
namespace {

struct OnnxOperatorOptions {
  int64_t operator_set = 0;
  std::vector<Config> nodes;
  std::vector<Config> weights;  ///< Each has a "shape", and says whether it is "trainable".
  std::vector<Shape> input_shapes;
  std::vector<Config> output_specs;
  bool needs_whole_batch = false;
  std::string name;
};

class OnnxOperatorImpl final : public Builtin<OnnxOperatorOptions> {
  CallStyle call_style() const override { return CallStyle::list; }
  bool mixes_samples(bool /*training*/) const override { return options_.needs_whole_batch; }

  void describe(Fields& fields, Options& o) const override {
    fields.required("operator_set", o.operator_set);
    fields.required("nodes", o.nodes);
    fields("weights", o.weights);
    fields.required("input_shapes", o.input_shapes);
    fields.required("output_specs", o.output_specs);
    fields.rare("needs_whole_batch", o.needs_whole_batch, false);
    fields.mark_as_extended();
  }

  void validate() override {
    if (options_.nodes.empty()) fail("nodes is empty");
    state().needs_whole_batch = options_.needs_whole_batch;
    for (const Config& node : options_.nodes) {
      constants_.emplace_back();
      for (const Config& input : node["inputs"].items()) {
        constants_.back().push_back(input.contains("values") ? onnx::described_tensor(input) : Tensor());
      }
    }
  }

  void build(const Specs& /*inputs*/) override {
    for (const Config& entry : options_.weights) {
      Shape shape;
      from_config(entry["shape"], shape);
      weights_.push_back(
          add_weight({fmt::format("weight_{}", weights_.size()), shape, "zeros", entry["trainable"].as_bool()}));
    }
  }

  Tensors run_node(size_t number, const Tensors& inputs, const std::vector<Tensors>& earlier, bool is_last) const {
    constexpr int64_t most_outputs = 1 << 16;
    const Config& node = options_.nodes[number];
    const auto pick = [](const auto& list, const Config& index) {
      return list[checked_index(index.as_integer(), std::ssize(list))];
    };
    std::vector<onnx::Argument> arguments;
    for (const Config& input : node["inputs"].items()) {
      const Tensor& constant = constants_[number][arguments.size()];
      if (input.contains("input")) {
        const Tensor given = pick(inputs, input["input"]);
        arguments.push_back({is_last ? given : TensorData::placeholder(given.spec(), Device::host()), false});
      } else if (input.contains("weight")) {
        arguments.push_back({pick(weights_, input["weight"]), false});
      } else {
        arguments.push_back(
            {input.contains("node") ? pick(pick(earlier, input["node"]), input["output"]) : constant, true});
      }
    }
    const int64_t outputs = 1 + checked_index(node["outputs"].as_integer() - 1, most_outputs);
    onnx::NodeCall call(node["attributes"], options_.operator_set, arguments, outputs);
    if (is_last) {
      call.device = inputs[0].device();
      call.float_type = dtype();
    }
    return onnx::run_operator(node["op"].as_string(), call);
  }

  Tensors placeholders() const {
    Tensors outputs;
    for (const Config& described : options_.output_specs) {
      TensorSpec spec;
      from_config(described["shape"], spec.shape);
      from_config(described["dtype"], spec.dtype);
      outputs.push_back(TensorData::placeholder({spec.shape, is_floating(spec.dtype) ? dtype() : spec.dtype}));
    }
    return outputs;
  }

  void check_input_shapes(const Tensors& inputs) const {
    const std::vector<Shape>& expected = options_.input_shapes;
    if (inputs.size() != expected.size()) fail("expected {} inputs, got {}", expected.size(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (compatible(inputs[i].shape(), expected[i])) continue;
      fail("an input has shape {}, but the ONNX graph was opened for {}{}", inputs[i].shape(), expected[i],
           options_.needs_whole_batch ? ", and works along its first axis" : "");
    }
  }

  Tensors call(const Tensors& inputs, const CallOptions& call) const override {
    check_input_shapes(inputs);
    if (options_.needs_whole_batch && call.shard.is_distributed()) {
      fail("the ONNX graph works along its first axis, so it cannot be split among ranks");
    }
    if (std::ranges::any_of(inputs, [](const Tensor& x) { return !x.shape().is_known(); })) return placeholders();
    std::vector<Tensors> earlier;
    while (earlier.size() + 1 < options_.nodes.size()) {
      const Interpreter::Suspended suspended;
      earlier.push_back(run_node(earlier.size(), inputs, earlier, false));
    }
    Tensors outputs = run_node(earlier.size(), inputs, earlier, true);
    for (Tensor& output : outputs) output = output.to(inputs[0].device());
    return outputs;
  }

  std::vector<Tensors> constants_;  ///< For each input of each node; none where it is no constant.
  Variables weights_;
};

}  // namespace

void add_onnx_operator_layer(LayerTable& table) { add_builtin<OnnxOperatorImpl>(table, "OnnxOperator"); }

}  // namespace tarn
