#include <filesystem>

#include "backends/support/files/files.hpp"
#include "framework/cli/data.hpp"
#include "framework/cli/listed_files.hpp"
#include "framework/cli/model.hpp"
#include "framework/models/classes.hpp"
#include "framework/reporting/text.hpp"
#include "framework/training/batches.hpp"
#include "layers/base/layer_state.hpp"

namespace tarn::cli {
namespace {

struct PredictArgs : RunFlags {
  std::vector<std::string> paths;  ///< Of images, sounds, or folders of them.
  int64_t top = 3;
  std::vector<std::string> x;
  std::vector<std::string> outputs;
  TableFlags table;
  MediaFlags media;
  int64_t batch_size = default_batch_size;

  void add_flags(CLI::App& app) {
    RunFlags::add_flags(app);
    app.add_option("FILES", paths, "Images, sounds, or folders of them")->take_all();
    app.add_option("--top", top, "The classes to show for a file")->check(at_least_one())->capture_default_str();
    CLI::Option* x_flag = add_repeated_flag(app, "--x", x, "A .npy file for each input, or a CSV file");
    x_flag->needs(add_repeated_flag(app, "--output", outputs,
                                    "A .npy or .csv file for each output, or DIR/ for masks and images"));
    table.add_flags(app);
    for (CLI::Option* flag : media.add_flags(app)) flag->excludes(x_flag);
    add_batch_size_flag(app, batch_size);
  }

  bool writes_folder() const {
    std::error_code error;
    return !paths.empty() && outputs.size() == 1 &&
           (outputs[0].ends_with('/') || std::filesystem::is_directory(outputs[0], error));
  }

  CommandFiles files() const {
    CommandFiles named = RunFlags::files();
    named.inputs.add("--x", x);
    named.inputs.add("", paths);
    (writes_folder() ? named.output_folders : named.outputs).add("--output", outputs);
    return named;
  }
};

/// One file's result, as text and for JSON.
struct Answer {
  std::string text;
  const char* key;
  Config value;
};

Answer top_classes(const Model& model, const Tensor& predictions, int64_t top) {
  std::vector<ClassScore> scores = ranked_classes(model, predictions);
  scores.resize(std::min<int64_t>(std::ssize(scores), top));
  Config::Items classes;
  std::vector<std::string> words;
  for (const ClassScore& score : scores) {
    classes.push_back(
        Config::object({{"index", score.index}, {"name", score.name}, {"probability", score.probability}}));
    words.push_back(fmt::format("{} {:.1f}%", score.name, 100 * score.probability));
  }
  return {comma_separated(words), "classes", Config::list(classes)};
}

Answer predicted_numbers(const Model& model, const Tensor& predictions) {
  const std::vector<std::string>& names = model.data_facts().label_columns;
  const std::vector<double> values = predictions.to_vector<double>();
  std::vector<std::string> words;
  for (size_t i = 0; i < values.size(); ++i)
    words.push_back(fmt::format("{}{:.5g}", i < names.size() ? names[i] + " " : "", values[i]));
  return {comma_separated(words), "values", to_config(values)};
}

void print_answers(const Model& model, const ListedFiles& inputs, const PredictArgs& args) {
  if (class_count(model) == 0) {
    fail(
        "the model's output has shape {}; a classifier has one output of (batch, classes). --output writes any other, "
        "and --output DIR/ masks and images",
        model.output_specs().at(0).shape);
  }
  const bool gives_numbers = task_of(model) == Task::numbers;
  Config::Items entries;
  for (int64_t row = 0; row < inputs.size(); ++row) {
    const std::string& path = inputs.files()[row].path;
    const Tensor predictions = in_context(path, [&] { return model.predict(inputs.get({&row, 1}).x[0]); });
    const Answer answer =
        gives_numbers ? predicted_numbers(model, predictions) : top_classes(model, predictions, args.top);
    entries.push_back(Config::object({{"file", path}, {answer.key, answer.value}}));
    if (!args.json) fmt::print("{}: {}\n", path, answer.text);
  }
  if (args.json) print_json(Config::object({{"predictions", Config::list(entries)}}));
}

/// By content, unless the name settles it. A pipe cannot be looked into, since it is read only once.
bool is_table(const std::string& path) {
  const std::string name = lowered(path);
  if (name.ends_with(".csv") || name.ends_with(".tsv")) return true;
  std::error_code error;
  if (name.ends_with(".npy") || !std::filesystem::is_regular_file(path, error)) return false;
  const std::string start = in_context(path, [&] { return read_start(path, 8); });
  return !start.starts_with("\x93NUMPY") && !start.starts_with("PK\3\4");
}

Dataset open_inputs(const Model& model, const PredictArgs& args) {
  const std::string& path = args.x[0];
  const DataFacts& facts = model.data_facts();
  DataOptions options{.label_column = "none", .columns = facts.columns, .column_facts = facts.column_facts};
  args.table.apply_to(options);
  if (args.x.size() > 1 || !is_table(path)) {
    if (options.header || options.delimiter || options.decimal || !options.encoding.empty() ||
        !options.fill_missing.empty()) {
      throw UsageError("--header, --delimiter, --decimal, --encoding and --fill-missing need a table as the only --x");
    }
    if (!facts.column_facts.empty()) tell(table_encoding_warning);
    return open_npy_dataset(args.x, {});
  }
  const DataSplits splits = open_dataset(path, options);
  tell_notes(path, splits);
  return splits.training.value();
}

/// One row for each sample. It starts with its entry of `files`, if there are any, and perhaps goes on with the name of
/// its largest value.
void save_csv(const std::string& path, const Tensor& output, const std::vector<std::string>& names, bool names_largest,
              const std::vector<ListedFile>& files) {
  const int64_t width = output.shape().from(1).size();
  const std::vector<float> values = output.to_vector();
  const auto end_of_cell = [&](int64_t column) { return column + 1 < width ? ',' : '\n'; };
  // A label such as -1 is a number, and no formula.
  const auto cell_for = [](const std::string& name) {
    return name.find_first_not_of("0123456789", 1) == std::string::npos && name.size() > 1 && name[0] == '-'
               ? name
               : csv_cell(name, ",");
  };
  std::string text = files.empty() ? "" : "file,";
  if (names_largest) text += "class,";
  for (int64_t i = 0; i < width; ++i) {
    text += i < std::ssize(names) ? cell_for(names[i]) : fmt::format("output_{}", i);
    text += end_of_cell(i);
  }
  for (auto row = values.begin(); row != values.end(); row += width) {
    if (!files.empty()) text += csv_cell(files[(row - values.begin()) / width].path, ",") + ",";
    if (names_largest) text += cell_for(names[std::max_element(row, row + width) - row]) + ",";
    for (int64_t i = 0; i < width; ++i) text += fmt::format("{}{}", row[i], end_of_cell(i));
  }
  write_file(path, [&](const ByteSink& write) { write(text); });
}

void save_output(const Model& model, const std::string& path, const Tensor& output,
                 const std::vector<ListedFile>& files) {
  const DataFacts& facts = model.data_facts();
  const bool has_names = !facts.class_names.empty() || !facts.label_values.empty() || facts.label_columns.size() > 1;
  if (!lowered(path).ends_with(".csv")) {
    save_npy(path, output);
  } else if (class_count(model) > 0 && has_names && task_of(model) != Task::numbers) {
    save_csv(path, class_probabilities(model, output), class_names(model), task_of(model) == Task::classes, files);
  } else {
    save_csv(path, output, class_count(model) > 0 ? facts.label_columns : std::vector<std::string>(), false, files);
  }
}

void predict_arrays(const Model& model, const Dataset& data, const std::vector<ListedFile>& files,
                    const PredictArgs& args) {
  const std::string source = args.x.empty() ? "the files" : comma_separated(args.x);
  in_context(source, [&] { fitted_inputs(model, as_placeholders(data.get(0, 0).x, data.size())); });
  check_array_outputs(args.outputs, model.output_specs().size(), "outputs", ".csv");
  std::vector<Tensors> parts(args.outputs.size());
  // Inputs that are too large for memory pass through it a chunk at a time.
  const int64_t chunk =
      data.impl().is_in_memory() || model.impl().state().needs_whole_batch ? data.size() : args.batch_size;
  for (int64_t first = 0; first == 0 || first < data.size(); first += std::max<int64_t>(chunk, 1)) {
    const Tensors x = data.get(first, std::min(data.size(), first + chunk)).x;
    const Tensors outputs = in_context(source, [&] { return model.predict(x, {.batch_size = args.batch_size}); });
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(outputs[i]);
  }
  Config::Items shapes;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor output = parts[i].size() == 1 ? parts[i][0] : ops::concatenate(parts[i]);
    save_output(model, args.outputs[i], output, files);
    shapes.push_back(to_config(output.shape()));
  }
  if (args.json) print_json(Config::object({{"output_shapes", Config::list(shapes)}}));
}

void predict_files(const Model& model, const PredictArgs& args) {
  const auto inputs = std::make_shared<ListedFiles>(model, args.paths, args.media);
  if (args.writes_folder()) {
    const std::vector<std::string> written = write_images(model, *inputs, args.outputs[0]);
    if (args.json) print_json(Config::object({{"outputs", to_config(written)}}));
  } else if (args.outputs.empty()) {
    print_answers(model, *inputs, args);
  } else {
    predict_arrays(model, Dataset(inputs), inputs->files(), args);
  }
}

int run_predict(const PredictArgs& args) {
  if (args.x.empty() == args.paths.empty()) {
    throw UsageError("give either images or sounds, or --x X.npy --output Y.npy");
  }
  const Model model = open_model(args);
  const auto numerics_check = args.start_numerics_check();
  if (args.x.empty()) {
    predict_files(model, args);
  } else {
    predict_arrays(model, open_inputs(model, args), {}, args);
  }
  mention_fresh_weights(model, args);
  return exit_success;
}

}  // namespace

Subcommand predict_command() {
  return make_subcommand("predict", "Predict on images, sounds, tables or arrays", "tarn predict model.keras photo.jpg",
                         run_predict);
}

}  // namespace tarn::cli
