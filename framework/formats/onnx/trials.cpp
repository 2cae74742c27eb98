#include "framework/formats/onnx/trials.hpp"

#include <tarn/ir/rewriter.hpp>

#include "autograd/capture/passes.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"
#include "framework/formats/onnx/recurrence.hpp"
#include "framework/formats/onnx/resampling.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/base/call_scope.hpp"

namespace tarn::onnx {
namespace {

using capture::Recording;

/// A free size is an odd multiple of each of these in turn. A model with skip connections runs only at the first few,
/// and the others show how sizes are rounded.
constexpr std::array size_units{128, 64, 32, 32, 16, 8, 4, 2, 1, 1};
constexpr size_t fewest_trials_of_sizes = 2;

bool have_same_ops(const Recording& a, const Recording& b) {
  return std::ranges::equal(a.program.nodes, b.program.nodes, [](const ir::Node& one, const ir::Node& other) {
    return one.kernel->name() == other.kernel->name() && one.inputs.size() == other.inputs.size();
  });
}

class Recorder {
 public:
  explicit Recorder(const Model& model) : model_(model), declared_(known_inputs(model)), weights_(model.get_weights()) {
    for (Tensor& weight : weights_) {
      weight = weight.to(Device::host()).to(is_floating(weight.dtype()) ? DType::float32 : weight.dtype());
    }
  }

  bool has_free_sizes() const {
    return std::ranges::any_of(declared_, [](const TensorSpec& spec) { return !spec.shape.from(1).is_known(); });
  }

  Recording record(int64_t batch, int trial, bool are_inputs_tied) const {
    Tensors inputs;
    int64_t free_axes = 0;
    for (const TensorSpec& spec : declared_) {
      if (are_inputs_tied) free_axes = 0;
      Shape shape = spec.shape.with(0, batch);
      const bool is_volume = std::ranges::count(shape, unknown) > 2;
      for (int axis = 1; axis < shape.rank(); ++axis) {
        if (shape[axis] == unknown) shape[axis] = free_size(trial, free_axes++, is_volume);
      }
      inputs.push_back(
          TensorData::placeholder({shape, is_floating(spec.dtype) ? DType::float32 : spec.dtype}, Device::host()));
    }
    const auto step = [&](const Tensors& x) {
      CallScope scope;
      scope.dtype = DType::float32;
      const Substitution constants(model_.weights(), weights_, Device::host(), DType::float32);
      return model_.call(x);
    };
    Recording recording = capture::trace(step, inputs);
    ir::remove_dead_nodes(recording.program);
    capture::fold_batch_norm(recording);
    expand_all_but_recurrences(recording, [&](const ir::Node& node) {
      using enum ir::Resample::Operand;
      const auto* kind = node.kind.as<ir::Resample>();
      return kind != nullptr && has_resize_form(*kind, recording.constant_of(node.inputs[sources]),
                                                recording.constant_of(node.inputs[weights]), node.inputs[x].shape[1]);
    });
    return recording;
  }

  /// Of the trials at which the model runs. Inputs are tied if they must have the same sizes, as a mask and its image.
  std::vector<Recording> record_sizes(bool are_inputs_tied, std::string& first_fault) const {
    std::vector<Recording> trials;
    for (int trial = 0; trial < std::ssize(size_units); ++trial) {
      try {
        trials.push_back(record(2, trial, are_inputs_tied));
      } catch (const Error& error) {
        if (first_fault.empty()) first_fault = error.what();
        continue;
      }
      if (!have_same_ops(trials.front(), trials.back())) {
        fail("the model runs other ops for other sizes; {}", fixed_sizes_advice);
      }
      if (trials.size() == 1) trials.push_back(record(3, trial, are_inputs_tied));
    }
    return trials;
  }

 private:
  /// A few hundred, which is more than any window, or a quarter of that for volumes. No two axes have the same size.
  static int64_t free_size(int trial, int64_t axis, bool is_volume) {
    constexpr int64_t smallest = 330;
    constexpr int64_t per_trial = 23;
    const int64_t shrinking = is_volume ? 4 : 1;
    const int64_t unit = std::max<int64_t>(size_units[trial] / shrinking, 1);
    const int64_t odd = ((smallest + per_trial * trial) / shrinking / unit) | 1;
    return unit * (odd + 2 * axis);
  }

  const Model& model_;
  Specs declared_;
  Tensors weights_;
};

}  // namespace

std::vector<Recording> record_trials(const Model& model) {
  const Recorder recorder(model);
  std::vector<Recording> trials;
  if (recorder.has_free_sizes()) {
    std::string fault;
    trials = recorder.record_sizes(false, fault);
    if (trials.size() <= fewest_trials_of_sizes && model.inputs().size() > 1)
      trials = recorder.record_sizes(true, fault);
    if (trials.size() <= fewest_trials_of_sizes) {
      fail("the model has free sizes, but does not run at those that were tried; {}. {}", fixed_sizes_advice, fault);
    }
  } else {
    trials.push_back(recorder.record(2, 0, false));
    trials.push_back(recorder.record(3, 0, false));
  }
  if (!have_same_ops(trials[0], trials[1])) fail("the model runs other ops for other batch sizes");
  return trials;
}

}  // namespace tarn::onnx
