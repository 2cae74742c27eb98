// Finding a layer within nested models, and bringing its output into the outer model's graph.
//
// With `head(base(x))`, where base is `c(b(a(input)))`, the output of "base/b" is `b(a(x))`: the calls that lead to b
// are repeated on the argument of base. A model that is grown from there holds a and b themselves, and not c.

#include <algorithm>

#include "framework/models/graph.hpp"
#include "layers/config/names.hpp"
#include "layers/core/input_layer.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

/// From a layer of the outer model, through nested models, to the layer that is meant.
struct LayerPath {
  Layers layers;
  std::string text;  ///< Their names, with slashes between them.
};

void list_paths(const Model& model, const LayerPath& prefix, std::vector<LayerPath>& paths) {
  for (const Layer& layer : model.layers()) {
    LayerPath path = prefix;
    path.layers.push_back(layer);
    path.text += (prefix.layers.empty() ? "" : "/") + layer.name();
    paths.push_back(path);
    if (is_model(layer)) list_paths(Model(layer), path, paths);
  }
}

/// A layer of the model itself comes first, then a whole path, and then a name that only one nested layer has.
Layers find_path(const Model& model, const std::string& name) {
  for (const Layer& layer : model.layers()) {
    if (layer.name() == name) return {layer};
  }
  std::vector<LayerPath> paths;
  list_paths(model, {}, paths);
  const auto whole = std::ranges::find(paths, name, &LayerPath::text);
  if (whole != paths.end()) return whole->layers;

  std::vector<std::string> known;
  std::vector<std::string> matches;
  Layers match;
  for (const LayerPath& path : paths) {
    known.push_back(path.text);
    if (path.layers.back().name() != name) continue;
    matches.push_back("'" + path.text + "'");
    match = path.layers;
  }
  if (matches.empty()) fail("model '{}' has no layer named '{}'{}", model.name(), name, suggestion(name, known));
  if (matches.size() > 1) {
    fail("model '{}' has several layers named '{}'; choose one of {}", model.name(), name, comma_separated(matches));
  }
  return match;
}

/// Repeats calls of a nested model's layers in the graph of the model around it.
class Inliner {
 public:
  /// `outer_call` is a call of the nested model in `outer`.
  Inliner(const Model& outer, const LayerCall& outer_call)
      : outer_call_(outer_call), nested_(outer_call.layer), inlined_(outer.model_impl().inlined_calls) {
    for (const Layer& layer : layers_within(outer)) ++name_counts_[layer.name()];
  }

  /// The counterpart of a symbol of the nested model's graph.
  Symbol bring_out(const Symbol& symbol) {
    const Graph graph(nested_.inputs(), {symbol});
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      Symbols& results = results_of(graph.inputs[i].call().get());
      if (results.empty()) results = {converted(outer_call_.inputs.at(i), graph.inputs[i])};
    }
    for (const LayerCall* call : graph.calls) {
      if (results_of(call).empty()) results_of(call) = repeated(*call);
    }
    return results_of(symbol.call().get()).at(symbol.index());
  }

 private:
  Symbols& results_of(const LayerCall* call) { return inlined_[{&outer_call_, call}]; }

  /// The nested model's Input converts its argument, and a model of that Input alone does the same.
  Symbol converted(const Symbol& argument, const Symbol& input) {
    if (argument.spec().dtype == input.spec().dtype) return argument;
    return Model(input, input, wrapper_name(input.layer()))(argument);
  }

  Symbols repeated(const LayerCall& call) {
    Symbols inputs;
    for (const Symbol& input : call.inputs) inputs.push_back(results_of(input.call().get()).at(input.index()));
    // A mode that was fixed for the nested model, as in base(x, training=False), holds for its layers.
    Config arguments = call.arguments;
    const Config& mode = outer_call_.arguments["training"];
    if (mode.is_bool() && !arguments["training"].is_bool() && !is_operation(call.layer)) {
      arguments.set("training", mode);
    }
    if (name_counts_[call.layer.name()] <= 1) return call.layer.connect(inputs, arguments);

    // Names must be unique within a model, so a layer with a namesake goes into a small model of its own.
    Symbols own_inputs;
    for (const Symbol& input : inputs) {
      own_inputs.push_back(Input(input.shape().from(1), {.dtype = input.spec().dtype}));
    }
    return Model(own_inputs, call.layer.connect(own_inputs, arguments), wrapper_name(call.layer)).connect(inputs);
  }

  std::string wrapper_name(const Layer& layer) const { return next_name(nested_.name() + "_" + layer.name()); }

  const LayerCall& outer_call_;
  Model nested_;
  std::map<std::pair<const LayerCall*, const LayerCall*>, Symbols>& inlined_;
  std::map<std::string, int> name_counts_;
};

Symbol output_at(const Model& model, std::span<const Layer> path) {
  if (!is_builtin_model(model)) {
    fail("{} is a C++ class, which has no graph to take the output of '{}' from; return that from its call()",
         place_of(model), path.back().name());
  }
  known_inputs(model);
  const Layers layers = model.layers();
  const auto position = std::ranges::find(layers, path[0]) - layers.begin();
  Symbol output = model.model_impl().layer_outputs().at(position).at(0);
  if (path.size() == 1) return output;
  const Symbol inner = output_at(Model(path[0]), path.subspan(1));
  return Inliner(model, *output.call()).bring_out(inner);
}

}  // namespace

Layer Model::get_layer(const std::string& name) const { return find_path(*this, name).back(); }

Symbol Model::output_of(const std::string& layer_name) const { return output_at(*this, find_path(*this, layer_name)); }

}  // namespace tarn
