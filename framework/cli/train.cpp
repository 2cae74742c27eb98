#include <algorithm>
#include <csignal>

#include "framework/cli/commands.hpp"
#include "framework/cli/paths.hpp"
#include "framework/reporting/text.hpp"
#include "framework/training/step.hpp"

namespace tarn::cli {
namespace {

volatile std::sig_atomic_t received_signal = 0;

/// The first signal lets the step finish and a checkpoint be written; a second of the same kind ends the program at
/// once.
void catch_signals() {
  struct sigaction action {};
  action.sa_handler = [](int number) { received_signal = number; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

/// Whether a flag acts on the monitored value.
bool has_monitor(const Arguments& arguments) {
  return arguments.reduce_lr || arguments.early_stopping || !arguments.save_best.empty();
}

void check_flags(const Arguments& arguments) {
  if (arguments.output.ends_with(".json") || arguments.output.ends_with(".onnx"))
    throw UsageError(
        fmt::format("--output {}: train saves a .keras file, which `tarn export` converts", arguments.output));
  if (has_monitor(arguments)) return;
  if (!arguments.monitor.empty()) throw UsageError("--monitor needs --early-stopping, --reduce-lr or --save-best");
  if (arguments.monitor_mode != "auto")
    throw UsageError("--monitor-mode needs --early-stopping, --reduce-lr or --save-best");
}

void check_monitor(const Model& model, const std::string& monitor) {
  const std::vector<std::string> names = Stepper(model, true).log_names();
  if (std::count(names.begin(), names.end(), monitor.substr(monitor.starts_with("val_") ? 4 : 0)) == 0)
    throw UsageError(
        fmt::format("--monitor {}: expected one of {}, perhaps after val_", monitor, comma_separated(names)));
}

/// The split of the data that is validated on: none under --validation-split, which takes training samples.
struct ValidationSplit {
  std::optional<Dataset> data{};
  bool is_test = false;
};

ValidationSplit validation_split_of(const DataSplits& splits, const Arguments& arguments) {
  if (arguments.validation_split > 0) return {};
  if (splits.validation) return {splits.validation, false};
  return {splits.test, splits.test.has_value()};
}

/// Writes --output. It stands after early stopping, which restores the best weights, and before the report.
class OutputSaver final : public Callback {
 public:
  explicit OutputSaver(std::string path) : path_(std::move(path)) {}

  bool is_checkpointed() const override { return false; }

  void on_train_end(Training& training) override {
    if (!training.is_chief) return;
    write_model(training.model, path_);
    tell("saved " + path_);
  }

 private:
  std::string path_;
};

/// Null without --early-stopping.
CallbackPtr early_stopping_for(const Arguments& arguments, const std::string& monitor) {
  if (!arguments.early_stopping) return nullptr;
  return EarlyStopping({.monitor = monitor,
                        .patience = *arguments.early_stopping,
                        .mode = arguments.monitor_mode,
                        .restore_best_weights = true});
}

/// A checkpoint resumes only with callbacks in the same order, so this one is fixed.
std::vector<CallbackPtr> callbacks_for(const Arguments& arguments, const std::string& monitor,
                                       const CallbackPtr& early_stopping) {
  const std::string& mode = arguments.monitor_mode;
  std::vector<CallbackPtr> callbacks;
  if (arguments.reduce_lr)
    callbacks.push_back(ReduceLROnPlateau({.monitor = monitor, .patience = *arguments.reduce_lr, .mode = mode}));
  if (early_stopping) callbacks.push_back(early_stopping);
  if (!arguments.save_best.empty()) {
    callbacks.push_back(
        ModelCheckpoint({.filepath = arguments.save_best, .monitor = monitor, .save_best_only = true, .mode = mode}));
  }
  if (!arguments.output.empty()) callbacks.push_back(std::make_shared<OutputSaver>(arguments.output));
  if (!arguments.csv_log.empty()) callbacks.push_back(CSVLogger({arguments.csv_log}));
  if (!arguments.log_dir.empty())
    callbacks.insert(callbacks.end(), {TensorBoard({arguments.log_dir}), HtmlReport({arguments.log_dir})});
  return callbacks;
}

/// How many epochs were run after the one whose weights early stopping kept.
int64_t epochs_after_best(const Callback& early_stopping, const History& history, const std::string& monitor) {
  const Config best = early_stopping.state().values["best"];
  if (best.is_null()) return 0;
  const std::vector<double>& values = history[monitor];
  const auto found = std::find(values.begin(), values.end(), best.as_number());
  if (found == values.end()) return 0;
  const int64_t later = values.end() - found - 1;
  const int64_t epochs = std::ssize(history["loss"]);
  tell(fmt::format("kept the weights of epoch {} of {}, which had the best {}", epochs - later, epochs, monitor));
  return later;
}

/// The whole history as JSON, or else the logs of the epoch that lies `epochs_back` before the last.
void print_history(const Arguments& arguments, const History& history, int64_t epochs_back, bool validates_on_test) {
  Config lists = Config::object();
  Logs kept;
  for (const auto& [name, values] : history) {
    lists.set(name, to_config(values));
    if (epochs_back >= std::ssize(values)) continue;
    const bool is_of_test = validates_on_test && name.starts_with("val_");
    kept.entry(is_of_test ? "test " + name.substr(4) : name) = values[values.size() - 1 - epochs_back];
  }
  print_result(arguments, Config::object({{"history", lists}}), logs_text(kept) + "\n");
}

}  // namespace

int train(const Arguments& arguments) {
  if (arguments.distributed) set_rank(join_ranks().rank);
  const bool is_chief = !arguments.distributed || join_ranks().rank == 0;
  check_flags(arguments);
  if (!arguments.output.empty() && is_chief) check_model_output(arguments.output);
  const Model model = open_model(arguments);
  const DataSplits data = open_data(model, arguments, true);
  if (!data.training) fail("{} has test data, but no training data", arguments.data);
  if (data.training->facts().images) warn_of_folders_among_classes(arguments);

  const ValidationSplit validation = validation_split_of(data, arguments);
  const bool validates = validation.data || arguments.validation_split > 0;
  const std::string monitor = !arguments.monitor.empty() ? arguments.monitor : validates ? "val_loss" : "loss";
  const CallbackPtr early_stopping = early_stopping_for(arguments, monitor);
  const std::string report = arguments.log_dir + "/report.html";
  bool has_report = !arguments.log_dir.empty();
  const auto show_warning = [&](const std::string& message) {
    tell("warning: " + message);
    if (message.starts_with(report)) has_report = false;
  };
  const FitOptions options{.epochs = arguments.epochs,
                           .batch_size = arguments.batch_size,
                           .verbose = true,
                           .callbacks = callbacks_for(arguments, monitor, early_stopping),
                           .validation_split = arguments.validation_split,
                           .shuffle = !arguments.no_shuffle,
                           .validation_dataset = validation.data,
                           .checkpoint_dir = arguments.checkpoint_dir,
                           .resume = arguments.resume,
                           .checkpoint_seconds = arguments.checkpoint_seconds,
                           .is_interrupted = [] { return received_signal != 0; },
                           .distributed = arguments.distributed,
                           .sync_batch_norm = !arguments.local_batch_norm,
                           .on_warning = show_warning};
  prepare_for(model, arguments, *data.training, true);
  if (validation.data) {
    at_place(fmt::format("{}: the {} data", arguments.data, validation.is_test ? "test" : "validation"),
             [&] { check_dataset(model, *validation.data); });
  }
  check_monitor(model, monitor);
  if (validation.is_test && has_monitor(arguments) && monitor.starts_with("val_")) {
    tell(fmt::format(
        "warning: {} comes from the test split, and choosing by it makes the test results look better than they are; "
        "give the data a validation split, or use --validation-split",
        monitor));
  }

  if (!arguments.checkpoint_dir.empty()) catch_signals();
  History history;
  try {
    history = model.fit(*data.training, options);
  } catch (const Interrupted& interruption) {
    tell(fmt::format("{}; --resume goes on from there", interruption.what()));
    return 128 + (received_signal != 0 ? received_signal : SIGTERM);
  }
  if (!is_chief) return 0;
  if (arguments.output.empty() && arguments.save_best.empty()) tell("the model is not saved without --output");
  if (has_report) tell("wrote " + report);
  const int64_t epochs_back = early_stopping ? epochs_after_best(*early_stopping, history, monitor) : 0;
  print_history(arguments, history, epochs_back, validation.is_test);
  return 0;
}

}  // namespace tarn::cli
