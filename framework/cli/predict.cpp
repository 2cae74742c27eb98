#include "framework/cli/commands.hpp"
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

void predict_arrays(const Model& model, const Arguments& arguments) {
  const std::string source = comma_separated(arguments.x);
  const Dataset data = open_npy_dataset(arguments.x, {});
  at_place(source, [&] { fitted_inputs(model, as_placeholders(data.get(0, 0).x, data.size())); });
  check_outputs(arguments, model.output_specs().size(), "outputs");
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
    save_npy(arguments.outputs[i], output);
    shapes.push_back(to_config(output.shape()));
  }
  if (arguments.json) print_json(Config::object({{"output_shapes", Config::list(shapes)}}));
}

}  // namespace

int predict(const Arguments& arguments) {
  if (arguments.x.empty() == arguments.images.empty())
    throw UsageError("give either pictures, or --x X.npy --output Y.npy");
  const Model model = open_model(arguments);
  arguments.images.empty() ? predict_arrays(model, arguments) : classify(model, arguments);
  mention_fresh_weights(model, arguments);
  return 0;
}

}  // namespace tarn::cli
