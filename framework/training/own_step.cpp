// Running a CustomModel's own `train_step` or `test_step` as a step of a Stepper.
//
// tarn cannot know what such a step does, so it watches: a Journal notes each variable that the step assigns, whether
// through an optimizer or not, and the guard then checks the new values of all of them.

#include <tarn/ops.hpp>
#include <tarn/tape.hpp>

#include <algorithm>

#include "autograd/capture/recording.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/models/weight_audit.hpp"
#include "framework/training/checkpoints/model_state.hpp"
#include "framework/training/step.hpp"

namespace tarn {

/// What is behind a StepContext.
struct OwnStep {
  OwnStep(const Stepper& runner, const Model& owner, bool training, const Samples& given)
      : stepper(runner), model(owner), samples(given), batch{given.x, given.y, given.weights} {
    for (Tensors* arrays : {&batch.x, &batch.y, &batch.sample_weight}) {
      for (Tensor& array : *arrays) {
        if (is_floating(array.dtype())) array = array.to(model.dtype());
      }
    }
    options.training = training;
    options.losses = &activity_penalties;
  }

  void run() {
    const auto call = [&](const Tensors& /*inputs*/) {
      custom_model_of(model)->run_step(*this, options.training);
      return Tensors();
    };
    // As a user's code, the step is traced again in each epoch, and a change to a member is seen.
    capture::call_users_code(call, {}, false);
  }

  const Stepper& stepper;
  const Model& model;
  Samples samples;  ///< With the targets of `compiled_loss`, once that has been called.
  Examples batch;
  CallOptions options;
  Tensors activity_penalties;
  std::optional<Stepper::Forward> compiled;
  NamedValues<Tensor> logged;  ///< float64 scalars.
};

namespace {

/// While it lives, it notes the value that each variable had before its first assignment.
class Journal final : public Interpreter {
 public:
  void assign(const Variable& variable, const Tensor& value) override {
    if (noted_.insert(&VariableData::of(variable)).second) {
      earlier_.push_back(variable);
      assigned_.push_back(variable);
    }
    variable.assign(value);
  }

  const Variables& assigned() const { return assigned_; }

  void roll_back() {
    leave();
    for (size_t i = 0; i < assigned_.size(); ++i) assigned_[i].assign(earlier_[i]);
  }

 private:
  std::unordered_set<const VariableData*> noted_;
  Variables assigned_;
  Tensors earlier_;
};

/// Runs the step, and leaves every variable as it was if the step throws.
void run_journaled(OwnStep& step, Journal& journal) {
  try {
    step.run();
  } catch (...) {
    journal.roll_back();
    throw;
  }
  journal.leave();
}

/// The losses come first, since one that is not finite explains the rest.
std::vector<StepGuard::Check> checks_of(const OwnStep& step, const Variables& assigned) {
  std::vector<StepGuard::Check> checks;
  if (step.compiled) checks.push_back({step.compiled->losses[0], "the loss is NaN or infinite"});
  for (const auto& [name, value] : step.logged) {
    if (name.ends_with("loss")) checks.push_back({value, fmt::format("the log '{}' is NaN or infinite", name)});
  }
  for (const Variable& variable : assigned) {
    if (!is_floating(variable.dtype())) continue;
    checks.push_back({variable, fmt::format("'{}' would become NaN or infinite", variable.name())});
  }
  return checks;
}

/// The names of those among `assigned` that a checkpoint of the model lacks.
std::vector<std::string> missing_from_checkpoints(const Model& model, const Variables& assigned) {
  std::unordered_set<const VariableData*> kept;
  for (const Variable& variable : training_variables(model)) kept.insert(&VariableData::of(variable));
  std::vector<std::string> names;
  for (const Variable& variable : assigned) {
    if (!kept.contains(&VariableData::of(variable))) names.push_back(variable.name());
  }
  return names;
}

}  // namespace

OwnStep& StepContext::step() const {
  if (step_ == nullptr) fail("the step has no batch");
  return *step_;
}

const Examples& StepContext::batch() const { return step().batch; }
const Model& StepContext::model() const { return step().model; }
const CallOptions& StepContext::options() const { return step().options; }
const Optimizer& StepContext::optimizer() const { return model().compile_options()->optimizer; }

Tensors StepContext::regularization_losses() const {
  Tensors penalties = model().regularization_losses();
  penalties.insert(penalties.end(), step().activity_penalties.begin(), step().activity_penalties.end());
  return penalties;
}

Tensor StepContext::compiled_loss(const Arrays& targets, const Arrays& outputs) {
  OwnStep& own = step();
  if (!has_compiled_loss(own.model)) fail("compiled_loss: compile() was given no loss");
  if (own.compiled) fail("compiled_loss is called twice; it logs the loss and the metrics, so a step may call it once");
  const size_t count = own.model.output_specs().size();
  if (targets.size() != count || outputs.size() != count) {
    fail("compiled_loss: the model has {} outputs, but {} targets and {} outputs were given", count, targets.size(),
         outputs.size());
  }
  Tensors& weights = own.samples.weights;
  if (weights.size() == 1) weights.assign(count, Tensor(weights[0]));
  if (!weights.empty() && weights.size() != count) {
    fail("compiled_loss: the model has {} outputs, but the data has {} arrays of sample weights", count,
         weights.size());
  }
  own.samples.y = targets;
  const BatchShard whole(nullptr, own.samples.count());
  own.compiled = own.stepper.with_losses(own.samples, outputs, regularization_losses(), whole);
  return own.compiled->losses[0];
}

void StepContext::log(const std::string& name, const Tensor& value) {
  OwnStep& own = step();
  if (name.empty() || name.starts_with("val_")) {
    fail("log: the name '{}' is empty or starts with 'val_', which fit puts before the logs of validation", name);
  }
  if (own.logged.contains(name)) fail("log: '{}' is logged twice in one step", name);
  if (!value.defined() || value.size() == 0) fail("log: '{}' is given no value", name);
  const NoGradient no_gradient;
  own.logged.entry(name) = ops::mean(value.to(DType::float64)).to(own.model.device());
}

void Stepper::run_own_step(const Samples& batch, const BatchShard& shard) const {
  OwnStep step(*this, model_, is_training_, batch);
  Journal journal;
  run_journaled(step, journal);

  Tensor sums;
  try {
    for (const std::string& name : step.compiled ? log_names() : std::vector<std::string>()) {
      if (step.logged.contains(name)) fail("the step logs '{}', which compiled_loss logs too", name);
    }
    sums = step.compiled ? sums_of(step.samples, *step.compiled, shard) : counts_of(shard);
  } catch (const Error&) {
    journal.roll_back();
    throw;
  }
  if (is_training_ && !state_->guard.admits_all(checks_of(step, journal.assigned()))) {
    journal.roll_back();
    return;
  }
  add_to_totals(sums);
  for (const auto& [name, value] : step.logged) mode_->logged.add(name, value, batch.count());
}

std::vector<std::string> Stepper::rehearse(const Samples& batch) const {
  const NoGradient no_gradient;
  OwnStep step(*this, model_, is_training_, batch.on(model_.device()));
  Journal journal;
  WeightAudit audit;
  run_journaled(step, journal);
  audit.leave();
  journal.roll_back();

  std::vector<std::string> warnings = audit.findings(model_);
  const std::vector<std::string> missing = missing_from_checkpoints(model_, journal.assigned());
  if (!missing.empty()) {
    warnings.push_back(
        fmt::format("train_step changes {} variables that no checkpoint keeps, such as '{}', so a resumed run would "
                    "differ; register them with add_optimizer, add_seed_generator, add_weight or add_layer",
                    missing.size(), missing[0]));
  }
  // A counter or a coin in the step's C++ code shows as a second run that changes other variables.
  OwnStep again(*this, model_, is_training_, batch.on(model_.device()));
  Journal second_journal;
  run_journaled(again, second_journal);
  second_journal.roll_back();
  const bool varies = second_journal.assigned() != journal.assigned();
  if (varies && !model_.compile_options()->run_eagerly) {
    warnings.emplace_back(
        "train_step changes other variables from one call to the next, but a captured step repeats one of them; "
        "compile with run_eagerly");
  }
  if (!varies && journal.assigned().empty())
    warnings.emplace_back("train_step changes no variable, so nothing is trained");
  const CompileOptions& options = *model_.compile_options();
  const bool has_metrics = !options.metrics.empty() || !options.weighted_metrics.empty();
  if (!step.compiled && (has_metrics || has_compiled_loss(model_))) {
    warnings.emplace_back("train_step does not call compiled_loss, so training ignores the compiled loss and metrics");
  }
  return warnings;
}

}  // namespace tarn
