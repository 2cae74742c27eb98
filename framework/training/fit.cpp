#include <tarn/ops.hpp>

#include <algorithm>
#include <array>
#include <chrono>

#include "backends/support/arithmetic.hpp"
#include "framework/data/class_labels.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/models/weight_audit.hpp"
#include "framework/reporting/progress.hpp"
#include "framework/training/batches.hpp"
#include "framework/training/checkpoints/checkpoint_folder.hpp"
#include "framework/training/checkpoints/fingerprint.hpp"
#include "framework/training/distributed.hpp"
#include "framework/training/fine_tuning.hpp"
#include "framework/training/model_labels.hpp"

namespace tarn {
namespace {

using Clock = std::chrono::steady_clock;

/// The options that order and weigh the samples, which a resumed run must share with its checkpoint.
Config sampling_of(const FitOptions& options) {
  Config weights = Config::object();
  for (const auto& [label, weight] : options.class_weight) weights.set(std::to_string(label), weight);
  Config sampling = Config::object({{"shuffle", options.shuffle}, {"class_weight", weights}});
  if (options.freeze_epochs) sampling.set("freeze_epochs", *options.freeze_epochs);
  return sampling;
}

std::vector<CallbackPtr> checkpointed_among(std::vector<CallbackPtr> callbacks) {
  std::erase_if(callbacks, [](const CallbackPtr& callback) { return !callback->is_checkpointed(); });
  return callbacks;
}

void print_warning(const std::string& message) { write_standard_error("Warning: " + message + "\n"); }

/// One call of `fit`: the epochs, with their callbacks, checkpoints and progress.
class Fit {
 public:
  Fit(const Model& model, const Dataset& data, const std::optional<Dataset>& validation, const FitOptions& options,
      Communicator* ranks, FineTuning* fine_tuning)
      : model_(model),
        options_(options),
        ranks_(ranks),
        fine_tuning_(fine_tuning),
        state_{{model, data, validation, options.epochs, options.initial_epoch},
               Stepper(model, true, ranks, options.sync_batch_norm),
               checkpointed_among(options.callbacks),
               sampling_of(options),
               random::next_seed()} {
    training_.is_chief = ranks == nullptr || ranks->rank() == 0;
    training_.on_warning = options.on_warning;
    if (!options.on_warning && options.verbose) training_.on_warning = print_warning;
  }

  History run() {
    begin();
    if (training_.epoch < options_.epochs) {
      resident_ = ResidentSamples::load(model_, training_.data, std::bind_front(&Fit::with_class_weights, this));
    }
    while (training_.epoch < options_.epochs && !training_.stop) run_epoch();
    const Optimizer& optimizer = model_.compile_options()->optimizer;
    if (options_.epochs > 0 && optimizer.is_supported()) optimizer.finalize_variable_values(model_.trainable_weights());
    for (const CallbackPtr& callback : options_.callbacks) callback->on_train_end(training_);
    return training_.history;
  }

 private:
  void begin() {
    audit_model();
    if (ranks_ != nullptr) distributed::check_ranks_agree(*ranks_, state_, options_);
    if (!options_.checkpoint_dir.empty() && training_.is_chief) open_checkpoint_folder();
    for (const CallbackPtr& callback : options_.callbacks) callback->on_train_begin(training_);
    const bool has_resumed = folder_ && options_.resume && folder_->restore(state_);
    if (has_resumed && options_.verbose) {
      write_standard_error(
          fmt::format("Resuming after {} epochs and {} samples\n", training_.epoch, state_.samples_done));
    }
    if (ranks_ == nullptr) return;
    distributed::broadcast_state(*ranks_, state_);
    if (options_.sync_batch_norm && ranks_->size() > 1) {
      distributed::warn_if_samples_mix(*ranks_, state_, options_.batch_size);
    }
  }

  /// Warns of what the step uses and the model does not keep.
  void audit_model() {
    std::vector<std::string> messages;
    if (has_own_step(model_, true)) {
      const Examples first = training_.data.get(0, std::min(options_.batch_size, training_.data.size()));
      messages = state_.stepper.rehearse(with_class_weights(samples_for_step(model_, true, first)));
    } else {
      messages = warn_of_unregistered_weights(model_);
    }
    for (const std::string& message : messages) training_.warn(message);
  }

  /// Callbacks reach only the compiled optimizer, which a model's own step need not use.
  void warn_if_rate_is_unused() {
    if (!has_own_step(model_, true)) return;
    const Optimizer& optimizer = model_.compile_options()->optimizer;
    if (optimizer.iterations() > 0 || constant_rate(optimizer) == state_.first_rate) return;
    training_.warn("a callback has changed the learning rate of the compiled optimizer, which train_step does not use");
  }

  Samples with_class_weights(Samples samples) const {
    if (!options_.class_weight.empty()) {
      samples.weights = {weights_by_class(model_, samples.y[0], options_.class_weight)};
    }
    return samples;
  }

  void open_checkpoint_folder() {
    folder_.emplace(options_.checkpoint_dir, training_);
    if (folder_->has_latest() && !options_.resume) {
      fail("{} exists; resume it, or remove it to start afresh", folder_->path());
    }
    state_.fingerprints.set("training", fingerprint_of(training_.data.in_epoch(0)));
    state_.fingerprints.set("validation", training_.validation ? fingerprint_of(*training_.validation) : "none");
  }

  void run_epoch() {
    if (state_.samples_done == 0) {
      state_.stepper.reset();
      for (const CallbackPtr& callback : options_.callbacks) callback->on_epoch_begin(training_);
    }
    EpochProgress progress(options_.verbose && training_.is_chief, training_.epoch, options_.epochs,
                           training_.data.size(), state_.samples_done);
    const bool trains_only_head = training_.epoch < options_.freeze_epochs.value_or(0);
    Logs logs = trains_only_head ? train_head(progress) : train_and_validate(progress);
    for (const CallbackPtr& callback : options_.callbacks) callback->on_epoch_end(training_, logs);
    progress.finish(logs);
    warn_if_rate_is_unused();
    for (const auto& [name, value] : logs) training_.history.entry(name).push_back(value);
    ++training_.epoch;
    state_.samples_done = 0;
    between_steps(After::epoch);
  }

  Logs train_head(EpochProgress& progress) {
    Logs logs = fine_tuning_->train_head(training_, options_);
    progress.measure_rate(training_.data.size());
    return logs;
  }

  Logs train_and_validate(EpochProgress& progress) {
    run_steps(progress);
    check_steps();
    progress.measure_rate(state_.samples_done);

    Logs logs = state_.stepper.logs();
    if (training_.validation) {
      for (const auto& [name, value] : test_all(model_, *training_.validation, options_.batch_size, ranks_)) {
        logs.entry("val_" + name) = value;
      }
    }
    return logs;
  }

  /// The rest of the epoch's batches, unless a callback asks to stop.
  void run_steps(EpochProgress& progress) {
    const Dataset data = training_.data.in_epoch(training_.epoch);
    std::vector<int64_t> order;
    if (options_.shuffle) order = shuffled_order(data.size(), state_.shuffle_seed, training_.epoch);
    std::optional<Batches> batches;
    if (!resident_) batches.emplace(model_, true, data, options_.batch_size, ranks_, order, state_.samples_done);
    const std::function<Logs()> logs_so_far = [&] { return state_.stepper.logs(); };
    while (state_.samples_done < data.size()) {
      const int64_t count = std::min(options_.batch_size, data.size() - state_.samples_done);
      if (resident_) {
        state_.stepper.run(*resident_, rows_of_batch(order, state_.samples_done, count, ranks_));
      } else {
        Batches::Batch batch = batches.value().next().value();
        state_.stepper.run(with_class_weights(std::move(batch.samples)), batch.shard);
      }
      state_.samples_done += count;
      // Asking a GPU would stall it, and its steps change nothing after a fault.
      if (model_.device().backend().uses_host_memory()) check_steps();
      progress.advance(state_.samples_done, logs_so_far);
      const int64_t batch_number = (state_.samples_done - 1) / options_.batch_size;
      for (const CallbackPtr& callback : options_.callbacks) {
        callback->on_batch_end(training_, batch_number, logs_so_far);
      }
      between_steps(After::batch);
      if (training_.stop) return;
    }
  }

  enum class After { batch, epoch };

  /// Has all ranks agree on whether to stop, and then saves and interrupts as needed.
  void between_steps(After after) {
    const double seconds_unsaved = std::chrono::duration<double>(Clock::now() - saved_at_).count();
    const bool is_due = after == After::epoch || seconds_unsaved >= options_.checkpoint_seconds;
    const bool is_interrupted_here = options_.is_interrupted && options_.is_interrupted();
    const std::vector<bool> anywhere = distributed::on_any_rank(ranks_, {training_.stop, is_interrupted_here});
    training_.stop = anywhere[0];
    const bool is_interrupted = anywhere[1];
    // An epoch that is being cut short must first reach its end, or a resumed run would lack its logs.
    if (training_.stop && after == After::batch) return;
    const bool interrupts = is_interrupted && !training_.stop && training_.epoch < options_.epochs;
    if (folder_ && (is_due || interrupts)) {
      check_steps();
      folder_->save(state_);
      saved_at_ = Clock::now();
    }
    if (!interrupts) return;
    distributed::barrier(ranks_);  // No rank may leave before the checkpoint is written.
    throw Interrupted(fmt::format("interrupted in epoch {}{}", training_.epoch + 1,
                                  folder_ ? "; " + folder_->path() + " holds all that was done" : ""));
  }

  /// Fails if the guard has refused a step.
  void check_steps() const {
    const std::optional<std::string> fault = state_.stepper.fault();
    if (!fault) return;
    report_fault(*fault, fmt::format(" at epoch {}, step {}", training_.epoch + 1, state_.stepper.steps() + 1),
                 training_.data);
  }

  const Model& model_;
  const FitOptions& options_;
  Communicator* ranks_;
  FineTuning* fine_tuning_;  ///< Null without `freeze_epochs`.
  FitState state_;
  Training& training_ = state_.training;
  std::optional<ResidentSamples> resident_;
  std::optional<CheckpointFolder> folder_;
  Clock::time_point saved_at_ = Clock::now();
};

void check_options(const Model& model, const Dataset& data, const FitOptions& options) {
  if (options.epochs < 0 || options.initial_epoch < 0) {
    fail("epochs and initial_epoch must not be negative, got {} and {}", options.epochs, options.initial_epoch);
  }
  check_batch_size(options.batch_size);
  if (options.freeze_epochs.value_or(0) < 0) fail("freeze_epochs must not be negative");
  if (options.resume && options.checkpoint_dir.empty()) fail("resume needs a checkpoint_dir");
  if (std::ranges::count(options.callbacks, nullptr) > 0) fail("a callback is null");
  check_dataset(model, true, data);
  if (options.class_weight.empty()) return;
  if (!is_supervised(model, true, data.get(0, 1).y)) fail("class_weight needs targets and a compiled loss");
  if (!data.get(0, 1).sample_weight.empty()) fail("class_weight and sample_weight were both given; choose one");
  if (model.output_specs().size() > 1) {
    fail("class_weight needs a model with one output, but this one has {}", model.output_specs().size());
  }
}

History fit_on(const Model& model, const Dataset& given_data, const FitOptions& options, Communicator* ranks) {
  const std::vector<int64_t> label_values = label_values_for(model, given_data, true);
  if (!label_values.empty() && label_values != model.data_facts().label_values) {
    model.model_impl().add_warning(label_values_note(label_values));
  }
  const Dataset all = with_labels_as_classes(given_data, label_values);
  check_options(model, all, options);
  Dataset data = all;
  std::optional<Dataset> validation = options.validation_dataset;
  const ValidationData& given = options.validation_data;
  const bool has_arrays = !given.x.empty() || !given.y.empty();
  const std::array is_given{has_arrays, validation.has_value(), options.validation_split != 0};
  if (std::ranges::count(is_given, true) > 1) {
    fail("more than one of validation_split, validation_data and validation_dataset was given; choose one");
  }
  if (options.validation_split != 0) {
    std::tie(data, validation) =
        options.stratify ? all.stratified_split(options.validation_split) : all.split(options.validation_split);
  } else if (options.stratify) {
    fail("stratify needs a validation_split");
  }
  // A fault in the validation data must not wait for the end of an epoch.
  in_context("validation_data", [&] {
    if (has_arrays) validation = Dataset({given.x, given.y, given.sample_weight});
    if (!validation) return;
    validation = with_labels_as_classes(*validation, all.facts().label_values);
    check_dataset(model, false, *validation);
    check_no_nan(model, *validation);
    test_all(model, validation->slice(0, 1), 1, nullptr);
  });

  remember_facts(model, data.facts());
  if (!options.freeze_epochs) return Fit(model, data, validation, options, ranks, nullptr).run();
  const auto fine_tuning = std::make_shared<FineTuning>(model);
  FitOptions extended = options;
  extended.callbacks.push_back(fine_tuning);
  return Fit(model, data, validation, extended, ranks, fine_tuning.get()).run();
}

}  // namespace

History Model::fit(const Dataset& data, const FitOptions& options) const {
  if (!options.sample_weight.empty()) fail("sample_weight is for arrays; a Dataset gives its own");
  if (options.distributed && has_own_step(*this, true)) {
    fail(
        "model '{}' has a train_step of its own, which tarn cannot split among ranks so that it gives the numbers of "
        "one process; train it without `distributed`",
        name());
  }
  Communicator* ranks = options.distributed ? &communicator() : nullptr;
  try {
    return fit_on(*this, data, options, ranks);
  } catch (const Interrupted&) {
    throw;
  } catch (...) {
    if (ranks != nullptr) ranks->note_failure();
    throw;
  }
}

History Model::fit(const Arrays& x, const Arrays& y, const FitOptions& options) const {
  FitOptions rest = options;
  rest.sample_weight = {};
  return fit(Dataset({x, y, options.sample_weight}), rest);
}

Logs train_on_classes(const Model& model, const Tensors& x, const Tensors& y, const Tensors& sample_weight) {
  const Samples batch = is_supervised(model, true, y) ? checked_samples(model, x, y, sample_weight)
                                                      : samples_for_step(model, true, {x, y, sample_weight});
  Stepper stepper(model, true);
  stepper.run(batch);
  if (const std::optional<std::string> fault = stepper.fault()) {
    report_fault(*fault, "", Dataset({x, y, sample_weight}));
  }
  return stepper.logs();
}

Logs Model::train_on_batch(const Arrays& x, const Arrays& y, const Arrays& sample_weight) const {
  if (data_facts().label_values.empty() || y.size() != 1) return train_on_classes(*this, x, y, sample_weight);
  const Dataset given({x, y});
  const Dataset classes = with_labels_as_classes(given, label_values_for(*this, given, false));
  return train_on_classes(*this, x, classes.impl().all_targets(), sample_weight);
}

}  // namespace tarn
