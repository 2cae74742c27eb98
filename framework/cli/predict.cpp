#include "framework/classes.hpp"
#include "framework/cli/commands.hpp"
#include "framework/data/files.hpp"
#include "framework/text.hpp"

namespace tarn::cli {
namespace {

void classify(const Model& model, const Arguments& arguments) {
  Config::Items entries;
  for (const std::string& path : arguments.images) {
    std::vector<ClassScore> scores = classify_image(model, path);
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

Dataset open_inputs(const Model& model, const Arguments& arguments) {
  const std::string& path = arguments.x[0];
  if (arguments.x.size() > 1 || !(lowered(path).ends_with(".csv") || lowered(path).ends_with(".tsv")))
    return open_npy_dataset(arguments.x, {});
  const DataSplits splits = open_dataset(
      path,
      {.label_column = "none", .columns = arguments.columns.empty() ? model.data_facts().columns : arguments.columns});
  for (const std::string& note : splits.notes) tell(fmt::format("{}: {}", path, note));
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
  has_classes ? save_csv(path, class_probabilities(model, output), class_names(model)) : save_csv(path, output, {});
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
  arguments.images.empty() ? predict_arrays(model, arguments) : classify(model, arguments);
  mention_fresh_weights(model, arguments);
  return 0;
}

}  // namespace tarn::cli
