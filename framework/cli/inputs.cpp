// Opening the model and the arrays that the flags name.

#include <charconv>

#include "backends/support/files/files.hpp"
#include "framework/cli/commands.hpp"
#include "framework/models/model_impl.hpp"

namespace tarn::cli {
namespace {

/// "28,28,1", also with brackets, spaces or x between the sizes, and None for a free one.
Shape parse_shape(const std::string& text) {
  constexpr std::string_view separators = ", x()[]";
  Shape shape;
  for (size_t start = text.find_first_not_of(separators); start != std::string::npos;) {
    const std::string word = text.substr(start, text.find_first_of(separators, start) - start);
    int64_t size = 0;
    const bool is_number =
        std::from_chars(word.data(), word.data() + word.size(), size).ptr == word.data() + word.size();
    if (!(is_number && size > 0) && word != "None" && word != "null") {
      throw UsageError(fmt::format("--input-shape {}: '{}' is not a size; expected sizes such as 28,28,1", text, word));
    }
    shape.push_back(is_number ? size : unknown);
    start = text.find_first_not_of(separators, start + word.size());
  }
  return shape;
}

Model rescaled(const Model& model, double scale) {
  const Layers layers = model.layers();
  if (std::any_of(layers.begin(), layers.end(), [](const Layer& layer) { return layer.class_name() == "Rescaling"; }))
    tell("warning: the model already has a Rescaling layer, and --rescale adds another");
  int64_t count = 0;
  const auto unused_name = [&] {
    for (;;) {
      std::string name = count++ == 0 ? "rescaling" : fmt::format("rescaling_{}", count - 1);
      if (std::none_of(layers.begin(), layers.end(), [&](const Layer& layer) { return layer.name() == name; }))
        return name;
    }
  };
  Model result =
      model.model_impl().with_front_layers([&] { return Rescaling({.scale = scale, .name = unused_name()}); });
  if (model.compile_options()) result.compile(*model.compile_options());
  result.set_data_facts(model.data_facts());
  return result;
}

}  // namespace

Model open_model(const Arguments& arguments) {
  const Device device(arguments.device);
  LoadOptions options;
  for (const std::string& text : arguments.input_shapes) options.input_shapes.push_back(parse_shape(text));
  Model model = load_model(arguments.model, options);
  if (!arguments.weights.empty()) model.load_weights(arguments.weights);
  for (const std::string& warning : model.warnings()) tell(fmt::format("warning: {}: {}", arguments.model, warning));
  if (arguments.rescale) model = rescaled(model, *arguments.rescale);
  model.to(device);
  return model;
}

void mention_fresh_weights(const Model& model, const Arguments& arguments) {
  const Variables weights = model.weights();
  if (weights.empty() || weights[0].version() > 0) return;
  tell(fmt::format("warning: {} holds no weights, so the result comes from random ones", arguments.model));
}

Tensors random_inputs(const Model& model, int64_t batch_size) {
  if (!model.built()) fail("the model has no input shape; give one with --input-shape, such as 28,28,1");
  const Layers all = layers_within(model);
  const bool looks_up =
      std::any_of(all.begin(), all.end(), [](const Layer& layer) { return layer.class_name() == "Embedding"; });
  Tensors x;
  for (const TensorSpec& spec : model.input_specs()) {
    const Shape shape = spec.shape.with(0, batch_size);
    if (!shape.is_known()) fail("the input shape {} has free sizes; fix them with --input-shape", spec.shape);
    x.push_back((is_floating(spec.dtype) && !looks_up ? random::normal(shape) : ops::round(random::uniform(shape)))
                    .to(spec.dtype));
  }
  return x;
}

Tensors load_arrays(const std::vector<std::string>& paths) {
  Tensors arrays;
  for (const std::string& path : paths) arrays.push_back(load_npy(path));
  return arrays;
}

void check_outputs(const Arguments& arguments, size_t count, std::string_view what, std::string_view other_form) {
  if (arguments.outputs.size() != count) {
    fail("the model has {} {}, but --output was given {} times", count, what, arguments.outputs.size());
  }
  for (const std::string& path : arguments.outputs) {
    for (const std::string_view form : {".csv", ".jpeg", ".jpg", ".json", ".npz", ".png", ".txt"}) {
      if (form != other_form && lowered(path).ends_with(form))
        throw UsageError(fmt::format("--output {}: expected a .npy or a {} file", path, other_form));
    }
    check_writable(path);
  }
}

}  // namespace tarn::cli
