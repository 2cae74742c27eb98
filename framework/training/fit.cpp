#include <tarn/ops.hpp>

#include <algorithm>
#include <chrono>

#include "backends/support/arithmetic.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/reporting/progress.hpp"
#include "framework/training/batches.hpp"
#include "framework/training/checkpoints/checkpoint_folder.hpp"
#include "framework/training/checkpoints/fingerprint.hpp"
#include "framework/training/distributed.hpp"

namespace tarn {
namespace {

using Clock = std::chrono::steady_clock;

Config sampling_of(const FitOptions& options) {
  Config weights = Config::object();
  for (const auto& [label, weight] : options.class_weight) weights.set(std::to_string(label), weight);
  return Config::object({{"shuffle", options.shuffle}, {"class_weight", weights}});
}

std::vector<CallbackPtr> checkpointed_among(std::vector<CallbackPtr> callbacks) {
  std::erase_if(callbacks, [](const CallbackPtr& callback) { return !callback->is_checkpointed(); });
  return callbacks;
}

void print_warning(const std::string& message) { write_standard_error("Warning: " + message + "\n"); }

class Fit {
 public:
  Fit(const Model& model, const Dataset& data, const std::optional<Dataset>& validation, const FitOptions& options,
      Communicator* ranks)
      : model_(model),
        options_(options),
        ranks_(ranks),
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
    while (training_.epoch < options_.epochs && !training_.stop) run_epoch();
    for (const CallbackPtr& callback : options_.callbacks) callback->on_train_end(training_);
    return training_.history;
  }

 private:
  void begin() {
    if (ranks_ != nullptr) distributed::check_ranks_agree(*ranks_, state_, options_);
    if (!options_.checkpoint_dir.empty() && training_.is_chief) open_checkpoint_folder();
    for (const CallbackPtr& callback : options_.callbacks) callback->on_train_begin(training_);
    if (folder_ && options_.resume && folder_->restore(state_) && options_.verbose) {
      write_standard_error(
          fmt::format("Resuming after {} epochs and {} samples\n", training_.epoch, state_.samples_done));
    }
    if (ranks_ == nullptr) return;
    distributed::broadcast_state(*ranks_, state_);
    if (options_.sync_batch_norm && ranks_->size() > 1)
      distributed::warn_if_samples_mix(*ranks_, state_, options_.batch_size);
  }

  void open_checkpoint_folder() {
    folder_.emplace(options_.checkpoint_dir, training_);
    if (folder_->has_latest() && !options_.resume)
      fail("{} exists; resume it, or remove it to start afresh", folder_->path());
    state_.fingerprints.set("training", fingerprint_of(training_.data));
    state_.fingerprints.set("validation", training_.validation ? fingerprint_of(*training_.validation) : "none");
  }

  void run_epoch() {
    const Dataset& data = training_.data;
    const Tensor key({3}, std::vector<int64_t>{state_.shuffle_seed, training_.epoch, 0}, Device::host());
    if (state_.samples_done == 0) {
      state_.stepper.reset();
      for (const CallbackPtr& callback : options_.callbacks) callback->on_epoch_begin(training_);
    }
    EpochProgress progress(options_.verbose && training_.is_chief, training_.epoch, options_.epochs, data.size(),
                           state_.samples_done);
    const std::function<Logs()> logs_so_far = [&] { return state_.stepper.logs(); };
    Batches batches(model_, data, options_.batch_size, ranks_,
                    options_.shuffle ? random::permutation(data.size(), key, Device::host()).to_vector<int64_t>()
                                     : std::vector<int64_t>(),
                    state_.samples_done);
    while (std::optional<Batches::Batch> batch = batches.next()) {
      if (!options_.class_weight.empty())
        batch->samples.weights = {weights_by_class(model_, batch->samples.y[0], options_.class_weight)};
      state_.stepper.run(batch->samples, batch->shard);
      state_.samples_done = batch->end;
      // Asking a GPU would stall it, and its steps change nothing after a fault.
      if (model_.device().backend().uses_host_memory()) check_steps();
      progress.advance(batch->end, logs_so_far);
      for (const CallbackPtr& callback : options_.callbacks)
        callback->on_batch_end(training_, (batch->end - 1) / options_.batch_size, logs_so_far);
      if (between_steps(false)) break;
    }

    check_steps();
    Logs logs = state_.stepper.logs();
    if (training_.validation) {
      for (const auto& [name, value] : test_all(model_, *training_.validation, options_.batch_size, ranks_))
        logs.entry("val_" + name) = value;
    }
    for (const CallbackPtr& callback : options_.callbacks) callback->on_epoch_end(training_, logs);
    progress.finish(logs);
    for (const auto& [name, value] : logs) training_.history.entry(name).push_back(value);
    ++training_.epoch;
    state_.samples_done = 0;
    between_steps(true);
  }

  /// Saves and interrupts as needed, on all ranks alike, and says whether a callback has asked to stop.
  bool between_steps(bool ends_epoch) {
    const bool is_due = folder_ && (ends_epoch || std::chrono::duration<double>(Clock::now() - saved_at_).count() >=
                                                      options_.checkpoint_seconds);
    const bool is_interrupted_here = options_.is_interrupted && options_.is_interrupted();
    const std::vector<bool> anywhere = distributed::on_any_rank(ranks_, {training_.stop, is_interrupted_here});
    training_.stop = anywhere[0];
    const bool is_interrupted = anywhere[1];
    // An epoch that is being cut short must first reach its end, or a resumed run would lack its logs.
    if (training_.stop && !ends_epoch) return true;
    const bool interrupts = is_interrupted && !training_.stop && training_.epoch < options_.epochs;
    if (is_due || (interrupts && folder_)) {
      check_steps();
      folder_->save(state_);
      saved_at_ = Clock::now();
    }
    if (!interrupts) return false;
    distributed::barrier(ranks_);  // No rank may leave before the checkpoint is written.
    throw Interrupted(fmt::format("interrupted in epoch {}{}", training_.epoch + 1,
                                  folder_ ? "; " + folder_->path() + " holds all that was done" : ""));
  }

  void check_steps() const {
    const std::optional<std::string> fault = state_.stepper.fault();
    if (!fault) return;
    report_fault(*fault, fmt::format(" at epoch {}, step {}", training_.epoch + 1, state_.stepper.steps() + 1),
                 training_.data);
  }

  const Model& model_;
  const FitOptions& options_;
  Communicator* ranks_;
  FitState state_;
  Training& training_ = state_.training;
  std::optional<CheckpointFolder> folder_;
  Clock::time_point saved_at_ = Clock::now();
};

void check_options(const Model& model, const Dataset& data, const FitOptions& options) {
  if (options.epochs < 0 || options.initial_epoch < 0)
    fail("epochs and initial_epoch must not be negative, got {} and {}", options.epochs, options.initial_epoch);
  check_batch_size(options.batch_size);
  if (options.resume && options.checkpoint_dir.empty()) fail("resume needs a checkpoint_dir");
  if (std::find(options.callbacks.begin(), options.callbacks.end(), nullptr) != options.callbacks.end())
    fail("a callback is null");
  check_dataset(model, data);
  if (options.class_weight.empty()) return;
  if (!data.get(0, 1).sample_weight.empty()) fail("class_weight and sample_weight were both given; choose one");
  if (model.output_specs().size() > 1)
    fail("class_weight needs a model with one output, but this one has {}", model.output_specs().size());
}

History fit_on(const Model& model, const Dataset& all, const FitOptions& options, Communicator* ranks) {
  check_options(model, all, options);
  Dataset data = all;
  std::optional<Dataset> validation = options.validation_dataset;
  const ValidationData& given = options.validation_data;
  const bool has_arrays = !given.x.empty() || !given.y.empty();
  if ((has_arrays ? 1 : 0) + (validation ? 1 : 0) + (options.validation_split != 0 ? 1 : 0) > 1) {
    fail("more than one of validation_split, validation_data and validation_dataset was given; choose one");
  }
  if (options.validation_split != 0) std::tie(data, validation) = all.split(options.validation_split);
  // A fault in the validation data must not wait for the end of an epoch.
  at_place("validation_data", [&] {
    if (has_arrays) validation = Dataset({given.x, given.y, given.sample_weight});
    if (!validation) return;
    check_dataset(model, *validation);
    check_no_nan(model, *validation);
    test_all(model, validation->slice(0, 1), 1, nullptr);
  });

  const DataFacts facts = data.facts();
  DataFacts& kept = model.model_impl().data_facts;
  if (!facts.class_names.empty()) kept.class_names = facts.class_names;
  if (!facts.columns.empty()) kept.columns = facts.columns;
  if (facts.images) kept.images = facts.images;
  return Fit(model, data, validation, options, ranks).run();
}

}  // namespace

History Model::fit(const Dataset& data, const FitOptions& options) const {
  if (!options.sample_weight.empty()) fail("sample_weight is for arrays; a Dataset gives its own");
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

Logs Model::train_on_batch(const Arrays& x, const Arrays& y, const Arrays& sample_weight) const {
  const Samples batch = checked_samples(*this, x, y, sample_weight);
  Stepper stepper(*this, true);
  stepper.run(batch);
  if (const std::optional<std::string> fault = stepper.fault())
    report_fault(*fault, "", Dataset({x, y, sample_weight}));
  return stepper.logs();
}

}  // namespace tarn
