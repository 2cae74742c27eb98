#include <CLI/CLI.hpp>

#include "autograd/capture/plan_cache.hpp"
#include "backends/support/files/output.hpp"
#include "framework/cli/commands.hpp"
#include "framework/cli/paths.hpp"
#include "framework/cli/streams.hpp"

namespace tarn::cli {
namespace {

using Command = int (*)(const Arguments&);

class Parser {
 public:
  Parser() {
    app_.require_subcommand(0, 1);
    app_.option_defaults()->take_last();
    app_.set_version_flag("--version", TARN_VERSION);

    model_command("summary", summary, "Show layers, shapes and parameter counts", "tarn summary model.json");

    model_command("train", train, "Fit a model", "tarn train model.json --data mnist/ --epochs 3 --output model.keras");
    data_options();
    training_options();
    current_->add_option("--epochs", arguments_.epochs, "Passes over the data")
        ->check(at_least_one())
        ->capture_default_str();
    current_->add_option("--output", arguments_.output, "A .keras file for the trained model");
    current_->add_flag("--no-shuffle", arguments_.no_shuffle, "Keep the samples in order");
    current_
        ->add_option("--validation-split", arguments_.validation_split,
                     "Validate on this share of the samples, from the end")
        ->check(CLI::Range(0.0, 1.0));

    long_run_options();

    model_command("evaluate", evaluate, "Show the loss and metrics", "tarn evaluate model.keras --x x.npy --y y.npy");
    data_options();

    model_command("predict", predict, "Classify pictures, or write predictions for arrays",
                  "tarn predict model.keras photo.jpg");
    current_->add_option("PICTURES", arguments_.images, "PNG or JPEG files")->take_all();
    current_->add_option("--top", arguments_.top, "The classes to show for a picture")
        ->check(at_least_one())
        ->capture_default_str();
    list_option("--x", arguments_.x, "A .npy file for each input, or a CSV file")
        ->needs(list_option("--output", arguments_.outputs, "A .npy or .csv file for each output"));
    table_options();
    batch_option();

    model_command("gradient", gradient, "Write the gradient with respect to the input",
                  "tarn gradient model.keras --x x.npy --output saliency.png");
    list_option("--x", arguments_.x, "A .npy file for each input")->required();
    list_option("--upstream", arguments_.upstream, "A .npy file for each output; by default the top class counts");
    list_option("--output", arguments_.outputs, "A .npy file for each input, or a .png for a saliency map")->required();
    batch_option();

    model_command("gradcheck", gradcheck, "Check the gradients of each layer and of the whole model",
                  "tarn gradcheck model.json");

    model_command("bench", bench, "Time a step on random data", "tarn bench model.json --mode train --batch-size 128");
    current_->add_option("--mode", arguments_.mode, "The step to time")
        ->check(CLI::IsMember({"train", "predict", "gradient"}))
        ->capture_default_str();
    current_->add_option("--seconds", arguments_.seconds, "How long to measure")
        ->check(CLI::Range(0.0, 1e6))
        ->capture_default_str();
    current_->add_flag("--profile", arguments_.profile, "Also give the time of each op");
    current_->add_flag("--dump-plan", arguments_.dump_plan, "Also print the captured step before and after the passes");
    batch_option();
    training_options();

    model_command("export", export_model, "Convert a model",
                  "tarn export model.json --weights weights.h5 --output model.keras");
    current_->add_option("--output", arguments_.output, "A .keras, .onnx, .weights.h5 or .json file")->required();

    command("devices", devices, "List the backends", "tarn devices --device cuda --check");
    current_->add_option("--device", arguments_.only_device, "Only this one");
    current_->add_flag("--check", arguments_.check, "Compare every kernel with the reference");
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    if (chosen_ == nullptr) throw UsageError("give a command\n\n" + app_.help());
    check_paths(arguments_);
    if (arguments_.threads) set_thread_count(*arguments_.threads);
    set_random_seed(arguments_.seed);
    set_capture_enabled(!arguments_.eager);
    set_winograd_enabled(!arguments_.no_winograd);
    for (const std::string& plugin : arguments_.plugins) load_plugin(plugin);
    return chosen_(arguments_);
  }

 private:
  static CLI::Validator at_least_one() { return CLI::Range(1, std::numeric_limits<int>::max()).description(""); }

  void command(const char* name, Command function, const char* job, const std::string& example) {
    current_ = app_.add_subcommand(name, job)->footer("Example: " + example);
    current_->callback([this, function] { chosen_ = function; });
    current_->add_flag("--json", arguments_.json, "Print the result as JSON");
    current_->add_option("--threads", arguments_.threads, "Threads for the cpu device")->check(at_least_one());
    list_option("--plugin", arguments_.plugins, "A shared library that adds a device");
  }

  void model_command(const char* name, Command function, const char* job, const std::string& example) {
    command(name, function, job, example);
    current_->add_option("MODEL", arguments_.model, "A Keras JSON config, a .keras archive or a legacy .h5 file")
        ->required();
    current_->add_option("--weights", arguments_.weights, "A .weights.h5, .h5 or .keras file to take the weights from");
    current_->add_option("--device", arguments_.device, "A name from `tarn devices`")->capture_default_str();
    current_->add_option("--seed", arguments_.seed, "For fresh weights, shuffling and dropout")->capture_default_str();
    list_option("--input-shape", arguments_.input_shapes, "The shape of one sample, such as 28,28,1, for each input");
    current_->add_option("--rescale", arguments_.rescale, "Put a layer in front that multiplies by this");
    current_->add_flag("--eager", arguments_.eager, "Run op by op, without capturing the step");
    current_->add_flag("--no-winograd", arguments_.no_winograd, "Use direct convolution only");
  }

  /// Takes one value each time it is given, so that it cannot swallow MODEL.
  CLI::Option* list_option(const char* name, std::vector<std::string>& values, const char* job) {
    return current_->add_option(name, values, job)->allow_extra_args(false)->take_all();
  }

  void batch_option() {
    current_->add_option("--batch-size", arguments_.batch_size, "Samples per step")
        ->check(at_least_one())
        ->capture_default_str();
  }

  std::vector<CLI::Option*> table_options() {
    return {
        list_option("--columns", arguments_.columns, "In a table: the inputs, with commas between")->delimiter(','),
        current_->add_option("--header", arguments_.header, "Whether a table's first row names its columns")
            ->check(CLI::IsMember({"yes", "no"})),
        current_->add_option("--delimiter", arguments_.delimiter, "Between a table's cells: a character, tab or space"),
        current_->add_option("--decimal", arguments_.decimal, "A table's decimal mark")
            ->check(CLI::IsMember({".", ","})),
        current_->add_option("--encoding", arguments_.encoding, "A table's encoding, such as shift_jis")};
  }

  void data_options() {
    CLI::Option* x = list_option("--x", arguments_.x, "A .npy file for each input");
    CLI::Option* y = list_option("--y", arguments_.y, "A .npy file of targets for each output");
    x->needs(y);
    y->needs(x);
    current_
        ->add_option("--data", arguments_.data,
                     "A folder of IDX files, CIFAR files or class folders, a .npz, or a CSV file")
        ->excludes(x);
    current_
        ->add_option("--label-column", arguments_.label_column, "In a CSV file: a name, a number from 1, first or last")
        ->excludes(x);
    for (CLI::Option* option : table_options()) option->excludes(x);
    list_option("--class-names", arguments_.class_names, "The classes in order, with commas between")->delimiter(',');
    current_->add_option("--image-fit", arguments_.image_fit, "How pictures get the model's size")
        ->check(CLI::IsMember({"stretch", "crop", "pad"}))
        ->excludes(x);
    current_->add_option("--data-memory", arguments_.data_memory, "Megabytes above which an array stays on disk")
        ->check(CLI::Range(0, 1 << 30))
        ->capture_default_str();
    list_option("--loss", arguments_.losses, "A Keras name or JSON config, for all outputs or for each");
    list_option("--metric", arguments_.metrics, "A Keras name or JSON config; replaces the model's metrics");
    batch_option();
  }

  void long_run_options() {
    CLI::Option* folder = current_->add_option("--checkpoint-dir", arguments_.checkpoint_dir,
                                               "Keep a checkpoint here; Ctrl-C writes one too");
    current_->add_flag("--resume", arguments_.resume, "Resume from the checkpoint, if there is one")->needs(folder);
    current_
        ->add_option("--checkpoint-seconds", arguments_.checkpoint_seconds,
                     "The time between checkpoints within an epoch")
        ->needs(folder)
        ->capture_default_str();
    current_->add_option("--log-dir", arguments_.log_dir, "Write TensorBoard events and report.html here");
    current_->add_option("--csv-log", arguments_.csv_log, "A CSV file with a row for each epoch");
    current_->add_option("--save-best", arguments_.save_best, "A .keras file for the model of the best epoch");
    current_
        ->add_option("--early-stopping", arguments_.early_stopping,
                     "Stop after this many epochs without gain, and keep the best weights")
        ->check(CLI::NonNegativeNumber);
    current_
        ->add_option("--reduce-lr", arguments_.reduce_lr, "Divide the rate by ten after this many epochs without gain")
        ->check(CLI::NonNegativeNumber);
    current_->add_option("--monitor", arguments_.monitor, "What those three watch; val_loss, or else loss");
    current_->add_option("--monitor-mode", arguments_.monitor_mode, "Whether the smallest or the largest value is best")
        ->check(CLI::IsMember({"min", "max"}));
    CLI::Option* shared = current_->add_flag("--distributed", arguments_.distributed,
                                             "Share each batch among the ranks of mpirun or srun");
    current_->add_flag("--local-batch-norm", arguments_.local_batch_norm, "Normalize by each rank's own samples")
        ->needs(shared);
  }

  void training_options() {
    current_->add_option("--optimizer", arguments_.optimizer, "sgd, adam, adamw, rmsprop, adagrad or a JSON config");
    current_->add_option("--learning-rate", arguments_.learning_rate, "A constant rate");
  }

  CLI::App app_{"Train and run small neural networks from Keras files", "tarn"};
  CLI::App* current_ = nullptr;
  Arguments arguments_;
  Command chosen_ = nullptr;
};

int own_rank = 0;

void report_error(const std::string& message) {
  write_standard_error(fmt::format("tarn: {}{}\n", own_rank > 0 ? fmt::format("rank {}: ", own_rank) : "", message));
}

int run_and_flush(int argc, char** argv) {
  capture::CaptureObserver observer;
  observer.on_fallback = [](const std::string& reason) {
    tell("warning: a step cannot be recorded, so it runs op by op, which is slower: " + reason);
  };
  try {
    const int status = Parser().run(argc, argv);
    check_standard_output();
    return status;
  } catch (const std::system_error&) {
    check_standard_output();  // fmt throws this when it cannot print, without saying where to.
    throw;
  }
}

}  // namespace

void set_rank(int rank) { own_rank = rank; }

void tell(const std::string& message) {
  if (own_rank == 0) write_standard_error(fmt::format("tarn: {}\n", message));
}

}  // namespace tarn::cli

int main(int argc, char** argv) {
  using namespace tarn::cli;
  guard_standard_streams();
  try {
    return run_and_flush(argc, argv);
  } catch (const UsageError& error) {
    report_error(error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    report_error("error: out of memory");
  } catch (const std::exception& error) {
    report_error(std::string("error: ") + error.what());
  }
  return 1;
}
