#include <filesystem>

#include "backends/support/files/files.hpp"
#include "framework/cli/data.hpp"
#include "framework/cli/model.hpp"
#include "framework/data/images/images.hpp"
#include "framework/models/classes.hpp"
#include "framework/reporting/text.hpp"
#include "framework/training/batches.hpp"
#include "layers/base/layer_state.hpp"

namespace tarn::cli {
namespace {

struct PredictArgs : RunFlags {
  std::vector<std::string> images;
  int64_t top = 3;
  std::vector<std::string> x;
  std::vector<std::string> outputs;
  TableFlags table;
  int64_t batch_size = default_batch_size;

  void add_flags(CLI::App& app) {
    RunFlags::add_flags(app);
    app.add_option("IMAGES", images, "PNG or JPEG files")->take_all();
    app.add_option("--top", top, "The classes to show for an image")->check(at_least_one())->capture_default_str();
    CLI::Option* x_flag = add_repeated_flag(app, "--x", x, "A .npy file for each input, or a CSV file");
    x_flag->needs(add_repeated_flag(app, "--output", outputs, "A .npy or .csv file for each output"));
    table.add_flags(app);
    add_batch_size_flag(app, batch_size);
  }

  CommandFiles files() const {
    CommandFiles named = RunFlags::files();
    named.inputs.add("--x", x);
    named.inputs.add("", images);
    named.outputs.add("--output", outputs);
    return named;
  }
};

/// Names every file that cannot be read, so that one run shows everything that needs mending.
void check_readable(const std::vector<std::string>& paths, const ImageOptions& options) {
  check_image_options(options);
  std::vector<std::string> faults;
  for (const std::string& path : paths) {
    try {
      read_image(path, options);
    } catch (const Error& error) {
      faults.emplace_back(error.what());
    }
  }
  report_unreadable(faults);
}

void classify(const Model& model, const PredictArgs& args) {
  Config::Items entries;
  for (auto next = args.images.begin(); next != args.images.end(); ++next) {
    const std::string& path = *next;
    std::vector<ClassScore> scores;
    try {
      scores = classify_image(model, path);
    } catch (const Error&) {
      check_readable({next, args.images.end()}, image_options(model));
      throw;
    }
    scores.resize(std::min<int64_t>(std::ssize(scores), args.top));
    Config::Items classes;
    std::vector<std::string> words;
    for (const ClassScore& score : scores) {
      classes.push_back(
          Config::object({{"index", score.index}, {"name", score.name}, {"probability", score.probability}}));
      words.push_back(fmt::format("{} {:.1f}%", score.name, 100 * score.probability));
    }
    entries.push_back(Config::object({{"file", path}, {"classes", Config::list(classes)}}));
    if (!args.json) fmt::print("{}: {}\n", path, comma_separated(words));
  }
  if (args.json) print_json(Config::object({{"predictions", Config::list(entries)}}));
}

/// By content, unless the name settles it. A pipe cannot be looked into, since it is read only once.
bool is_table(const std::string& path) {
  const std::string name = lowered(path);
  if (name.ends_with(".csv") || name.ends_with(".tsv")) return true;
  std::error_code error;
  if (name.ends_with(".npy") || !std::filesystem::is_regular_file(path, error)) return false;
  const std::string start = at_place(path, [&] { return read_start(path, 8); });
  return !start.starts_with("\x93NUMPY") && !start.starts_with("PK\3\4");
}

Dataset open_inputs(const Model& model, const PredictArgs& args) {
  const std::string& path = args.x[0];
  DataOptions options = args.table.options();
  if (args.x.size() > 1 || !is_table(path)) {
    if (options.header || options.delimiter || options.decimal || !options.encoding.empty()) {
      throw UsageError("--header, --delimiter, --decimal and --encoding need a table as the only --x");
    }
    return open_npy_dataset(args.x, {});
  }
  options.label_column = "none";
  if (options.columns.empty()) options.columns = model.data_facts().columns;
  const DataSplits splits = open_dataset(path, options);
  tell_notes(path, splits);
  return splits.training.value();
}

/// One row for each sample. It starts with its entry of `files`, if there are any, and with `names` goes on with the
/// name of the largest value's class.
void save_csv(const std::string& path, const Tensor& output, const std::vector<std::string>& names,
              const std::vector<std::string>& files) {
  const int64_t width = output.shape().from(1).size();
  const std::vector<float> values = output.to_vector();
  const auto end_of_cell = [&](int64_t column) { return column + 1 < width ? ',' : '\n'; };
  std::string text = files.empty() ? "" : "file,";
  if (!names.empty()) text += "class,";
  for (int64_t i = 0; i < width; ++i) {
    text += names.empty() ? fmt::format("output_{}", i) : csv_cell(names[i], ",");
    text += end_of_cell(i);
  }
  for (auto row = values.begin(); row != values.end(); row += width) {
    if (!files.empty()) text += csv_cell(files[(row - values.begin()) / width], ",") + ",";
    if (!names.empty()) text += csv_cell(names[std::max_element(row, row + width) - row], ",") + ",";
    for (int64_t i = 0; i < width; ++i) text += fmt::format("{}{}", row[i], end_of_cell(i));
  }
  write_file(path, [&](const ByteSink& write) { write(text); });
}

void save_output(const Model& model, const std::string& path, const Tensor& output,
                 const std::vector<std::string>& files) {
  if (!lowered(path).ends_with(".csv")) {
    save_npy(path, output);
  } else if (class_count(model) > 0 && !model.data_facts().class_names.empty()) {
    save_csv(path, class_probabilities(model, output), class_names(model), files);
  } else {
    save_csv(path, output, {}, files);
  }
}

/// Reads each file when it is needed.
class ListedImages final : public DatasetImpl {
 public:
  ListedImages(std::vector<std::string> paths, ImageOptions options)
      : paths_(std::move(paths)), options_(std::move(options)) {
    check_readable(paths_, options_);
  }

  int64_t size() const override { return std::ssize(paths_); }

  Examples get(std::span<const int64_t> rows) const override {
    Tensors images;
    for (const int64_t row : rows) images.push_back(load_image(paths_[row], options_));
    if (images.empty()) return {{ops::slice(ops::expand_dims(load_image(paths_[0], options_), 0), {{0, 0}})}};
    return {{at_place("the images differ in size", [&] { return ops::stack(images); })}};
  }

 private:
  std::vector<std::string> paths_;
  ImageOptions options_;
};

void predict_arrays(const Model& model, const PredictArgs& args) {
  const std::string source = args.x.empty() ? "the images" : comma_separated(args.x);
  const Dataset data = args.x.empty() ? Dataset(std::make_shared<ListedImages>(args.images, image_options(model)))
                                      : open_inputs(model, args);
  at_place(source, [&] { fitted_inputs(model, as_placeholders(data.get(0, 0).x, data.size())); });
  check_array_outputs(args.outputs, model.output_specs().size(), "outputs", ".csv");
  std::vector<Tensors> parts(args.outputs.size());
  // Inputs that are too large for memory pass through it a chunk at a time.
  const int64_t chunk =
      data.impl().is_in_memory() || model.impl().state().needs_whole_batch ? data.size() : args.batch_size;
  for (int64_t first = 0; first == 0 || first < data.size(); first += std::max<int64_t>(chunk, 1)) {
    const Tensors x = data.get(first, std::min(data.size(), first + chunk)).x;
    const Tensors outputs = at_place(source, [&] { return model.predict(x, {.batch_size = args.batch_size}); });
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(outputs[i]);
  }
  Config::Items shapes;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor output = parts[i].size() == 1 ? parts[i][0] : ops::concatenate(parts[i]);
    save_output(model, args.outputs[i], output, args.images);
    shapes.push_back(to_config(output.shape()));
  }
  if (args.json) print_json(Config::object({{"output_shapes", Config::list(shapes)}}));
}

int run_predict(const PredictArgs& args) {
  if (args.x.empty() == args.images.empty()) {
    throw UsageError("give either images, or --x X.npy --output Y.npy");
  }
  const Model model = open_model(args);
  const auto numerics_check = args.start_numerics_check();
  if (!args.outputs.empty()) {
    predict_arrays(model, args);
  } else {
    classify(model, args);
  }
  mention_fresh_weights(model, args);
  return exit_success;
}

}  // namespace

Subcommand predict_command() {
  return make_subcommand("predict", "Classify images, or write predictions for arrays",
                         "tarn predict model.keras photo.jpg", run_predict);
}

}  // namespace tarn::cli
