#include "framework/cli/gradient.hpp"

#include <tarn/pretrained.hpp>

#include <algorithm>

#include "autograd/ops/common.hpp"
#include "framework/cli/data.hpp"
#include "framework/cli/model.hpp"
#include "framework/models/classes.hpp"
#include "framework/training/samples.hpp"

namespace tarn::cli {
namespace {

struct GradientArgs : RunFlags {
  std::string image;
  std::optional<int64_t> class_number;
  std::vector<std::string> x;
  std::vector<std::string> upstream;
  std::vector<std::string> outputs;
  int64_t batch_size = default_batch_size;

  void add_flags(CLI::App& app) {
    RunFlags::add_flags(app);
    CLI::Option* image_flag = app.add_option("IMAGE", image, "An image file, to draw Grad-CAM over");
    app.add_option("--class", class_number, "The class that Grad-CAM explains; by default the likeliest")
        ->needs(image_flag);
    add_repeated_flag(app, "--x", x, "A .npy file for each input")->excludes(image_flag);
    add_repeated_flag(app, "--upstream", upstream, "A .npy file for each output; by default the top class counts")
        ->excludes(image_flag);
    add_repeated_flag(app, "--output", outputs, "A .npy file for each input, or a .png for a saliency map")->required();
    add_batch_size_flag(app, batch_size);
  }

  CommandFiles files() const {
    CommandFiles named = RunFlags::files();
    named.inputs.add("", {image});
    named.inputs.add("--x", x);
    named.inputs.add("--upstream", upstream);
    named.outputs.add("--output", outputs);
    return named;
  }
};

Tensors load_arrays(const std::vector<std::string>& paths) {
  Tensors arrays;
  for (const std::string& path : paths) arrays.push_back(load_npy(path));
  return arrays;
}

/// From levels of 0 to 1 with a last axis of size 1, to black, red, yellow and white.
Tensor heat_colors(const Tensor& levels) {
  return 255 * ops::clip(3 * levels - ops::arange(3, DType::float32, Device::host()), 0, 1);
}

/// The largest magnitude over channels and depth, which is white at each sample's peak.
Tensor saliency_map(const Tensor& gradient, bool channels_first) {
  Tensor strength = ops::abs(gradient.to(Device::host()));
  if (strength.rank() > 2) strength = ops::max(strength, channels_first ? 1 : -1);
  while (strength.rank() > 3) strength = ops::max(strength, 1);
  while (strength.rank() < 3) strength = ops::expand_dims(strength, 1);
  strength = strength / ops::maximum(ops::max(strength, {1, 2}, true), 1e-30);

  const Shape shape = strength.shape();
  // Small maps are enlarged to about this many pixels, and less so on a sheet of many samples.
  constexpr int64_t many_samples = 64;
  const int64_t side = shape[0] > many_samples ? 32 : 128;
  constexpr int64_t signal_height = 16;  // Of a 1D map, which has a single row.
  const int64_t zoom = std::max<int64_t>(1, side / std::max(shape[1], shape[2]));
  const int64_t vertical = shape[1] == 1 ? std::max(zoom, signal_height) : zoom;
  const Tensor blocks = ops::broadcast_to(ops::reshape(strength, {shape[0], shape[1], 1, shape[2], 1}),
                                          {shape[0], shape[1], vertical, shape[2], zoom});
  const Tensor levels = ops::reshape(blocks, {shape[0], shape[1] * vertical, shape[2] * zoom, 1});
  return heat_colors(levels);
}

void check_upstream(const Tensors& upstream, const Specs& outputs) {
  if (upstream.empty()) return;
  if (upstream.size() != outputs.size()) {
    fail("the model has {} float outputs, but --upstream was given {} times", outputs.size(), upstream.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) expect_shape("the upstream", upstream[i].shape(), outputs[i].shape);
}

/// The image as the model sees it, enlarged if it is small, with the heat shining through it.
Tensor heat_over_image(const Tensor& heat, const Tensor& image, const DataFormat& format) {
  constexpr int64_t least_side = 224;
  constexpr double strongest_share = 0.6;
  const Tensor pixels = ops::slice_axis(format.channels_first() ? ops::move_axis(image, 1, -1) : image, -1, {0, 3});
  const int64_t zoom = std::max<int64_t>(1, least_side / std::max(pixels.shape()[1], pixels.shape()[2]));
  const Sizes size{zoom * pixels.shape()[1], zoom * pixels.shape()[2]};
  const Tensor levels = ops::resize(ops::expand_dims(heat, -1), size).to(DType::float32);
  const Tensor share = strongest_share * ops::sqrt(levels);
  return (1 - share) * ops::resize(pixels, size, {.interpolation = "nearest"}) +
         share * heat_colors((1 + 2 * levels) / 4);
}

void draw_grad_cam(const Model& model, const GradientArgs& args) {
  check_array_outputs(args.outputs, 1, "inputs", ".png");
  const ImageOptions options = image_options(model);
  const Tensor image = ops::expand_dims(load_image(args.image, options), 0).to(Device::host());
  const Tensor heat = grad_cam(model, image, args.class_number);
  mention_fresh_weights(model, args);
  if (ops::max(heat).item() == 0) tell("warning: no part of the image speaks for the class, so the map is empty");
  if (lowered(args.outputs[0]).ends_with(".png")) {
    save_png(args.outputs[0], heat_over_image(heat, image, options.data_format)[0]);
  } else {
    save_npy(args.outputs[0], heat);
  }
  if (args.json) print_json(Config::object({{"map_shape", to_config(heat.shape())}}));
}

int run_gradient(const GradientArgs& args) {
  if (args.x.empty() && args.image.empty()) throw UsageError("give either an image, or --x X.npy");
  const Model model = open_model(args);
  const auto numerics_check = args.start_numerics_check();
  if (!args.image.empty()) {
    draw_grad_cam(model, args);
    return exit_success;
  }
  const std::string source = comma_separated(args.x);
  Samples samples{load_arrays(args.x), load_arrays(args.upstream)};
  samples.x = in_context(source, [&] { return fitted_inputs(model, samples.x); });
  const Tensors first_batch = Samples{samples.x}.rows(0, args.batch_size).x;
  Specs outputs = in_context(source, [&] { return float_outputs(model, first_batch); });
  for (TensorSpec& output : outputs) {
    if (output.shape.rank() > 0 && samples.count() > args.batch_size) output.shape[0] = samples.count();
  }
  in_context(comma_separated(args.upstream), [&] { check_upstream(samples.y, outputs); });
  check_array_outputs(args.outputs, samples.x.size(), "inputs", ".png");
  mention_fresh_weights(model, args);

  std::vector<Tensors> parts(samples.x.size());
  for (int64_t first = 0; first == 0 || first < samples.count(); first += args.batch_size) {
    const Samples batch = samples.rows(first, first + args.batch_size);
    const Tensors gradients = in_context(source, [&] { return input_gradients(model, batch.x, batch.y); });
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(gradients[i].to(Device::host()));
  }
  Config::Items shapes;
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::string& path = args.outputs[i];
    const Tensor result = ops::concatenate(parts[i]);
    if (lowered(path).ends_with(".png")) {
      save_png(path, saliency_map(result, is_channels_first(model)));
    } else {
      save_npy(path, result);
    }
    shapes.push_back(to_config(result.shape()));
  }
  if (args.json) print_json(Config::object({{"gradient_shapes", Config::list(shapes)}}));
  return exit_success;
}

}  // namespace

Specs float_outputs(const Model& model, const Tensors& x) {
  Specs inputs;
  for (const Tensor& input : x) inputs.push_back(input.spec());
  Specs outputs = model.compute_output_specs(inputs);
  std::erase_if(outputs, [](const TensorSpec& output) { return !is_floating(output.dtype); });
  return outputs;
}

Tensors input_gradients(const Model& model, const Tensors& x, const Tensors& upstream) {
  GradientTape tape({.persistent = false, .watch_accessed_variables = false});
  const Specs specs = model.input_specs();
  Tensors inputs;
  for (size_t i = 0; i < x.size(); ++i) {
    if (!is_floating(specs[i].dtype)) fail("input {} of the model is {}, which has no gradient", i, specs[i].dtype);
    inputs.push_back(x[i].to(model.device()).to(specs[i].dtype));
    tape.watch(inputs.back());
  }
  Tensors outputs = model.call(inputs);
  std::erase_if(outputs, [](const Tensor& output) { return !is_floating(output.dtype()); });
  if (!upstream.empty()) return tape.gradients(outputs, inputs, upstream);
  const Tensor scores = outputs.at(0).rank() > 1 ? outputs[0] : ops::expand_dims(outputs[0], -1);
  return tape.gradient(ops::take_along_axis(scores, ops::expand_dims(ops::argmax(scores), -1), -1), inputs);
}

Subcommand gradient_command() {
  return make_subcommand("gradient", "Write the gradient with respect to the input, or draw Grad-CAM over an image",
                         "tarn gradient model.keras --x x.npy --output saliency.png", run_gradient);
}

}  // namespace tarn::cli
