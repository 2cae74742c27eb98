// A model is recorded at two batch sizes, which shows how each shape depends on the batch. So whatever is made of
// tarn's ops can be exported, a user's layers too. A size of 128 at a batch of two and 192 at three, for
// example, is 64 * batch.

#include <tarn/ir/rewriter.hpp>
#include <tarn/model.hpp>
#include <tarn/ops.hpp>

#include <set>

#include "autograd/capture/passes.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/formats/keras/format_version.hpp"
#include "framework/formats/onnx/ops.hpp"
#include "framework/formats/onnx/recurrence.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/finite_weights.hpp"
#include "layers/base/call_scope.hpp"

namespace tarn {
namespace {

using capture::Recording;
using ir::Ref;

Recording recorded(const Model& model, const Tensors& weights, int64_t batch) {
  Tensors inputs;
  for (const TensorSpec& spec : known_inputs(model)) {
    if (!spec.shape.from(1).is_known()) {
      fail("the input shape {} has free sizes besides the batch; fix them with --input-shape (in C++, LoadOptions)",
           spec.shape);
    }
    inputs.push_back(TensorData::placeholder(
        {spec.shape.with(0, batch), is_floating(spec.dtype) ? DType::float32 : spec.dtype}, Device::host()));
  }
  const auto step = [&](const Tensors& x) {
    CallScope scope;
    scope.dtype = DType::float32;
    Substitution constants(model.weights(), weights, Device::host(), DType::float32);
    return model.call(x);
  };
  Recording recording = capture::trace(step, inputs);
  ir::remove_dead_nodes(recording.program);
  capture::fold_batch_norm(recording);
  onnx::expand_all_but_recurrences(recording);
  return recording;
}

class Exporter {
 public:
  Exporter(const Recording& at_two, const Recording& at_three)
      : at_two_(at_two), at_three_(at_three), two_(at_two.program), three_(at_three.program) {
    const auto is_alike = [](const ir::Node& a, const ir::Node& b) {
      return a.kernel->name() == b.kernel->name() && a.inputs.size() == b.inputs.size();
    };
    if (!std::equal(two_.nodes.begin(), two_.nodes.end(), three_.nodes.begin(), three_.nodes.end(), is_alike)) {
      fail("the model runs other ops for other batch sizes");
    }
  }

  std::string bytes(const Model& model) {
    std::set<std::string> names;
    for (size_t i = 0; i < two_.inputs.size(); ++i) {
      const onnx::FreeShape shape(two_.inputs[i].shape, three_.inputs[i].shape);
      const std::string name = model.inputs()[i].layer().name();
      names.insert(name);
      known_.emplace(i, Known{graph_.add_input(name, two_.values[i].spec.dtype, shape), shape});
    }
    for (size_t i = 0; i < two_.nodes.size(); ++i) {
      at_place(fmt::format("op '{}'", two_.nodes[i].kernel->name()), [&] { add(two_.nodes[i], three_.nodes[i]); });
    }
    std::vector<std::string> outputs = model.model_impl().output_names();
    for (size_t i = 0; i < two_.outputs.size(); ++i) {
      while (!names.insert(outputs[i]).second) outputs[i] += "_output";
      graph_.add_output(outputs[i], value_of(two_.outputs[i], three_.outputs[i]),
                        {two_.outputs[i].shape, three_.outputs[i].shape});
    }
    return graph_.model_bytes(model.name(), {{data_facts_key, to_config(model.data_facts()).dump()}});
  }

 private:
  struct Known {
    onnx::Value value;
    onnx::FreeShape shape;
  };

  /// A constant may grow with the batch, as a tensor of zeros does, if it only repeats itself.
  onnx::Value constant(const Tensor& small, const Tensor& large) {
    const onnx::FreeShape shape(small.shape(), large.shape());
    std::vector<Slice> first(small.rank());
    for (int axis = 0; axis < small.rank(); ++axis) first[axis] = shape.per_sample[axis] != 0 ? Slice{0, 1} : Slice{};
    const Tensor unit = ops::slice(small, first);
    if (!ops::min(ops::logical_or(ops::equal(unit, large), ops::not_equal(large, large))).item<bool>()) {
      fail("the model uses a constant that depends on the batch size");
    }
    return small.shape() == large.shape() ? graph_.constant(small) : graph_.expand(graph_.constant(unit), shape);
  }

  onnx::Value value_of(const Ref& small, const Ref& large) {
    if (two_.values[small.value].origin == ir::Origin::constant) {
      return constant(at_two_.constant_of(small), at_three_.constant_of(large));
    }
    const Known& known = known_.at(small.value);
    const onnx::FreeShape shape(small.shape, large.shape);
    return known.shape == shape ? known.value : graph_.reshape(known.value, shape);
  }

  void add(const ir::Node& small, const ir::Node& large) {
    onnx::Call call{graph_, small.kind};
    call.first_shape = small.inputs[0].shape;
    for (size_t i = 0; i < small.inputs.size(); ++i) {
      call.constants.push_back(at_two_.constant_of(small.inputs[i]));
      // Convolutions and recurrences write their weights themselves, in another order.
      const bool is_kernel =
          small.kind.is<ir::Conv, ir::ConvInputGradient>() && i == ir::Conv::kernel && call.constants[i].defined();
      const bool is_recurrent_weight = small.kind.is<ir::Recurrence>() && onnx::is_weight_operand(i);
      call.inputs.push_back(is_kernel || is_recurrent_weight ? onnx::Value()
                                                             : value_of(small.inputs[i], large.inputs[i]));
      call.input_shapes.emplace_back(small.inputs[i].shape, large.inputs[i].shape);
    }
    for (size_t i = 0; i < small.outputs.size(); ++i) {
      call.outputs.push_back(two_.values[small.outputs[i].value].spec);
      call.output_shapes.emplace_back(small.outputs[i].shape, large.outputs[i].shape);
    }
    const onnx::Values results = onnx::translate(call);
    for (size_t i = 0; i < results.size(); ++i) {
      known_.emplace(small.outputs[i].value, Known{results[i], call.output_shapes[i]});
    }
  }

  const Recording& at_two_;
  const Recording& at_three_;
  const ir::Program& two_;
  const ir::Program& three_;
  onnx::Graph graph_;
  std::map<size_t, Known> known_;
};

}  // namespace

void Model::export_onnx(const std::string& path) const {
  check_finite_before_saving(*this, path);
  const std::string bytes = at_place(path + ": cannot export", [&] {
    for (const Layer& layer : layers_within(*this)) {
      if (layer.impl().state().recurrent_states.empty()) continue;
      fail("{} is stateful, and an ONNX model keeps nothing between runs; pass its states in and out with return_state",
           place_of(layer));
    }
    Tensors weights = get_weights();
    for (Tensor& weight : weights) {
      weight = weight.to(Device::host()).to(is_floating(weight.dtype()) ? DType::float32 : weight.dtype());
    }
    return Exporter(recorded(*this, weights, 2), recorded(*this, weights, 3)).bytes(*this);
  });
  write_file(path, [&](const ByteSink& write) { write(bytes); });
}

}  // namespace tarn
