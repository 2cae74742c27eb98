#include <csignal>

#include "framework/cli/commands.hpp"
#include "framework/text.hpp"
#include "framework/training/monitor.hpp"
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

void check_flags(const Arguments& arguments) {
  if (arguments.output.ends_with(".json") || arguments.output.ends_with(".onnx"))
    throw UsageError(
        fmt::format("--output {}: train saves a .keras file, which `tarn export` converts", arguments.output));
  if (!arguments.monitor.empty() && !arguments.reduce_lr && !arguments.early_stopping && arguments.save_best.empty())
    throw UsageError("--monitor needs --early-stopping, --reduce-lr or --save-best");
}

void check_monitor(const Model& model, const std::string& monitor) {
  const std::vector<std::string> names = Stepper(model, true).log_names();
  if (std::count(names.begin(), names.end(), monitor.substr(monitor.starts_with("val_") ? 4 : 0)) == 0)
    throw UsageError(
        fmt::format("--monitor {}: expected one of {}, perhaps after val_", monitor, comma_separated(names)));
}

std::vector<CallbackPtr> callbacks_for(const Arguments& arguments, const std::string& monitor) {
  std::vector<CallbackPtr> callbacks;
  if (arguments.reduce_lr)
    callbacks.push_back(ReduceLROnPlateau({.monitor = monitor, .patience = *arguments.reduce_lr}));
  if (arguments.early_stopping)
    callbacks.push_back(
        EarlyStopping({.monitor = monitor, .patience = *arguments.early_stopping, .restore_best_weights = true}));
  if (!arguments.save_best.empty())
    callbacks.push_back(ModelCheckpoint({.filepath = arguments.save_best, .monitor = monitor, .save_best_only = true}));
  if (!arguments.csv_log.empty()) callbacks.push_back(CSVLogger({arguments.csv_log}));
  if (!arguments.log_dir.empty())
    callbacks.insert(callbacks.end(), {TensorBoard({arguments.log_dir}), HtmlReport({arguments.log_dir})});
  return callbacks;
}

/// The epoch, from 0, whose weights the model has.
size_t kept_epoch(const Arguments& arguments, const History& history, const std::string& monitor) {
  if (!arguments.early_stopping) return history["loss"].size() - 1;
  const std::vector<double>& values = history[monitor];
  const Monitor judge(monitor, "auto", 0);
  const size_t best =
      std::min_element(values.begin(), values.end(), [&](double a, double b) { return judge.beats(a, b); }) -
      values.begin();
  tell(fmt::format("kept the weights of epoch {} of {}, which had the best {}", best + 1, values.size(), monitor));
  return best;
}

void print_result(const Arguments& arguments, const History& history, size_t epoch, bool validates_on_test) {
  Config lists = Config::object();
  Logs last;
  for (const auto& [name, values] : history) {
    lists.set(name, to_config(values));
    last.entry(validates_on_test && name.starts_with("val_") ? "test " + name.substr(4) : name) = values.at(epoch);
  }
  arguments.json ? print_json(Config::object({{"history", lists}})) : fmt::print("{}\n", logs_text(last));
}

}  // namespace

int train(const Arguments& arguments) {
  if (arguments.distributed) set_rank(join_ranks().rank);
  const bool is_chief = !arguments.distributed || join_ranks().rank == 0;
  check_flags(arguments);
  if (!arguments.output.empty() && is_chief) check_model_output(arguments.output);
  const Model model = open_model(arguments);
  const DataSplits data = open_data(model, arguments, true);
  if (!data.training) fail("{}: it has test data, but no training data", arguments.data);
  const bool validates_on_test = data.test && arguments.validation_split == 0;
  const bool validates = data.test || arguments.validation_split > 0;
  const std::string monitor = !arguments.monitor.empty() ? arguments.monitor : validates ? "val_loss" : "loss";
  const FitOptions options{.epochs = arguments.epochs,
                           .batch_size = arguments.batch_size,
                           .verbose = true,
                           .callbacks = callbacks_for(arguments, monitor),
                           .validation_split = arguments.validation_split,
                           .shuffle = !arguments.no_shuffle,
                           .validation_dataset = validates_on_test ? data.test : std::nullopt,
                           .checkpoint_dir = arguments.checkpoint_dir,
                           .resume = arguments.resume,
                           .checkpoint_seconds = arguments.checkpoint_seconds,
                           .is_interrupted = [] { return received_signal != 0; },
                           .distributed = arguments.distributed,
                           .sync_batch_norm = !arguments.local_batch_norm};
  prepare_for(model, arguments, *data.training, true);
  if (validates_on_test) at_place(arguments.data + ": the test data", [&] { check_dataset(model, *data.test); });
  check_monitor(model, monitor);
  if (!arguments.checkpoint_dir.empty()) catch_signals();
  History history;
  try {
    history = model.fit(*data.training, options);
  } catch (const Interrupted& interruption) {
    tell(fmt::format("{}; --resume goes on from there", interruption.what()));
    return 128 + (received_signal != 0 ? received_signal : SIGTERM);
  }
  if (!is_chief) return 0;
  if (!arguments.output.empty()) write_model(model, arguments.output), tell("saved " + arguments.output);
  if (arguments.output.empty() && arguments.save_best.empty()) tell("the model is not saved without --output");
  if (!arguments.log_dir.empty()) tell("wrote " + arguments.log_dir + "/report.html");
  print_result(arguments, history, kept_epoch(arguments, history, monitor), validates_on_test);
  return 0;
}

}  // namespace tarn::cli
