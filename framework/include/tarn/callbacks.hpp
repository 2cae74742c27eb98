// Code that `fit` calls as it goes. A monitored name is one of the logs, such as "val_loss". A `mode` is "min", "max",
// or "auto", which asks the loss or metric behind the name. For a log that a callback adds, or a function of your own,
// "auto" guesses from the name and warns. A value that is NaN or infinite never counts as the best.
#pragma once

#include <tarn/model.hpp>

namespace tarn {

/// A call of `fit`, as callbacks see it.
struct Training {
  const Model& model;
  const Dataset& data;
  const std::optional<Dataset>& validation;
  int64_t epochs = 0;
  int64_t epoch = 0;  ///< From 0.
  History history{};  ///< Of the epochs that have ended, also before a resumed checkpoint.
  bool stop = false;  ///< Set it to stop after this step. Validation and `on_epoch_end` still run.
  /// False on every rank of a distributed job but the first, which alone should print and write.
  bool is_chief = true;
  std::function<void(const std::string&)> on_warning{};
  std::vector<std::string> warnings{};  ///< Those of this call so far.

  /// Reports a fault that does not stop training, to `on_warning` and in the model's `warnings()`. A message that this
  /// call has had already is dropped.
  void warn(const std::string& message);
};

/// What a checkpoint keeps for a callback.
struct CallbackState {
  Config values{};
  Tensors tensors{};
};

/// The base class of all callbacks. Override the hooks that you need.
class Callback {
 public:
  virtual ~Callback() = default;

  /// A checkpoint resumes only with callbacks of the same names, in the same order.
  virtual std::string name() const { return "Callback"; }

  virtual void on_train_begin(Training& /*training*/) {}
  virtual void on_epoch_begin(Training& /*training*/) {}
  /// logs() gives the epoch's means so far. It waits for a GPU, so call it only when you need them.
  virtual void on_batch_end(Training& /*training*/, int64_t /*batch*/, const std::function<Logs()>& /*logs*/) {}
  /// What it adds to `logs` reaches later callbacks and the history.
  virtual void on_epoch_end(Training& /*training*/, Logs& /*logs*/) {}
  virtual void on_train_end(Training& /*training*/) {}

  /// When a checkpoint is resumed, `restore` follows `on_train_begin`.
  virtual CallbackState state() const { return {}; }
  virtual void restore(const CallbackState& /*state*/) {}
  /// False keeps a callback without state out of checkpoints, so that a resumed run may add or drop it.
  virtual bool is_checkpointed() const { return true; }
};

using CallbackPtr = std::shared_ptr<Callback>;

struct EarlyStoppingOptions {
  std::string monitor = "val_loss";
  double min_delta = 0;  ///< A smaller gain counts as none.
  int64_t patience = 0;  ///< The epochs without gain after which training stops.
  std::string mode = "auto";
  std::optional<double> baseline{};  ///< A gain renews the patience only if it beats this value too.
  bool restore_best_weights = false;
  int64_t start_from_epoch = 0;
};
/// Stops training once the monitored value no longer improves.
CallbackPtr EarlyStopping(const EarlyStoppingOptions& options = {});

struct ModelCheckpointOptions {
  /// "{epoch}" and the names of logs are filled in, with an optional format: "model-{epoch:02d}-{val_loss:.3f}.keras".
  std::string filepath{};
  std::string monitor = "val_loss";
  bool save_best_only = false;
  bool save_weights_only = false;
  std::string mode = "auto";
  bool include_optimizer = true;
};
/// Saves the model or its weights after each epoch, or after each that is the best so far.
CallbackPtr ModelCheckpoint(const ModelCheckpointOptions& options);

struct ReduceLROnPlateauOptions {
  std::string monitor = "val_loss";
  double factor = 0.1;
  int64_t patience = 10;
  std::string mode = "auto";
  double min_delta = 1e-4;
  int64_t cooldown = 0;  ///< The epochs after a reduction that do not count towards the patience.
  double min_lr = 0;
};
/// Multiplies the learning rate by `factor` after `patience` epochs without gain. The rate must not be a schedule.
CallbackPtr ReduceLROnPlateau(const ReduceLROnPlateauOptions& options = {});

/// schedule(epoch, current rate) gives the rate for that epoch.
CallbackPtr LearningRateScheduler(std::function<double(int64_t, double)> schedule);

struct CSVLoggerOptions {
  std::string filename{};
  std::string separator = ",";
  bool append = false;
};
/// Writes one row for each epoch, with the logs in alphabetical order. Like TensorBoard and HtmlReport, it fails before
/// training if its path cannot be written, and a later failure is only a warning.
/// `filename` may be a pipe or /dev/stdout, which gets each row once.
CallbackPtr CSVLogger(const CSVLoggerOptions& options);

struct LogOptions {
  std::string log_dir = "logs";
};
/// Writes each epoch's logs to train/ and validation/ in the folder, under Keras's tags.
CallbackPtr TensorBoard(const LogOptions& options = {});
/// Writes report.html when training ends: learning curves, the layers, and for a classifier the confusion matrix, each
/// class's precision and recall, and the most confident mistakes. classes.csv has the figures of each class.
CallbackPtr HtmlReport(const LogOptions& options = {});

}  // namespace tarn
