// The loops over batches: fit, evaluate and predict.

#include <tarn/ops.hpp>
#include <tarn/tape.hpp>

#include "autograd/ops/common.hpp"
#include "framework/model_impl.hpp"
#include "framework/training/progress.hpp"
#include "framework/training/step.hpp"

namespace tarn {
namespace {

/// Calls visit(batch, rows done) for each batch, and once for no rows at all.
template <class Visit>
void for_each_batch(const Samples& samples, int64_t batch_size, const Tensor& order, const Visit& visit) {
  check_batch_size(batch_size);
  int64_t done = 0;
  do {
    const int64_t first = done;
    done += std::min(batch_size, samples.count() - done);
    visit(samples.rows(first, done, order), done);
  } while (done < samples.count());
}

Logs test_all(const Model& model, const Samples& samples, int64_t batch_size) {
  Stepper stepper(model, false);
  for_each_batch(samples, batch_size, {}, [&](const Samples& batch, int64_t /*done*/) { stepper.run(batch); });
  return stepper.logs();
}

[[noreturn]] void report_lost_loss(const std::string& when, const Samples& samples) {
  std::string cause = "Try a lower learning rate, gradient clipping, or smaller input values";
  for (const auto& [name, arrays] :
       {std::pair("sample_weight", &samples.weights), {"y", &samples.y}, {"x", &samples.x}}) {
    for (const Tensor& array : *arrays) {
      if (const auto row = first_non_finite_row(array))
        cause = fmt::format("Row {} of {} holds NaN or an infinity", *row, name);
    }
  }
  fail("the loss is NaN or infinite{}, so training stopped before that update. {}", when, cause);
}

struct Split {
  Samples training;
  std::optional<Samples> validation{};
};

Split split_samples(const Model& model, const Arrays& x, const Arrays& y, const FitOptions& options) {
  Split split{checked_samples(model, x, y, options.sample_weight)};
  const ValidationData& given = options.validation_data;
  const double share = options.validation_split;
  if (!(share >= 0 && share < 1)) fail("validation_split must be from 0 up to 1, got {}", share);
  if (!given.x.empty() || !given.y.empty()) {
    if (share > 0) fail("validation_split and validation_data were both given; choose one");
    split.validation =
        at_place("validation_data", [&] { return checked_samples(model, given.x, given.y, given.sample_weight); });
  } else if (share > 0) {
    const int64_t count = split.training.count();
    const auto kept = static_cast<int64_t>(static_cast<double>(count) * (1 - share));
    if (kept == 0 || kept == count) fail("validation_split {} leaves one side of {} samples empty", share, count);
    split = {split.training.rows(0, kept), split.training.rows(kept, count)};
  }
  if (!options.class_weight.empty()) {
    if (!options.sample_weight.empty()) fail("class_weight and sample_weight were both given; choose one");
    if (y.size() > 1) fail("class_weight needs a model with one output, but this one has {}", y.size());
    split.training.weights = {weights_by_class(model, split.training.y[0], options.class_weight)};
  }
  return split;
}

}  // namespace

History Model::fit(const Arrays& x, const Arrays& y, const FitOptions& options) const {
  if (options.epochs < 0 || options.initial_epoch < 0) {
    fail("epochs and initial_epoch must not be negative, got {} and {}", options.epochs, options.initial_epoch);
  }
  const Split split = split_samples(*this, x, y, options);
  const Samples& samples = split.training;
  // A fault in the validation data must not wait for the end of an epoch.
  if (split.validation) at_place("validation_data", [&] { test_all(*this, split.validation->rows(0, 1), 1); });
  const int64_t shuffle_seed = random::next_seed();
  Stepper stepper(*this, true);
  History history;
  for (int64_t epoch = options.initial_epoch; epoch < options.epochs; ++epoch) {
    const Tensor key({3}, std::vector<int64_t>{shuffle_seed, epoch, 0}, "cpu");
    const Tensor order = options.shuffle ? random::permutation(samples.count(), key, samples.x[0].device()) : Tensor();
    EpochProgress progress(options.verbose, epoch, options.epochs, samples.count());
    stepper.reset();
    for_each_batch(samples, options.batch_size, order, [&](const Samples& batch, int64_t done) {
      stepper.run(batch);
      // Asking a GPU would stall it, and its steps change nothing once the loss is lost.
      const bool asks = device().backend().uses_host_memory() || done == samples.count();
      if (asks && stepper.has_lost_loss())
        report_lost_loss(fmt::format(" at epoch {}, step {}", epoch + 1, stepper.steps() + 1), samples);
      progress.advance(done, [&] { return stepper.logs(); });
    });
    Logs logs = stepper.logs();
    if (split.validation) {
      for (const auto& [name, value] : test_all(*this, *split.validation, options.batch_size))
        logs.entry("val_" + name) = value;
    }
    progress.finish(logs);
    for (const auto& [name, value] : logs) history.entry(name).push_back(value);
  }
  return history;
}

Logs Model::train_on_batch(const Arrays& x, const Arrays& y, const Arrays& sample_weight) const {
  const Samples batch = checked_samples(*this, x, y, sample_weight);
  Stepper stepper(*this, true);
  stepper.run(batch);
  if (stepper.has_lost_loss()) report_lost_loss("", batch);
  return stepper.logs();
}

Logs Model::evaluate(const Arrays& x, const Arrays& y, const EvaluateOptions& options) const {
  return test_all(*this, checked_samples(*this, x, y, options.sample_weight), options.batch_size);
}

Tensors Model::predict(const Tensors& x, const PredictOptions& options) const {
  const NoGradient no_gradient;
  const auto step = [&](const Tensors& inputs) { return call(inputs); };
  // A user's layer may have been changed from outside, so its recording serves this call alone.
  const bool is_own = has_user_layer(*this);
  const bool is_eager = compile_options() && compile_options()->run_eagerly;
  capture::PlanCache own_plans;
  std::vector<Tensors> parts;
  for_each_batch({fitted_inputs(*this, x)}, options.batch_size, {}, [&](const Samples& batch, int64_t /*done*/) {
    const Tensors inputs = batch.on(device()).x;
    const Tensors outputs = is_eager ? step(inputs) : (is_own ? own_plans : model_impl().predictions).run(step, inputs);
    parts.resize(outputs.size());
    // A fresh identity lets go of the logits that an activation remembers.
    for (size_t i = 0; i < outputs.size(); ++i) parts[i].push_back(fresh_identity(outputs[i]).to(x[0].device()));
  });
  Tensors outputs;
  for (const Tensors& part : parts) outputs.push_back(ops::concatenate(part));
  return outputs;
}

Tensor Model::predict(const Tensor& x, const PredictOptions& options) const {
  const Tensors outputs = predict(Tensors{x}, options);
  if (outputs.size() != 1)
    fail("model '{}' has {} outputs; pass predict() a vector to get them all", name(), outputs.size());
  return outputs[0];
}

}  // namespace tarn
