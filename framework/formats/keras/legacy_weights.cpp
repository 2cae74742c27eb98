// Attributes list the layers and each layer's datasets. Layers are paired by position, as in Keras.

#include <tarn/ops/shape.hpp>

#include <algorithm>

#include "framework/formats/keras/weight_names.hpp"
#include "framework/formats/keras/weights.hpp"
#include "framework/models/model_impl.hpp"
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

std::string text_attribute(const Hdf5Reader& file, const char* name) {
  const Names values = file.strings(root_of(file), name).value_or(file.strings("", name).value_or(Names()));
  return values.empty() ? "" : values[0];
}

/// A layer's weights as Keras lists them in a group: the trainable ones, and then the rest.
struct ListedWeights {
  Variables trainable;
  Variables rest;

  Variables all() const {
    Variables listed;
    for (const Variables* part : {&trainable, &rest}) {
      for (const Variable& weight : *part) {
        if (std::find(listed.begin(), listed.end(), weight) == listed.end()) listed.push_back(weight);
      }
    }
    return listed;
  }
};

/// Keras 2 asks each inner layer in turn, and a frozen layer counts all that it holds among the rest.
ListedWeights keras2_order(const Layer& layer) {
  const LayerState& state = layer.impl().state();
  ListedWeights listed;
  for (const Weight& weight : state.weights) {
    Variables& part = weight.is_learned ? listed.trainable : listed.rest;
    part.push_back(weight.variable);
  }
  for (const auto& inner : state.inner) {
    const ListedWeights part = keras2_order(inner.second);
    listed.trainable.insert(listed.trainable.end(), part.trainable.begin(), part.trainable.end());
    listed.rest.insert(listed.rest.end(), part.rest.begin(), part.rest.end());
  }
  if (state.trainable.get() || state.is_frozen_by_model) return listed;
  return {{}, listed.all()};
}

/// Keras 3 asks each variable, unless the layer that has the group is frozen.
ListedWeights keras3_order(const Layer& layer) {
  if (!layer.trainable()) return {{}, layer.weights()};
  return {layer.trainable_weights(), layer.non_trainable_weights()};
}

/// The weights in the order of `names`, if each has exactly one of them. This order is surer than the one that follows
/// from the `trainable` flags, since Keras 2 does not save the flag of every model.
std::optional<Variables> in_order_of_names(const Layer& layer, const Names& names) {
  const std::vector<PairedWeight> pairs = pair_by_name(layer, names);
  if (pairs.size() != names.size()) return std::nullopt;
  Variables weights(names.size());
  for (const PairedWeight& pair : pairs) {
    if (!pair.stored) return std::nullopt;
    weights[*pair.stored] = pair.variable;
  }
  return weights;
}

/// The weights of `layer` in the order of its group, whose datasets have these names.
Variables in_stored_order(const Layer& layer, Names names, bool is_files_model, bool is_keras3) {
  // Within one layer, "gamma" and "beta" say enough, whatever the layer was called. No config records that only one
  // of them was frozen, which changes their order.
  const bool is_single = layer.impl().state().inner.empty();
  if (is_single) {
    for (std::string& name : names) name = layer.name() + "/" + name.substr(name.rfind('/') + 1);
  }
  if (is_single || is_files_model) {
    if (std::optional<Variables> weights = in_order_of_names(layer, names)) return *weights;
  }
  return (is_keras3 ? keras3_order(layer) : keras2_order(layer)).all();
}

/// Theano convolves, where every other backend correlates.
void flip_kernels(const Model& model, LoadedValues& values) {
  for (const Layer& layer : layers_within(model)) {
    if (!layer.class_name().starts_with("Conv")) continue;
    // A ConvLSTM's two kernels are its cell's.
    for (const Weight& weight : layer.impl().state().weights) {
      values.change(weight.variable, [](Tensor kernel) {
        for (int axis = 0; axis + 2 < kernel.rank(); ++axis) kernel = ops::flip(kernel, axis);
        return kernel;
      });
    }
  }
}

}  // namespace

bool has_legacy_weights(const Hdf5Reader& file) { return file.strings(root_of(file), "layer_names").has_value(); }

void read_legacy_weights(const Model& model, const Hdf5Reader& file, bool is_files_model, LoadedValues& values) {
  const std::string root = root_of(file);
  const std::string version = text_attribute(file, "keras_version");
  if (version.empty() || version.starts_with("1.")) {
    fail("these are Keras 1 weights, which tarn does not read; load them in Keras 2.2 and save them again");
  }
  std::vector<Names> stored;
  std::vector<Names> stored_names;
  for (const std::string& name : file.strings(root, "layer_names").value_or(Names())) {
    if (!file.has_group(within(root, name))) fail("the file lists a layer '{}', but has no group for it", name);
    Names names = file.strings(within(root, name), "weight_names").value_or(Names());
    if (names.empty()) continue;
    stored.push_back(datasets_in(file, within(root, name)));
    stored_names.push_back(std::move(names));
  }
  Layers layers = model.layers();
  std::erase_if(layers, [](const Layer& layer) { return layer.weights().empty(); });
  for (size_t i = 0; i < layers.size(); ++i) {
    if (i == stored.size()) fail("{} has weights, but the file ends after those of {} layers", place_of(layers[i]), i);
    const Variables weights = in_stored_order(layers[i], stored_names[i], is_files_model, version.starts_with("3."));
    values.add_all(place_of(layers[i]), weights, file, stored[i]);
  }
  if (stored.size() > layers.size()) {
    fail("the file has weights for {} layers, but the model has {} with weights", stored.size(), layers.size());
  }
  for (const std::string& dataset : file.datasets()) {
    if (dataset.starts_with(within(root, "")) && !dataset.starts_with("optimizer_weights/")) {
      values.require_used(dataset);
    }
  }
  if (text_attribute(file, "backend") == "theano") flip_kernels(model, values);

  const Names state = datasets_in(file, "optimizer_weights");
  if (version.starts_with("3.")) {
    values.add_optimizer_state(model, file, state);
  } else if (!state.empty() && model.compile_options()) {
    warn("the state of a Keras 2 optimizer is not read, so it starts afresh");
  }
}

}  // namespace tarn
