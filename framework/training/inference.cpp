// evaluate and predict.

#include <tarn/tape.hpp>

#include <cmath>

#include "autograd/ops/common.hpp"
#include "backends/support/fork.hpp"
#include "framework/data/class_labels.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/training/batches.hpp"
#include "framework/training/model_labels.hpp"
#include "framework/training/step.hpp"
#include "layers/base/layer_state.hpp"

namespace tarn {
namespace {

/// `batch` is from a pass over `data` in its own order.
void check_batch_has_no_nan(const Batches::Batch& batch, const Dataset& data) {
  if (batch.shard.sample_count() == 0) return;
  const int64_t first = batch.end - batch.shard.batch_size() + batch.shard.first_sample();
  const Samples& samples = batch.samples;
  const auto source_of = [&](int64_t row) { return data.impl().source_of(first + row); };
  if (const std::optional<std::string> found =
          find_non_finite({samples.x, samples.y, samples.weights}, false, source_of)) {
    fail("{}", *found);
  }
}

bool has_declared_shapes(const Model& model, const Tensors& x) {
  const auto fits = [](const Tensor& given, const TensorSpec& declared) {
    return compatible(given.shape(), declared.shape);
  };
  return std::ranges::equal(x, model.input_specs(), fits);
}

}  // namespace

Logs test_all(const Model& model, const Dataset& data, int64_t batch_size, Communicator* ranks) {
  const std::lock_guard lock(model.model_impl().evaluation_mutex);
  // tarn cannot split a step that it does not know, so each rank runs a model's own test step on whole batches.
  if (has_own_step(model, false)) ranks = nullptr;
  Stepper stepper(model, false, ranks);
  Batches batches(model, false, data, batch_size, ranks);
  // A ReLU or a comparison can turn NaN into a plausible number, so a finite loss proves nothing.
  const bool checks_batches = refuses_nan(model);
  while (const std::optional<Batches::Batch> batch = batches.next()) {
    if (checks_batches) check_batch_has_no_nan(*batch, data);
    stepper.run(batch->samples, batch->shard);
  }
  Logs logs = stepper.logs();
  if (logs.contains("loss") && !std::isfinite(logs["loss"])) {
    if (const std::optional<std::string> found = find_non_finite(data, true)) {
      fail("the loss is NaN or infinite, and {}", *found);
    }
  }
  return logs;
}

Logs Model::evaluate(const Dataset& data, const EvaluateOptions& options) const {
  if (!options.sample_weight.empty()) fail("sample_weight is for arrays; a Dataset gives its own");
  const std::vector<int64_t> label_values = label_values_for(*this, data, false);
  if (!label_values.empty() && label_values != data_facts().label_values)
    model_impl().add_warning(label_values_note(label_values));
  const Dataset labelled = with_labels_as_classes(data, label_values);
  check_dataset(*this, false, labelled);
  return test_all(*this, labelled, options.batch_size, nullptr);
}

Logs Model::evaluate(const Arrays& x, const Arrays& y, const EvaluateOptions& options) const {
  return evaluate(Dataset({x, y, options.sample_weight}), {options.batch_size});
}

Tensors Model::predict(const Tensors& x, const PredictOptions& options) const {
  check_batch_size(options.batch_size);
  const ForkBarrier fork_barrier;
  const NoGradient no_gradient;
  const bool needs_whole_batch = impl().state().needs_whole_batch;
  const bool is_one_batch = needs_whole_batch && has_declared_shapes(*this, x);
  const Samples samples{is_one_batch ? x : fitted_inputs(*this, x)};
  const int64_t declared_batch = needs_whole_batch ? input_specs()[0].shape[0] : options.batch_size;
  const int64_t batch_size = declared_batch == unknown ? samples.count() : declared_batch;
  const auto step = [&](const Tensors& inputs) { return call(inputs); };
  const bool is_eager = compile_options() && compile_options()->run_eagerly;
  capture::Round round;

  std::vector<Tensors> parts;  // For each output, its batches.
  int64_t done = 0;
  // Data without rows still takes one step, which gives the shapes of the outputs.
  do {
    const int64_t first = done;
    done += std::min(batch_size, samples.count() - first);
    const Tensors inputs = (is_one_batch ? samples : samples.rows(first, done)).on(device()).x;
    const Tensors outputs = is_eager ? step(inputs) : model_impl().predictions.run(step, inputs, &round);
    parts.resize(outputs.size());
    // A fresh identity lets go of the logits that an activation remembers.
    for (size_t i = 0; i < outputs.size(); ++i) parts[i].push_back(fresh_identity(outputs[i]).to(x[0].device()));
  } while (done < samples.count());
  Tensors outputs;
  for (const Tensors& part : parts) outputs.push_back(part.size() == 1 ? part[0] : ops::concatenate(part));
  return outputs;
}

Tensor Model::predict(const Tensor& x, const PredictOptions& options) const {
  const Tensors outputs = predict(Tensors{x}, options);
  if (outputs.size() != 1) {
    fail("model '{}' has {} outputs; pass predict() a vector to get them all", name(), outputs.size());
  }
  return outputs[0];
}

}  // namespace tarn
