// Which layer feeds which, for summaries and drawings.
#pragma once

#include "framework/models/graph.hpp"

namespace tarn {

/// One output of one call of a layer. Both numbers count from 0, and calls count within one model.
struct Source {
  Layer layer;
  size_t call = 0;
  size_t output = 0;
};

class Connections {
 public:
  /// The model's input shapes must be known.
  explicit Connections(const Model& model);

  const Graph& graph() const { return graph_; }
  /// How often the model calls the layer. A shared layer has several calls.
  size_t call_count(const Layer& layer) const;
  /// Which of its layer's calls this is, from 0.
  size_t number_of(const LayerCall& call) const { return numbers_.at(&call); }

  /// For each call of the layer, where its inputs come from.
  std::vector<std::vector<Source>> sources_of(const Layer& layer) const;
  /// The same as text, such as "left, split[1]; tower#2". A semicolon separates calls, #2 is a shared layer's second
  /// call, and [1] is an index into several outputs.
  std::string text_of(const Layer& layer) const;

 private:
  const std::vector<const LayerCall*>& calls_of(const Layer& layer) const;

  Graph graph_;
  std::unordered_map<const LayerImpl*, std::vector<const LayerCall*>> calls_;
  std::unordered_map<const LayerCall*, size_t> numbers_;
};

}  // namespace tarn
