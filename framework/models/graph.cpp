#include "framework/models/graph.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "backends/support/fail.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {
namespace {

/// A depth-first walk from the outputs, with its own stack, since a model may be 100,000 layers deep.
/// It lists layers as they are met, and calls as they are finished.
void walk(Graph& graph) {
  std::unordered_set<const LayerImpl*> listed;
  std::vector<std::pair<const LayerCall*, size_t>> stack;  // Each open call, and its next input to visit.
  const auto enter = [&](const Symbol& symbol) {
    const LayerCall* call = symbol.call().get();
    if (graph.positions.contains(call)) return;
    const bool is_new_layer = listed.insert(&call->layer.impl()).second;
    if (is_new_layer) graph.layers.push_back(call->layer);
    stack.emplace_back(call, 0);
  };
  for (const Symbols* roots : {&graph.outputs, &graph.inputs}) {
    for (const Symbol& root : *roots) {
      enter(root);
      while (!stack.empty()) {
        auto& [call, next] = stack.back();
        if (next < call->inputs.size()) {
          enter(call->inputs[next++]);
          continue;
        }
        graph.positions[call] = graph.calls.size();
        graph.calls.push_back(call);
        stack.pop_back();
      }
    }
  }
}

/// By the longest distance to an output, largest first. Calls of a shared layer pass their distance on to earlier ones.
/// In `add(b(a(x)), c(x))` the distances are x 3, a 2, b and c 1, and add 0. Ties stay in the order of the walk.
void sort_by_depth(Graph& graph) {
  std::vector<int64_t> call_depths(graph.calls.size());
  std::unordered_map<const LayerImpl*, int64_t> depths;
  for (size_t i = graph.calls.size(); i-- > 0;) {
    int64_t& depth = depths[&graph.calls[i]->layer.impl()];
    depth = std::max(depth, call_depths[i]);
    for (const Symbol& input : graph.calls[i]->inputs) {
      int64_t& earlier = call_depths[graph.positions.at(input.call().get())];
      earlier = std::max(earlier, depth + 1);
    }
  }
  std::stable_sort(graph.layers.begin(), graph.layers.end(),
                   [&](const Layer& a, const Layer& b) { return depths[&a.impl()] > depths[&b.impl()]; });
}

}  // namespace

Graph::Graph(Symbols input_symbols, Symbols output_symbols)
    : inputs(std::move(input_symbols)), outputs(std::move(output_symbols)) {
  if (inputs.empty() || outputs.empty()) fail("a model needs at least one input and one output");
  std::unordered_set<const LayerCall*> listed;
  for (const Symbol& input : inputs) {
    if (!is_input_layer(input.layer())) {
      fail("a model's input must be an Input, got the output of {}", place_of(input.layer()));
    }
    const bool is_new = listed.insert(input.call().get()).second;
    if (!is_new) fail("input '{}' is listed twice", input.layer().name());
  }
  walk(*this);
  for (const LayerCall* call : calls) {
    if (call->inputs.empty() && !listed.contains(call)) {
      fail("the outputs depend on input '{}', which is not among the model's inputs", call->layer.name());
    }
  }
  sort_by_depth(*this);
}

}  // namespace tarn
