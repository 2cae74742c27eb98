#pragma once

#include "framework/models/model_impl.hpp"

namespace tarn {

/// The layer calls between a Functional model's inputs and outputs.
struct Graph {
  /// Fails if an output depends on an Input that is not among `input_symbols`.
  Graph(Symbols input_symbols, Symbols output_symbols);

  Symbols inputs;
  Symbols outputs;
  /// Each call after those that feed it.
  std::vector<const LayerCall*> calls;
  /// In the order that Keras would give them, on which the places of weights in its files depend.
  Layers layers;
  /// Where each call is in `calls`.
  std::unordered_map<const LayerCall*, size_t> positions;

  /// Set if Keras holds the inputs or the outputs in a dict, and then sorted.
  std::vector<std::string> input_keys;
  std::vector<std::string> output_keys;
};

Model make_functional(Graph graph, const std::string& name);
/// Null for any other layer.
const Graph* graph_of(const Layer& layer);

/// The keys "layers", "input_layers" and "output_layers" of a Functional config.
Config describe_graph(const Graph& graph);
/// The names of the input layers in those keys, in order.
std::vector<std::string> input_names(const Config& config);
/// From those keys; `layers` has been built from the first.
Graph read_graph(const Config& config, const Layers& layers);

}  // namespace tarn
