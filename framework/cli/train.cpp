#include <algorithm>
#include <csignal>

#include "framework/cli/data.hpp"
#include "framework/cli/model.hpp"
#include "framework/cli/new_head.hpp"
#include "framework/cli/sampling.hpp"
#include "framework/models/head.hpp"
#include "framework/reporting/text.hpp"
#include "framework/training/batches.hpp"
#include "framework/training/checkpoints/checkpoint_folder.hpp"
#include "framework/training/model_labels.hpp"
#include "framework/training/step.hpp"

namespace tarn::cli {
namespace {

struct TrainArgs : RunFlags {
  DataFlags data;
  CompileFlags settings;
  int64_t batch_size = default_batch_size;
  int64_t epochs = 1;
  std::string output;
  bool no_shuffle = false;
  SamplingFlags sampling;

  std::string checkpoint_dir;
  bool resume = false;
  double checkpoint_seconds = FitOptions().checkpoint_seconds;

  std::string log_dir;
  std::string csv_log;
  std::string save_best;
  std::optional<int64_t> early_stopping;
  std::optional<int64_t> reduce_lr;
  std::string monitor;
  std::string monitor_mode = "auto";

  bool distributed = false;
  bool local_batch_norm = false;
  bool new_head = false;
  std::optional<int64_t> freeze_epochs;
  bool no_optimizer = false;

  void add_flags(CLI::App& app) {
    RunFlags::add_flags(app);
    data.add_flags(app);
    settings.add_loss_flags(app);
    add_batch_size_flag(app, batch_size);
    settings.add_optimizer_flags(app);
    app.add_option("--epochs", epochs, "Passes over the data")->check(at_least_one())->capture_default_str();
    app.add_option("--output", output, "A .keras or .safetensors file for the trained model");
    add_no_optimizer_flag(app, no_optimizer);
    app.add_flag("--new-head", new_head, "Replace the last layer that has weights by a fresh one, sized for the data");
    app.add_option("--freeze-epochs", freeze_epochs,
                   "Train only that layer for so many epochs, and then all at a tenth of the rate")
        ->check(CLI::NonNegativeNumber);
    app.add_flag("--no-shuffle", no_shuffle, "Keep the samples in order");
    sampling.add_flags(app);
    add_checkpoint_flags(app);
    add_callback_flags(app);
    CLI::Option* distributed_flag =
        app.add_flag("--distributed", distributed, "Share each batch among the ranks of mpirun or srun");
    app.add_flag("--local-batch-norm", local_batch_norm, "Normalize by each rank's own samples")
        ->needs(distributed_flag);
  }

  void add_checkpoint_flags(CLI::App& app) {
    CLI::Option* folder =
        app.add_option("--checkpoint-dir", checkpoint_dir, "Keep a checkpoint here; Ctrl-C writes one too");
    app.add_flag("--resume", resume, "Resume from the checkpoint, if there is one")->needs(folder);
    app.add_option("--checkpoint-seconds", checkpoint_seconds, "The time between checkpoints within an epoch")
        ->needs(folder)
        ->capture_default_str();
  }

  void add_callback_flags(CLI::App& app) {
    app.add_option("--log-dir", log_dir, "Write TensorBoard events and report.html here");
    app.add_option("--csv-log", csv_log, "A CSV file with a row for each epoch");
    app.add_option("--save-best", save_best, "A .keras or .safetensors file for the model of the best epoch");
    app.add_option("--early-stopping", early_stopping,
                   "Stop after this many epochs without gain, and keep the best weights")
        ->check(CLI::NonNegativeNumber);
    app.add_option("--reduce-lr", reduce_lr, "Divide the rate by ten after this many epochs without gain")
        ->check(CLI::NonNegativeNumber);
    app.add_option("--monitor", monitor, "What those three watch; val_loss, or else loss");
    app.add_option("--monitor-mode", monitor_mode, "Whether the smallest or the largest value is best")
        ->check(CLI::IsMember({"min", "max"}));
  }

  CommandFiles files() const {
    CommandFiles named = RunFlags::files();
    data.add_inputs(named);
    named.outputs.add_model("--output", output);
    named.outputs.add_model("--save-best", save_best);
    // Early stopping leaves the model with the weights of the best epoch.
    named.output_is_best = early_stopping.has_value();
    named.outputs.add("--csv-log", {csv_log});
    named.output_folders.add("--checkpoint-dir", {checkpoint_dir});
    if (!log_dir.empty()) {
      named.outputs.add("--log-dir's", {log_dir + "/report.html", log_dir + "/classes.csv"});
      named.output_folders.add("--log-dir's", {log_dir + "/train", log_dir + "/validation"});
    }
    if (!checkpoint_dir.empty()) {
      for (const char* name :
           {CheckpointFolder::latest_name, CheckpointFolder::previous_name, CheckpointFolder::lock_name}) {
        named.outputs.add("--checkpoint-dir's", {checkpoint_dir + "/" + name});
      }
    }
    return named;
  }
};

/// Shells report a program that a signal ended by this plus the signal's number.
constexpr int exit_by_signal = 128;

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
bool has_monitor(const TrainArgs& args) { return args.reduce_lr || args.early_stopping || !args.save_best.empty(); }

void check_flags(const TrainArgs& args) {
  if (args.output.ends_with(".json") || args.output.ends_with(".onnx") || args.output.ends_with(".c")) {
    throw UsageError(fmt::format("--output {}: train saves a .keras or .safetensors file, which `tarn export` converts",
                                 args.output));
  }
  if (has_monitor(args)) return;
  if (!args.monitor.empty()) throw UsageError("--monitor needs --early-stopping, --reduce-lr or --save-best");
  if (args.monitor_mode != "auto") {
    throw UsageError("--monitor-mode needs --early-stopping, --reduce-lr or --save-best");
  }
}

void check_monitor(const Model& model, const std::string& monitor) {
  const std::vector<std::string> names = Stepper(model, true).log_names();
  if (std::ranges::find(names, without_validation_prefix(monitor)) == names.end()) {
    throw UsageError(
        fmt::format("--monitor {}: expected one of {}, perhaps after val_", monitor, comma_separated(names)));
  }
}

/// The split of the data that is validated on: none under --validation-split, which takes training samples.
struct ValidationSplit {
  std::optional<Dataset> data{};
  bool is_test = false;
};

ValidationSplit validation_split_of(const DataSplits& splits, const TrainArgs& args) {
  if (args.sampling.validation_split > 0) return {};
  if (splits.validation) return {splits.validation, false};
  return {splits.test, splits.test.has_value()};
}

/// Writes --output. It stands after early stopping, which restores the best weights, and before the report.
class OutputSaver final : public Callback {
 public:
  OutputSaver(std::string path, const SaveOptions& options) : path_(std::move(path)), options_(options) {}

  bool is_checkpointed() const override { return false; }

  void on_train_end(Training& training) override {
    if (!training.is_chief) return;
    write_model(training.model, path_, options_);
    tell("saved " + path_);
  }

 private:
  std::string path_;
  SaveOptions options_;
};

/// Null without --early-stopping.
CallbackPtr early_stopping_for(const TrainArgs& args, const std::string& monitor) {
  if (!args.early_stopping) return nullptr;
  return EarlyStopping(
      {.monitor = monitor, .patience = *args.early_stopping, .mode = args.monitor_mode, .restore_best_weights = true});
}

/// A checkpoint resumes only with callbacks in the same order, so this one is fixed.
std::vector<CallbackPtr> callbacks_for(const TrainArgs& args, const std::string& monitor,
                                       const CallbackPtr& early_stopping) {
  const std::string& mode = args.monitor_mode;
  std::vector<CallbackPtr> callbacks;
  if (args.reduce_lr) {
    callbacks.push_back(ReduceLROnPlateau({.monitor = monitor, .patience = *args.reduce_lr, .mode = mode}));
  }
  if (early_stopping) callbacks.push_back(early_stopping);
  if (!args.save_best.empty()) {
    callbacks.push_back(ModelCheckpoint({.filepath = args.save_best,
                                         .monitor = monitor,
                                         .save_best_only = true,
                                         .mode = mode,
                                         .include_optimizer = !args.no_optimizer}));
  }
  if (!args.output.empty())
    callbacks.push_back(std::make_shared<OutputSaver>(args.output, SaveOptions{!args.no_optimizer}));
  if (!args.csv_log.empty()) callbacks.push_back(CSVLogger({args.csv_log}));
  if (!args.log_dir.empty()) {
    callbacks.insert(callbacks.end(), {TensorBoard({args.log_dir}), HtmlReport({args.log_dir})});
  }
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
void print_history(const TrainArgs& args, const History& history, int64_t epochs_back, bool validates_on_test) {
  Config lists = Config::object();
  Logs kept;
  for (const auto& [name, values] : history) {
    lists.set(name, to_config(values));
    if (epochs_back >= std::ssize(values)) continue;
    const bool is_of_test = validates_on_test && name.starts_with("val_");
    kept.entry(is_of_test ? "test " + without_validation_prefix(name) : name) = values[values.size() - 1 - epochs_back];
  }
  args.print_result(Config::object({{"history", lists}}), logs_text(kept) + "\n");
}

int run_train(const TrainArgs& args) {
  if (args.distributed) set_rank(join_ranks().rank);
  const bool is_chief = !args.distributed || join_ranks().rank == 0;
  check_flags(args);
  if (!args.output.empty() && is_chief) check_model_output(args.output);
  const Model opened = open_model(args);
  if (args.new_head) forget_classes(opened);
  const DataSplits data =
      open_data(opened, args.data, {Purpose::training, args.distributed, args.new_head, args.settings.losses});
  if (!data.training) fail("{} has test data, but no training data", args.data.path);
  const Model model = args.new_head ? with_head_for(opened, *data.training) : opened;
  if (data.training->facts().images || data.training->facts().sounds)
    warn_of_folders_among_classes(args.files(), args.data.path);

  const ValidationSplit validation = validation_split_of(data, args);
  const bool validates = validation.data || args.sampling.validation_split > 0;
  const std::string default_monitor = validates ? "val_loss" : "loss";
  const std::string monitor = args.monitor.empty() ? default_monitor : args.monitor;
  const CallbackPtr early_stopping = early_stopping_for(args, monitor);
  const std::string report = args.log_dir + "/report.html";
  bool has_report = !args.log_dir.empty();
  const auto show_warning = [&](const std::string& message) {
    tell("warning: " + message);
    if (message.starts_with(report)) has_report = false;
  };
  FitOptions options{.epochs = args.epochs,
                     .batch_size = args.batch_size,
                     .verbose = true,
                     .callbacks = callbacks_for(args, monitor, early_stopping),
                     .validation_split = args.sampling.validation_split,
                     .shuffle = !args.no_shuffle,
                     .validation_dataset = validation.data,
                     .checkpoint_dir = args.checkpoint_dir,
                     .resume = args.resume,
                     .checkpoint_seconds = args.checkpoint_seconds,
                     .is_interrupted = [] { return received_signal != 0; },
                     .distributed = args.distributed,
                     .sync_batch_norm = !args.local_batch_norm,
                     .on_warning = show_warning,
                     .freeze_epochs = args.freeze_epochs,
                     .stratify = args.sampling.stratify};
  const Dataset labelled = prepare_for(model, *data.training, args.data, args.settings, Purpose::training);
  options.class_weight = args.sampling.class_weights(model, labelled);
  const Dataset training = args.sampling.with_augmentation(model, labelled, args.seed);
  if (validation.data) {
    in_context(fmt::format("{}: the {} data", args.data.path, validation.is_test ? "test" : "validation"), [&] {
      check_dataset(model, false, with_labels_as_classes(*validation.data, labelled.facts().label_values));
    });
  }
  check_monitor(model, monitor);
  if (validation.is_test && has_monitor(args) && monitor.starts_with("val_")) {
    tell(fmt::format(
        "warning: {} comes from the test split, and choosing by it makes the test results look better than they are; "
        "give the data a validation split, or use --validation-split",
        monitor));
  }

  if (!args.checkpoint_dir.empty()) catch_signals();
  History history;
  try {
    const auto numerics_check = args.start_numerics_check();
    history = model.fit(training, options);
  } catch (const Interrupted& interruption) {
    tell(fmt::format("{}; --resume continues from there", interruption.what()));
    return exit_by_signal + (received_signal != 0 ? received_signal : SIGTERM);
  }
  if (!is_chief) return exit_success;
  if (args.output.empty() && args.save_best.empty()) tell("the model is not saved without --output");
  if (has_report) tell("wrote " + report);
  const int64_t epochs_back = early_stopping ? epochs_after_best(*early_stopping, history, monitor) : 0;
  print_history(args, history, epochs_back, validation.is_test);
  return exit_success;
}

}  // namespace

Subcommand train_command() {
  return make_subcommand("train", "Fit a model", "tarn train model.json --data mnist/ --epochs 3 --output model.keras",
                         run_train);
}

}  // namespace tarn::cli
