#include <filesystem>

#include "backends/support/files/files.hpp"
#include "framework/cli/data.hpp"
#include "framework/data/images/images.hpp"
#include "framework/models/classes.hpp"
#include "framework/reporting/text.hpp"

namespace tarn::cli {
namespace {

/// Names all the files that are not, so that one run shows everything that needs mending.
void check_readable(const std::vector<std::string>& paths, const ImageOptions& options) {
  check_image_options(options);
  std::vector<std::string> faults;
  for (const std::string& path : paths) {
    try {
      read_picture(path, options);
    } catch (const Error& error) {
      faults.emplace_back(error.what());
    }
  }
  report_unreadable(faults);
}

void classify(const Model& model, const Arguments& arguments) {
  Config::Items entries;
  for (auto next = arguments.images.begin(); next != arguments.images.end(); ++next) {
    const std::string& path = *next;
    std::vector<ClassScore> scores;
    try {
      scores = classify_image(model, path);
    } catch (const Error&) {
      check_readable({next, arguments.images.end()}, image_options(model));
      throw;
    }
    scores.resize(std::min<int64_t>(std::ssize(scores), arguments.top));
    Config::Items classes;
    std::vector<std::string> words;
    for (const ClassScore& score : scores) {
      classes.push_back(
          Config::object({{"index", score.index}, {"name", score.name}, {"probability", score.probability}}));
      words.push_back(fmt::format("{} {:.1f}%", score.name, 100 * score.probability));
    }
    entries.push_back(Config::object({{"file", path}, {"classes", Config::list(classes)}}));
    if (!arguments.json) fmt::print("{}: {}\n", path, comma_separated(words));
  }
  if (arguments.json) print_json(Config::object({{"predictions", Config::list(entries)}}));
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

Dataset open_inputs(const Model& model, const Arguments& arguments) {
  const std::string& path = arguments.x[0];
  DataOptions options = table_options(arguments);
  if (arguments.x.size() > 1 || !is_table(path)) {
    if (options.header || options.delimiter || options.decimal || !options.encoding.empty())
      throw UsageError("--header, --delimiter, --decimal and --encoding need a table as the only --x");
    return open_npy_dataset(arguments.x, {});
  }
  options.label_column = "none";
  if (options.columns.empty()) options.columns = model.data_facts().columns;
  const DataSplits splits = open_dataset(path, options);
  tell_notes(path, splits);
  return splits.training.value();
}

/// One row for each sample. With `names`, it starts with the name of the largest value's class.
void save_csv(const std::string& path, const Tensor& output, const std::vector<std::string>& names) {
  const int64_t width = output.shape().from(1).size();
  const std::vector<float> values = output.to_vector();
  std::string text = names.empty() ? "" : "class,";
  for (int64_t i = 0; i < width; ++i)
    text += (names.empty() ? fmt::format("output_{}", i) : csv_cell(names[i], ",")) + (i + 1 < width ? "," : "\n");
  for (auto row = values.begin(); row != values.end(); row += width) {
    if (!names.empty()) text += csv_cell(names[std::max_element(row, row + width) - row], ",") + ",";
    for (int64_t i = 0; i < width; ++i) text += fmt::format("{}{}", row[i], i + 1 < width ? ',' : '\n');
  }
  write_file(path, [&](const ByteSink& write) { write(text); });
}

void save_output(const Model& model, const std::string& path, const Tensor& output) {
  if (!lowered(path).ends_with(".csv")) return save_npy(path, output);
  const bool has_classes = class_count(model) > 0 && !model.data_facts().class_names.empty();
  if (has_classes) {
    save_csv(path, class_probabilities(model, output), class_names(model));
  } else {
    save_csv(path, output, {});
  }
}

void predict_arrays(const Model& model, const Arguments& arguments) {
  const std::string source = comma_separated(arguments.x);
  const Dataset data = open_inputs(model, arguments);
  at_place(source, [&] { fitted_inputs(model, as_placeholders(data.get(0, 0).x, data.size())); });
  check_outputs(arguments, model.output_specs().size(), "outputs", ".csv");
  std::vector<Tensors> parts(arguments.outputs.size());
  // Inputs that are too large for memory pass through it a piece at a time.
  const int64_t piece = data.impl().is_in_memory() ? data.size() : arguments.batch_size;
  for (int64_t first = 0; first == 0 || first < data.size(); first += std::max<int64_t>(piece, 1)) {
    const Tensors x = data.get(first, std::min(data.size(), first + piece)).x;
    const Tensors outputs = at_place(source, [&] { return model.predict(x, {.batch_size = arguments.batch_size}); });
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(outputs[i]);
  }
  Config::Items shapes;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor output = ops::concatenate(parts[i]);
    save_output(model, arguments.outputs[i], output);
    shapes.push_back(to_config(output.shape()));
  }
  if (arguments.json) print_json(Config::object({{"output_shapes", Config::list(shapes)}}));
}

}  // namespace

int predict(const Arguments& arguments) {
  if (arguments.x.empty() == arguments.images.empty() || arguments.x.empty() != arguments.outputs.empty())
    throw UsageError("give either pictures, or --x X.npy --output Y.npy");
  const Model model = open_model(arguments);
  if (arguments.images.empty()) {
    predict_arrays(model, arguments);
  } else {
    classify(model, arguments);
  }
  mention_fresh_weights(model, arguments);
  return 0;
}

}  // namespace tarn::cli
