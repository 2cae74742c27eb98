#pragma once

// The subcommands. Each prints its result to standard output, and returns the exit status.

#include <tarn/tarn.hpp>

#include "backends/support/fail.hpp"
#include "framework/training/batches.hpp"

namespace tarn::cli {

/// Every flag of every subcommand.
struct Arguments {
  std::string model;
  std::string weights;
  std::string output;  ///< A model; `outputs` are arrays.
  std::vector<std::string> input_shapes;
  std::optional<double> rescale;
  std::string device = "cpu";
  std::optional<int> threads;
  int64_t seed = 0;
  bool json = false;
  bool eager = false;
  bool no_winograd = false;
  std::vector<std::string> plugins;

  std::vector<std::string> x;
  std::vector<std::string> y;
  std::vector<std::string> upstream;
  std::string data;
  std::vector<std::string> outputs;

  int64_t epochs = 1;
  int64_t batch_size = 32;
  std::string optimizer;
  std::optional<double> learning_rate;
  std::vector<std::string> losses;
  std::vector<std::string> metrics;
  bool no_shuffle = false;
  double validation_split = 0;

  std::vector<std::string> columns;
  std::string label_column;
  std::string header;
  std::string delimiter;
  std::string decimal;
  std::string encoding;
  std::vector<std::string> class_names;
  std::string image_fit;
  int64_t data_memory = DataOptions().memory_bytes >> 20;
  std::vector<std::string> images;
  int64_t top = 3;

  std::string checkpoint_dir;
  bool resume = false;
  double checkpoint_seconds = 60;
  std::string log_dir;
  std::string csv_log;
  std::string save_best;
  std::string monitor;
  std::string monitor_mode = "auto";
  std::optional<int64_t> early_stopping;
  std::optional<int64_t> reduce_lr;
  bool distributed = false;
  bool local_batch_norm = false;

  std::string mode = "train";
  double seconds = 1;
  bool profile = false;
  bool dump_plan = false;

  std::string only_device;
  bool check = false;
};

/// Flags that do not go together, or that lack another: exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

int bench(const Arguments& arguments);
int devices(const Arguments& arguments);
int evaluate(const Arguments& arguments);
int export_model(const Arguments& arguments);
int gradcheck(const Arguments& arguments);
int gradient(const Arguments& arguments);
int predict(const Arguments& arguments);
int summary(const Arguments& arguments);
int train(const Arguments& arguments);

/// A line on standard error. Ranks after the first tell nothing but their errors.
void tell(const std::string& message);
void set_rank(int rank);
inline void print_json(const Config& result) { fmt::print("{}\n", result.dump()); }
/// One of the two, as --json says.
inline void print_result(const Arguments& arguments, const Config& json, const std::string& text) {
  fmt::print("{}", arguments.json ? json.dump() + "\n" : text);
}

/// The model on its device, with the flags applied and its warnings shown.
Model open_model(const Arguments& arguments);
/// Fails unless `write_model` could write there.
void check_model_output(const std::string& path);
/// In the format that the name's ending asks for.
void write_model(const Model& model, const std::string& path);
/// Says so if the model's weights are random.
void mention_fresh_weights(const Model& model, const Arguments& arguments);
/// Standard normal values, or zeros and ones where they serve as indices. Every input size must be known.
Tensors random_inputs(const Model& model, int64_t batch_size);

/// The outputs that have gradients, for these inputs.
Specs float_outputs(const Model& model, const Tensors& x);
/// The gradient for each input, from one upstream per float output, or else of each sample's top class.
Tensors input_gradients(const Model& model, const Tensors& x, const Tensors& upstream);

struct DeviceCheck {
  bool passed = true;
  Config::Items kernels{};
  std::string table{};
};
DeviceCheck check_device(Device device);

Tensors load_arrays(const std::vector<std::string>& paths);
DataSplits open_data(const Model& model, const Arguments& arguments, bool will_train);
/// The files of the data, for error messages.
std::string data_source(const Arguments& arguments);
/// Builds and compiles the model as far as it needs it, and checks the data against it.
void prepare_for(const Model& model, const Arguments& arguments, const Dataset& data, bool will_train);
/// Fails unless there is one writable path for each of `count` results, named as a .npy file or as `other_form`.
void check_outputs(const Arguments& arguments, size_t count, std::string_view what, std::string_view other_form);

/// Compiles the model from the flags, its own settings and the labels, in that order, and says what it picked.
void choose_settings(const Model& model, const Arguments& arguments, const Tensors& y, bool will_train);

}  // namespace tarn::cli
