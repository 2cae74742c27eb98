#pragma once

#include <tarn/layer_impl.hpp>
#include <tarn/symbol.hpp>

#include <atomic>
#include <mutex>

#include "autograd/core/recording_notes.hpp"

namespace tarn {

struct Weight {
  Variable variable;
  bool is_learned = true;  ///< Whether it is trainable when its layer is.
  Regularizer regularizer{};
  std::string name{};  ///< Within its layer, such as "kernel".
};

/// What every layer has.
struct LayerState {
  std::string name;
  Flag trainable{true};
  Revision revision;  ///< Of `dtype` and `inner`, for the recordings that have called the layer.
  DType dtype = DType::float32;
  Device device;
  bool is_placed =
      false;  ///< Whether `to` has chosen the device, which then also holds for layers that are added later.
  Regularizer activity_regularizer;
  std::vector<std::string> warnings;
  bool is_users = false;
  bool has_fixed_statistics = false;  ///< Batch normalization then trains gamma and beta on its moving statistics.
  /// The layer, or one within a model, works along the first axis, so `predict` must not cut its data into batches.
  bool needs_whole_batch = false;
  /// Keras 2 saved the layer as trainable, inside a frozen model, where nothing trains.
  bool is_frozen_by_model = false;

  std::mutex build_mutex;
  std::atomic<bool> built{false};
  Specs build_inputs;

  /// The layer's own, in the order of Keras's files: the learned ones first.
  std::vector<Weight> weights;
  Variables seed_states;
  /// What a stateful layer carries from batch to batch. Checkpoints keep it, and Keras's files do not.
  Variables recurrent_states;
  /// Weights of inner layers that Keras's files repeat in front of the layer's own.
  Variables repeated_weights;
  /// Each inner layer with its key in saved files. A model's layers have empty keys, and are numbered by class.
  std::vector<std::pair<std::string, Layer>> inner;
};

/// `layer` and all the layers within it, outermost first, each once.
Layers layers_within(const Layer& layer);

/// Whether a layer of that class could have got the name by itself, as a Dense gets "dense" or "dense_7".
bool is_automatic_name(const std::string& name, const std::string& class_name);

/// "layer 'conv2d' (Conv2D)".
std::string place_of(const Layer& layer);

/// The name that Keras would give the next unnamed object of a class: conv2d, conv2d_1, ...
std::string next_name(const std::string& class_name);

/// One call of a layer in a graph.
struct LayerCall {
  Layer layer;
  mutable std::vector<Symbol> inputs;
  Config arguments;
  Specs outputs;

  /// Takes a long chain apart in a loop, where recursion would overflow the stack.
  ~LayerCall();
};

}  // namespace tarn
