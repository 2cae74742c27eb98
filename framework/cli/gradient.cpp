#include "framework/cli/gradient.hpp"

#include <algorithm>

#include "autograd/ops/common.hpp"
#include "framework/cli/data.hpp"
#include "framework/cli/model.hpp"
#include "framework/models/classes.hpp"
#include "framework/training/samples.hpp"

namespace tarn::cli {
namespace {

struct GradientArgs : RunFlags {
  std::vector<std::string> x;
  std::vector<std::string> upstream;
  std::vector<std::string> outputs;
  int64_t batch_size = default_batch_size;

  void add_flags(CLI::App& app) {
    RunFlags::add_flags(app);
    add_repeated_flag(app, "--x", x, "A .npy file for each input")->required();
    add_repeated_flag(app, "--upstream", upstream, "A .npy file for each output; by default the top class counts");
    add_repeated_flag(app, "--output", outputs, "A .npy file for each input, or a .png for a saliency map")->required();
    add_batch_size_flag(app, batch_size);
  }

  CommandFiles files() const {
    CommandFiles named = RunFlags::files();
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

/// The largest magnitude over channels and depth, from black through red and yellow to white at each sample's peak.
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
  return 255 * ops::clip(3 * levels - ops::arange(3, DType::float32, Device::host()), 0, 1);
}

void check_upstream(const Tensors& upstream, const Specs& outputs) {
  if (upstream.empty()) return;
  if (upstream.size() != outputs.size()) {
    fail("the model has {} float outputs, but --upstream was given {} times", outputs.size(), upstream.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) expect_shape("the upstream", upstream[i].shape(), outputs[i].shape);
}

int run_gradient(const GradientArgs& args) {
  const Model model = open_model(args);
  const auto numerics_check = args.start_numerics_check();
  const std::string source = comma_separated(args.x);
  Samples samples{load_arrays(args.x), load_arrays(args.upstream)};
  samples.x = at_place(source, [&] { return fitted_inputs(model, samples.x); });
  const Tensors first_batch = Samples{samples.x}.rows(0, args.batch_size).x;
  Specs outputs = at_place(source, [&] { return float_outputs(model, first_batch); });
  for (TensorSpec& output : outputs) {
    if (output.shape.rank() > 0 && samples.count() > args.batch_size) output.shape[0] = samples.count();
  }
  at_place(comma_separated(args.upstream), [&] { check_upstream(samples.y, outputs); });
  check_array_outputs(args.outputs, samples.x.size(), "inputs", ".png");
  mention_fresh_weights(model, args);

  std::vector<Tensors> parts(samples.x.size());
  for (int64_t first = 0; first == 0 || first < samples.count(); first += args.batch_size) {
    const Samples batch = samples.rows(first, first + args.batch_size);
    const Tensors gradients = at_place(source, [&] { return input_gradients(model, batch.x, batch.y); });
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
  return make_subcommand("gradient", "Write the gradient with respect to the input",
                         "tarn gradient model.keras --x x.npy --output saliency.png", run_gradient);
}

}  // namespace tarn::cli
