#include "framework/cli/model.hpp"

#include <algorithm>
#include <charconv>

#include "backends/support/files/files.hpp"
#include "framework/models/model_config.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/config/names.hpp"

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

bool has_layer_of_class(const Layers& layers, std::string_view class_name) {
  return std::ranges::any_of(layers, [&](const Layer& layer) { return layer.class_name() == class_name; });
}

/// The model with a Rescaling layer behind each input.
Model rescaled(const Model& model, double scale) {
  const Layers layers = model.layers();
  if (has_layer_of_class(layers, "Rescaling")) {
    tell("warning: the model already has a Rescaling layer, and --rescale adds another");
  }
  int64_t count = 0;
  const auto unused_name = [&] {
    while (true) {
      std::string name = count == 0 ? "rescaling" : fmt::format("rescaling_{}", count);
      ++count;
      if (std::ranges::find(layers, name, &Layer::name) == layers.end()) return name;
    }
  };
  Model result =
      model.model_impl().with_front_layers([&] { return Rescaling({.scale = scale, .name = unused_name()}); });
  if (model.compile_options()) result.compile(*model.compile_options());
  result.set_data_facts(model.data_facts());
  return result;
}

void add_replacement(const std::string& text, LoadOptions& options) {
  const size_t sign = text.find('=');
  if (sign == 0 || sign == std::string::npos) {
    throw UsageError(
        fmt::format(R"(--replace {}: expected NAME=JSON, such as 'lambda={{"class_name": "Identity"}}')", text));
  }
  const std::string name = text.substr(0, sign);
  if (options.replacements.contains(name)) throw UsageError(fmt::format("--replace names '{}' twice", name));
  in_context("--replace " + name, [&] {
    Config description = Config::parse(text.substr(sign + 1));
    check_options_are_nested(description);
    Config config = description["config"];
    config.set("name", name);
    description.set("config", config);
    options.replacements.emplace(name, replacement_from_config(description));
  });
}

void check_replacements_are_used(const Model& model, const LoadOptions& options) {
  const Layers layers = layers_within(model);
  std::vector<std::string> names;
  for (const Layer& layer : layers) names.push_back(layer.name());
  for (const auto& [name, layer] : options.replacements) {
    if (std::ranges::count(layers, layer) == 0)
      fail("--replace: the model has no layer named '{}'{}", name, suggestion(name, names));
  }
}

}  // namespace

void ModelFlags::add_flags(CLI::App& app) {
  CommonFlags::add_flags(app);
  app.add_option("MODEL", model,
                 "A Keras JSON config, a .keras, .h5, .onnx or .safetensors file, or a model hub's folder")
      ->required();
  CLI::Option* weights_flag =
      app.add_option("--weights", weights, "A .weights.h5, .h5, .keras or .safetensors file to take the weights from");
  app.add_flag("--skip-mismatch", skip_mismatch, "Leave out the weights that have other shapes there")
      ->needs(weights_flag);
  app.add_option("--device", device, "A name from `tarn devices`")->capture_default_str();
  add_precision_flag(app, precision);
  app.add_option("--seed", seed, "For fresh weights, shuffling and dropout")->capture_default_str();
  add_repeated_flag(app, "--input-shape", input_shapes, "The shape of one sample, such as 28,28,1, for each input");
  add_repeated_flag(app, "--replace", replacements,
                    "NAME=JSON: a layer to put in the place of the named one, such as a Lambda");
  app.add_option("--rescale", rescale, "Put a layer in front that multiplies by this");
  app.add_flag("--eager", eager, "Run op by op, without capturing the step");
  app.add_flag("--no-winograd", no_winograd, "Use direct convolution only");
}

CommandFiles ModelFlags::files() const {
  CommandFiles named = CommonFlags::files();
  named.inputs.add_model("MODEL", model);
  named.inputs.add_model("--weights", weights);
  return named;
}

void ModelFlags::apply() const {
  set_random_seed(seed);
  set_capture_enabled(!eager);
  set_winograd_enabled(!no_winograd);
  CommonFlags::apply();
}

void RunFlags::add_flags(CLI::App& app) {
  ModelFlags::add_flags(app);
  app.add_flag("--check-numerics", check_numerics,
               "Run op by op, and name the layer and op that first give NaN or inf");
}

std::unique_ptr<NumericsCheck> RunFlags::start_numerics_check() const {
  return check_numerics ? std::make_unique<NumericsCheck>() : nullptr;
}

Model open_model(const ModelFlags& flags) {
  const Device device(flags.device);
  apply_precision(device, flags.precision);
  LoadOptions options;
  for (const std::string& text : flags.input_shapes) options.input_shapes.push_back(parse_shape(text));
  for (const std::string& text : flags.replacements) add_replacement(text, options);
  Model model = load_model(flags.model, options);
  check_replacements_are_used(model, options);
  if (!flags.weights.empty()) model.load_weights(flags.weights, {.skip_mismatch = flags.skip_mismatch});
  for (const std::string& warning : model.warnings()) tell(fmt::format("warning: {}: {}", flags.model, warning));
  if (flags.rescale) model = rescaled(model, *flags.rescale);
  model.to(device);
  return model;
}

void mention_fresh_weights(const Model& model, const ModelFlags& flags) {
  const Variables weights = model.weights();
  if (weights.empty() || weights[0].version() > 0) return;
  tell(fmt::format("warning: {} holds no weights, so the result comes from random ones", flags.model));
}

Tensors random_inputs(const Model& model, int64_t batch_size) {
  if (!model.built()) fail("the model has no input shape; give one with --input-shape, such as 28,28,1");
  const Layers layers = layers_within(model);
  const bool takes_indices = has_layer_of_class(layers, "Embedding") || has_layer_of_class(layers, "CategoryEncoding");
  Tensors x;
  for (const TensorSpec& spec : model.input_specs()) {
    const Shape shape = spec.shape.with(0, batch_size);
    if (!shape.is_known()) fail("the input shape {} has free sizes; fix them with --input-shape", spec.shape);
    const bool is_continuous = is_floating(spec.dtype) && !takes_indices;
    const Tensor values = is_continuous ? random::normal(shape) : ops::round(random::uniform(shape));
    x.push_back(values.to(spec.dtype).to(model.device()));
  }
  return x;
}

void check_model_output(const std::string& path) {
  const std::array endings{".keras", ".safetensors", ".onnx", ".c", ".weights.h5", ".json"};
  if (std::ranges::none_of(endings, [&](const char* ending) { return path.ends_with(ending); })) {
    throw UsageError(fmt::format(
        "--output {}: expected a name that ends in .keras, .safetensors, .onnx, .c, .weights.h5 or .json", path));
  }
  check_writable(path);
}

void add_no_optimizer_flag(CLI::App& app, bool& no_optimizer) {
  app.add_flag("--no-optimizer", no_optimizer, "Save without the optimizer's state");
}

void write_model(const Model& model, const std::string& path, const SaveOptions& options) {
  if (path.ends_with(".json")) {
    write_file(path, [&](const ByteSink& write) { write(model.to_json(2) + "\n"); });
  } else if (path.ends_with(".onnx")) {
    model.export_onnx(path);
  } else if (path.ends_with(".keras") || path.ends_with(".safetensors")) {
    model.save(path, options);
  } else {
    model.save_weights(path, options);
  }
}

}  // namespace tarn::cli
