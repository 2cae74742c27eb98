// Attributes list the layers and each layer's datasets. Layers are paired by position, as in Keras.

#include <tarn/ops/shape.hpp>

#include "framework/io/weights.hpp"
#include "framework/model_impl.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

using Names = std::vector<std::string>;

std::string root_of(const Hdf5Reader& file) { return file.strings("", "layer_names") ? "" : "model_weights"; }
std::string within(const std::string& group, const std::string& name) {
  return group.empty() ? name : group + "/" + name;
}

Names datasets_in(const Hdf5Reader& file, const std::string& group) {
  Names paths = file.strings(group, "weight_names").value_or(Names());
  for (std::string& path : paths) path = within(group, path);
  return paths;
}

std::string fact(const Hdf5Reader& file, const char* name) {
  const Names values = file.strings(root_of(file), name).value_or(file.strings("", name).value_or(Names()));
  return values.empty() ? "" : values[0];
}

/// Theano convolves, where every other backend correlates.
void flip_kernels(const Model& model, LoadedValues& values) {
  for (const Layer& layer : layers_within(model)) {
    if (!layer.class_name().starts_with("Conv")) continue;
    values.change(layer.weights().at(0), [](Tensor kernel) {
      for (int axis = 0; axis + 2 < kernel.rank(); ++axis) kernel = ops::flip(kernel, axis);
      return kernel;
    });
  }
}

}  // namespace

bool has_legacy_weights(const Hdf5Reader& file) { return file.strings(root_of(file), "layer_names").has_value(); }

void read_legacy_weights(const Model& model, const Hdf5Reader& file, LoadedValues& values) {
  const std::string root = root_of(file);
  const std::string version = fact(file, "keras_version");
  if (version.empty() || version.starts_with("1.")) {
    fail("these are Keras 1 weights, which tarn does not read; load them in Keras 2.2 and save them again");
  }
  std::vector<Names> stored;
  for (const std::string& name : file.strings(root, "layer_names").value_or(Names())) {
    if (!file.has_group(within(root, name))) fail("the file lists a layer '{}', but has no group for it", name);
    if (Names datasets = datasets_in(file, within(root, name)); !datasets.empty())
      stored.push_back(std::move(datasets));
  }
  Layers layers = model.layers();
  std::erase_if(layers, [](const Layer& layer) { return layer.weights().empty(); });
  for (size_t i = 0; i < layers.size(); ++i) {
    if (i == stored.size()) fail("{} has weights, but the file ends after those of {} layers", place_of(layers[i]), i);
    // A nested model is one group: its trainable weights, and then the rest.
    Variables weights = layers[i].trainable_weights();
    for (const Variable& weight : layers[i].non_trainable_weights()) weights.push_back(weight);
    values.add_all(place_of(layers[i]), weights, file, stored[i]);
  }
  if (stored.size() > layers.size())
    fail("the file has weights for {} layers, but the model has {} with weights", stored.size(), layers.size());
  if (fact(file, "backend") == "theano") flip_kernels(model, values);

  const Names state = datasets_in(file, "optimizer_weights");
  if (version.starts_with("3.")) return values.add_optimizer_state(model, file, state);
  if (!state.empty() && model.compile_options())
    warn("the state of a Keras 2 optimizer is not read, so it starts afresh");
}

}  // namespace tarn
