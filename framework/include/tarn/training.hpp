#pragma once

// The options and results of compile, fit, evaluate and predict.

#include <tarn/dataset.hpp>
#include <tarn/error.hpp>
#include <tarn/losses.hpp>
#include <tarn/metrics.hpp>
#include <tarn/optimizers.hpp>

#include <map>

namespace tarn {

/// One tensor, or one for each input or output of a model. Samples run along the first axis.
struct Arrays : Tensors {
  Arrays() = default;
  Arrays(const Tensor& tensor) : Tensors{tensor} {}
  Arrays(std::initializer_list<Tensor> tensors) : Tensors(tensors) {}
  Arrays(Tensors tensors) : Tensors(std::move(tensors)) {}
};

/// One loss for all outputs, or one for each.
struct Losses : std::vector<Loss> {
  Losses() = default;
  Losses(const char* name) : vector{Loss(name)} {}
  Losses(const std::string& name) : vector{Loss(name)} {}
  Losses(const Loss& loss) : vector{loss} {}
  template <PerSampleFunction Function>
  Losses(Function function) : vector{Loss(std::move(function))} {}
  Losses(std::initializer_list<Loss> losses) : vector(losses) {}
};

/// For `Model::compile`. The loss that is minimised is sum(loss_weights[i] * loss[i]) plus the regularizers' penalties.
struct CompileOptions {
  Optimizer optimizer = "rmsprop";
  Losses loss{};
  std::vector<double> loss_weights{};      ///< One for each output; 1 by default.
  std::vector<Metric> metrics{};           ///< Each is for every output, unless it is from `Metric::for_output`.
  std::vector<Metric> weighted_metrics{};  ///< These see the sample and class weights; `metrics` do not.
  /// Runs each step op by op, for a layer or loss of your own whose C++ code must run at each step.
  bool run_eagerly = false;
};

/// Arrays that `fit` evaluates after each epoch.
struct ValidationData {
  Arrays x{};
  Arrays y{};
  Arrays sample_weight{};
};

class Callback;

/// What `fit` throws when `is_interrupted` says so, after it has written a checkpoint if it has a folder for one.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// For `Model::fit`. At most one of `validation_split`, `validation_data` and `validation_dataset` may be given.
struct FitOptions {
  int64_t epochs = 1;  ///< The epoch to stop at, counting those before `initial_epoch`.
  int64_t batch_size = 32;
  bool verbose = false;  ///< Shows progress on standard error.
  std::vector<std::shared_ptr<Callback>> callbacks{};
  double validation_split = 0;  ///< The share of samples, from the end and before any shuffling, to validate on.
  ValidationData validation_data{};
  bool shuffle = true;                       ///< Gives each epoch an order of its own.
  std::map<int64_t, double> class_weight{};  ///< By class number; other classes count as 1.
  Arrays sample_weight{};                    ///< (samples,), for all outputs or for each.
  int64_t initial_epoch = 0;                 ///< The number of the first epoch, from 0, for logs and callbacks.

  std::optional<Dataset> validation_dataset{};
  /// A folder for a checkpoint of the whole state of the training, written after each epoch and at intervals within it.
  /// It serves one run at a time.
  std::string checkpoint_dir{};
  /// Resumes from that checkpoint, if there is one, exactly as if training had never stopped.
  bool resume = false;
  double checkpoint_seconds = 60;  ///< The time between checkpoints within an epoch.
  /// Asked after each step. It might read a flag that a signal handler sets.
  std::function<bool()> is_interrupted{};
  /// Shares each batch among the processes that mpirun or srun started; docs/distributed.md has the rules.
  bool distributed = false;
  /// If false, each rank normalizes by the statistics of its own shard.
  bool sync_batch_norm = true;
  /// Receives each warning as it arises, such as that of a log that cannot be written. Without it, `verbose` shows
  /// them. Either way the model's `warnings()` keep them.
  std::function<void(const std::string&)> on_warning{};
  /// Fine-tuning. So many epochs train only the last layer that has weights, on features that are computed once unless
  /// they are random. Then all layers train, frozen ones too, at a tenth of the rate, until `fit` returns. Batch
  /// normalization's statistics stay fixed throughout.
  std::optional<int64_t> freeze_epochs{};
  bool stratify = false;  ///< Takes `validation_split` from the end of each class.
};

/// For `Model::evaluate`.
struct EvaluateOptions {
  int64_t batch_size = 32;
  Arrays sample_weight{};
};

/// For `Model::predict`.
struct PredictOptions {
  int64_t batch_size = 32;
};

/// Values by name, in the order they were added.
template <class Value>
class NamedValues {
 public:
  bool contains(std::string_view name) const { return find(name) < entries_.size(); }
  /// A missing name is an error that lists the others.
  const Value& operator[](std::string_view name) const {
    if (contains(name)) return entries_[find(name)].second;
    std::string names;
    for (const auto& entry : entries_) names.append(" '").append(entry.first).append("'");
    throw Error("there is no value named '" + std::string(name) + "'; the names are" + names);
  }
  /// Adds the name if it is missing.
  Value& entry(std::string_view name) {
    if (!contains(name)) entries_.emplace_back(name, Value{});
    return entries_[find(name)].second;
  }

  /// These run over pairs of a name and its value.
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  size_t find(std::string_view name) const {
    size_t index = 0;
    while (index < entries_.size() && entries_[index].first != name) ++index;
    return index;
  }

  std::vector<std::pair<std::string, Value>> entries_;
};

/// "loss" and each metric. With several outputs, a name starts with its output's.
using Logs = NamedValues<double>;
/// One value per epoch, with "val_" before the names of validation results.
using History = NamedValues<std::vector<double>>;

}  // namespace tarn
