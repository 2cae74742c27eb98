#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/models/graph.hpp"
#include "framework/models/mask_rules.hpp"
#include "framework/models/weight_audit.hpp"

namespace tarn {
namespace {

class FunctionalImpl final : public BuiltinModel {
 public:
  FunctionalImpl(Graph given, const std::string& name)
      : BuiltinModel(name), graph(std::move(given)), uses_(graph.calls.size()) {
    for (const Layer& layer : graph.layers) {
      adopt(layer);
      state().dtype = promote_types(state().dtype, layer.dtype());
    }
    for (const LayerCall* call : graph.calls) {
      for (const Symbol& input : call->inputs) ++uses_[position(input)];
    }
    for (const Symbol& output : graph.outputs) ++uses_[position(output)];
    state().device = graph.outputs[0].layer().device();
    state().built = true;
  }

  std::string class_name() const override { return "Functional"; }
  Origin origin() const override { return {"keras.src.models.functional", "Functional"}; }
  Config get_config() const override { return describe_graph(graph); }

  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    if (inputs.size() != graph.inputs.size()) {
      fail("the model takes {} inputs, got {}", graph.inputs.size(), inputs.size());
    }
    MaskRules mask_rules;
    const Tensors outputs = run(inputs, [&](const LayerCall& call, const Tensors& values) {
      CallOptions inner = options;
      inner.arguments = call.arguments;
      if (call.arguments["training"].is_bool()) inner.training = call.arguments["training"].as_bool();
      return mask_rules.call(call.layer, values, inner);
    });
    return mask_rules.without_taken_masks(outputs);
  }

  Layers layers() const override { return graph.layers; }
  Symbols inputs() const override { return graph.inputs; }
  Symbols outputs() const override { return graph.outputs; }

  std::vector<std::string> output_names() const override {
    return graph.output_keys.empty() ? ModelImpl::output_names() : graph.output_keys;
  }

  std::vector<Symbols> layer_outputs() const override {
    std::unordered_map<const LayerImpl*, std::shared_ptr<const LayerCall>> first_calls;
    const auto note = [&](const Symbols& symbols) {
      for (const Symbol& symbol : symbols) first_calls.emplace(&symbol.layer().impl(), symbol.call());
    };
    for (const LayerCall* call : graph.calls) note(call->inputs);
    note(graph.outputs);
    note(graph.inputs);
    std::vector<Symbols> all;
    for (const Layer& layer : graph.layers) {
      const std::shared_ptr<const LayerCall>& call = first_calls.at(&layer.impl());
      all.emplace_back();
      for (size_t i = 0; i < call->outputs.size(); ++i) all.back().emplace_back(call, i);
    }
    return all;
  }

  Model with_front_layers(const std::function<Layer()>& make) const override {
    const auto connect = [&](const LayerCall& call, const Symbols& values) {
      const bool is_input = call.inputs.empty();
      return is_input ? make().connect(values) : call.layer.connect(values, call.arguments);
    };
    Graph changed(graph.inputs, run(graph.inputs, connect));
    changed.input_keys = graph.input_keys;
    changed.output_keys = graph.output_keys;
    return make_functional(std::move(changed), state().name);
  }

  const Graph graph;

 private:
  size_t position(const Symbol& symbol) const { return graph.positions.at(symbol.call().get()); }

  /// Sends values through the graph, and lets go of each after its last use.
  template <class Value, class Apply>
  std::vector<Value> run(const std::vector<Value>& inputs, const Apply& apply) const {
    std::vector<std::vector<Value>> results(graph.calls.size());
    std::vector<size_t> uses_left = uses_;
    const auto take = [&](const Symbols& symbols) {
      std::vector<Value> values;
      for (const Symbol& symbol : symbols) {
        const size_t source = position(symbol);
        values.push_back(results[source].at(symbol.index()));
        --uses_left[source];
        if (uses_left[source] == 0) results[source].clear();
      }
      return values;
    };
    for (size_t i = 0; i < inputs.size(); ++i) results[position(graph.inputs[i])] = {inputs[i]};
    for (size_t i = 0; i < results.size(); ++i) {
      const LayerCall& call = *graph.calls[i];
      results[i] = apply(call, call.inputs.empty() ? results[i] : take(call.inputs));
    }
    return take(graph.outputs);
  }

  std::vector<size_t> uses_;  ///< For each call, how often its outputs are used.
};

}  // namespace

Model make_functional(Graph graph, const std::string& name) {
  return Model(Layer(std::make_shared<FunctionalImpl>(std::move(graph), name)));
}

const Graph* graph_of(const Layer& layer) {
  const auto* functional = dynamic_cast<const FunctionalImpl*>(&layer.impl());
  return functional != nullptr ? &functional->graph : nullptr;
}

Model::Model(const SymbolList& inputs, const SymbolList& outputs, const std::string& name)
    : Model(make_functional(Graph(inputs, outputs), name)) {
  warn_of_unregistered_weights(*this);
}

}  // namespace tarn
