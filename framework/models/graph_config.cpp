// A graph's connections to and from Keras 3's form. A tensor is named by [layer, call of that layer, output].
//
// For `sum = Add()({a, shared(b)})`, where that is the second call of `shared`, the entry of the Add layer has
//   "inbound_nodes": [{"args": [[<a, 0, 0>, <shared, 1, 0>]], "kwargs": {}}]
// and each <...> is {"class_name": "__keras_tensor__", "config": {"keras_history": [...]}}.

#include <algorithm>
#include <utility>

#include "framework/models/graph.hpp"
#include "framework/models/mask_rules.hpp"
#include "framework/models/model_config.hpp"
#include "layers/base/builtin.hpp"
#include "layers/base/masks.hpp"
#include "layers/config/names.hpp"
#include "layers/core/input_layer.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

bool is_tensor(const Config& value) { return value["class_name"] == "__keras_tensor__"; }
bool is_triple(const Config& value) {
  return value.is_list() && value.items().size() >= 3 && value.items()[0].is_string();
}

/// `value` with change(part) in place of each part that `is_leaf`. Dicts are visited by key, as in Keras.
template <class IsLeaf, class Change>
Config with_leaves(const Config& value, const IsLeaf& is_leaf, const Change& change) {
  if (is_leaf(value)) return change(value);
  if (value.is_list()) {
    Config::Items items;
    for (const Config& item : value.items()) items.push_back(with_leaves(item, is_leaf, change));
    return Config::list(std::move(items));
  }
  if (!value.is_object()) return value;
  Config::Members members = value.members();
  std::stable_sort(members.begin(), members.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  for (auto& member : members) member.second = with_leaves(member.second, is_leaf, change);
  return Config::object(std::move(members));
}

/// A list, or a dict if there are keys; a lone value stands bare unless `always_list`.
Config structured(const Config::Items& values, const std::vector<std::string>& keys, bool always_list = false) {
  if (keys.empty()) return values.size() == 1 && !always_list ? values[0] : Config::list(values);
  Config::Members members;
  for (size_t i = 0; i < keys.size(); ++i) members.emplace_back(keys[i], values[i]);
  return Config::object(members);
}

/// Null, or lists and dicts that hold only nulls, as the masks of several unmasked inputs do.
bool is_absent(const Config& value) {
  if (value.is_list()) return std::all_of(value.items().begin(), value.items().end(), is_absent);
  if (!value.is_object()) return value.is_null();
  return std::all_of(value.members().begin(), value.members().end(),
                     [](const auto& member) { return is_absent(member.second); });
}

/// A layer sees its positional arguments only as a flat list of tensors, so nothing else may be among them.
void require_only_tensors(const Config& argument) {
  if (is_tensor(argument)) return;
  if (argument.is_list()) {
    for (const Config& item : argument.items()) require_only_tensors(item);
  } else if (argument.is_object() && !argument.contains("class_name")) {
    for (const auto& member : argument.members()) require_only_tensors(member.second);
  } else {
    fail("the layer is called on the constant {}; expected only outputs of other layers", shown(argument));
  }
}

/// A dict of inputs as a list, in the order of a nested model's inputs.
Config in_input_order(const Config& by_name, const Graph& nested) {
  std::vector<std::string> keys = nested.input_keys;
  if (keys.empty()) {
    for (const Symbol& input : nested.inputs) keys.push_back(input.layer().name());
  }
  for (const auto& member : by_name.members()) choice_of("the name of an input", member.first, keys);
  Config::Items inputs;
  for (const std::string& key : keys) {
    if (!by_name.contains(key)) fail("the call gives no tensor for the input '{}'", key);
    inputs.push_back(by_name[key]);
  }
  return Config::list(std::move(inputs));
}

/// What Keras's layers call their first argument.
constexpr std::array input_keywords{"inputs", "sequences"};

/// The positional arguments of a call of a layer, checked, with the main input among them if a keyword gave it.
Config layer_inputs(const Config& node, const Layer& layer) {
  Config::Items inputs = node["args"].items();
  while (!inputs.empty() && inputs.back().is_null()) inputs.pop_back();
  for (const char* keyword : input_keywords) {
    if (inputs.empty() && node["kwargs"].contains(keyword)) inputs.push_back(node["kwargs"][keyword]);
  }
  require_only_tensors(Config::list(inputs));
  const Graph* nested = graph_of(layer);
  if (nested == nullptr || inputs.size() != 1 || !inputs[0].is_object() || is_tensor(inputs[0])) {
    return Config::list(inputs);
  }
  // Dicts of lists or of dicts are flattened by sorted key, here as in the nested model.
  const Config::Members& named = inputs[0].members();
  const bool is_flat =
      std::all_of(named.begin(), named.end(), [](const auto& member) { return is_tensor(member.second); });
  return is_flat ? in_input_order(inputs[0], *nested) : Config::list(inputs);
}

/// Operators and some built-in layers check their own keywords, and a user's layer is handed them all.
bool reads_keywords(const Layer& layer) {
  const auto* builtin = dynamic_cast<const BuiltinBase*>(&layer.impl());
  return is_operation(layer) || (builtin != nullptr && builtin->reads_keywords()) || layer.impl().state().is_users;
}

/// The positional arguments with which Keras passes these tensors to `layer`.
Config as_positional(const Layer& layer, const Config::Items& tensors) {
  const CallStyle style = layer.impl().call_style();
  if (style == CallStyle::separate || tensors.empty()) return Config::list(tensors);
  if (style == CallStyle::with_states && tensors.size() > 1) {
    return Config::list({tensors[0], Config::list(Config::Items(tensors.begin() + 1, tensors.end()))});
  }
  const Graph* nested = graph_of(layer);
  const std::vector<std::string> keys = nested != nullptr ? nested->input_keys : std::vector<std::string>();
  return Config::list(Config::Items{structured(tensors, keys, style == CallStyle::list)});
}

class GraphWriter {
 public:
  explicit GraphWriter(const Graph& graph) : graph_(graph) {
    for (const LayerCall* call : graph.calls) {
      Config::Items& nodes = nodes_[&call->layer.impl()];
      numbers_[call] = std::ssize(nodes);
      if (!call->inputs.empty()) nodes.push_back(describe_call(*call));
    }
  }

  Config config() const {
    Config::Items layers;
    for (const Layer& layer : graph_.layers) {
      layers.push_back(describe_layer(layer));
      layers.back().set("name", layer.name());
      layers.back().set("inbound_nodes", Config::list(nodes_.at(&layer.impl())));
    }
    return Config::object({{"layers", Config::list(std::move(layers))},
                           {"input_layers", describe_ends(graph_.inputs, graph_.input_keys)},
                           {"output_layers", describe_ends(graph_.outputs, graph_.output_keys)}});
  }

 private:
  Config triple(const Symbol& symbol, int64_t first_number) const {
    return Config::list({symbol.layer().name(), numbers_.at(symbol.call().get()) + first_number, symbol.index()});
  }

  /// Here, and only here, Keras counts the calls of a nested Functional from 1.
  Config describe_ends(const Symbols& symbols, const std::vector<std::string>& keys) const {
    Config::Items triples;
    for (const Symbol& symbol : symbols) triples.push_back(triple(symbol, graph_of(symbol.layer()) != nullptr ? 1 : 0));
    return structured(triples, keys);
  }

  Config describe_call(const LayerCall& call) const {
    std::vector<bool> is_named(call.inputs.size());
    const auto tensor = [&](size_t index) {
      const Symbol& symbol = call.inputs.at(index);
      is_named[index] = true;
      const Config facts = Config::object({{"shape", to_config(symbol.shape())},
                                           {"dtype", to_config(symbol.spec().dtype)},
                                           {"keras_history", triple(symbol, 0)}});
      return Config::object({{"class_name", "__keras_tensor__"}, {"config", facts}});
    };
    Config keywords = with_leaves(call.arguments.is_null() ? Config::object() : call.arguments, is_input_reference,
                                  [&](const Config& reference) { return tensor(reference["input"].as_integer()); });
    Config positional = keywords["args"];
    keywords.erase("args");
    if (is_operation(call.layer) && positional.is_list()) positional = with_saved_arrays(call.layer, positional);
    if (positional.is_null()) {
      Config::Items rest;
      for (size_t i = 0; i < call.inputs.size(); ++i) {
        if (!is_named[i]) rest.push_back(tensor(i));
      }
      positional = as_positional(call.layer, rest);
    }
    keywords.erase(mask_rules_keyword);
    Config node = Config::object({{"args", positional}, {"kwargs", keywords}});
    const Config mask_rules = saved_mask_rules(call.layer, call.inputs.size(), call.arguments);
    if (!mask_rules.is_null()) node.set(mask_rules_key, mask_rules);
    if (keywords["training"].is_bool()) node.set(fixed_mode_key, true);
    return node;
  }

  const Graph& graph_;
  std::unordered_map<const LayerImpl*, Config::Items> nodes_;
  std::unordered_map<const LayerCall*, int64_t> numbers_;
};

class GraphReader {
 public:
  GraphReader(const Config::Items& descriptions, const Layers& layers) {
    for (size_t i = 0; i < layers.size(); ++i) {
      const Config& listed_name = descriptions[i]["name"];
      const std::string& name = listed_name.is_string() ? listed_name.as_string() : layers[i].name();
      const bool is_new = entries_.emplace(name, Entry{layers[i], {}}).second;
      if (!is_new) fail("two layers are named '{}'", name);
      order_.push_back(&entries_.at(name));
      if (is_input_layer(layers[i])) order_.back()->calls.push_back({.results = {start_graph(layers[i])}});
    }
    for (size_t i = 0; i < layers.size(); ++i) {
      const Config& nodes = descriptions[i]["inbound_nodes"];
      if (is_input_layer(layers[i]) || nodes.is_null()) continue;
      in_context(place_of(layers[i]) + ": inbound_nodes", [&] {
        for (const Config& node : nodes.items()) order_[i]->calls.push_back(read_call(node, layers[i]));
      });
    }
  }

  /// The symbols of "input_layers" or "output_layers". `keys` gets their names if they are in a dict.
  Symbols ends(const Config& structure, std::vector<std::string>& keys) {
    Symbols symbols;
    const Config sorted = with_leaves(structure, is_triple, [&](const Config& triple) {
      symbols.push_back(connect(resolve(triple, true)));
      return Config();
    });
    if (sorted.is_object() && sorted.members().size() == symbols.size()) {
      for (const auto& member : sorted.members()) keys.push_back(member.first);
    }
    return symbols;
  }

 private:
  struct Call {
    Config::Items sources{};  ///< The triples of its input tensors.
    Config arguments{};
    Symbols results{};
    bool is_open = false;  ///< Its sources are being connected. To meet it again before it has results is a cycle.
  };
  struct Entry {
    Layer layer;
    std::vector<Call> calls;
  };
  struct Source {
    Entry* entry;
    Call* call;
    size_t output;
  };

  static Call read_call(const Config& node, const Layer& layer) {
    Call call;
    bool is_hand_written = true;  // Keras gives each tensor's shape.
    const auto refer = [&](const Config& tensor) {
      is_hand_written = is_hand_written && !tensor["config"].contains("shape");
      call.sources.push_back(tensor["config"]["keras_history"]);
      return input_reference(call.sources.size() - 1);
    };
    call.arguments = Config::object();
    Config keywords = node["kwargs"].is_null() ? Config::object() : node["kwargs"];
    if (is_operation(layer)) {
      call.arguments.set("args", with_leaves(Config::list(node["args"].items()), is_tensor, refer));
    } else {
      with_leaves(layer_inputs(node, layer), is_tensor, refer);
      for (const char* keyword : input_keywords) {
        if (node["args"].items().empty()) keywords.erase(keyword);
      }
    }
    // Keras 3 saves each layer's default for `training`, and replaces it with the model's mode on every call.
    if (node[fixed_mode_key] == true && !keywords["training"].is_null()) {
      call.arguments.set("training",
                         in_context("the call keyword 'training'", [&] { return keywords["training"].as_bool(); }));
    }
    keywords.erase("training");
    keywords = with_leaves(keywords, is_tensor, refer);
    for (const auto& [key, value] : keywords.members()) {
      if (value.is_null() || (key.ends_with("mask") && is_absent(value))) continue;
      if (key != "mask" && !reads_keywords(layer)) fail("the call keyword '{}' is not supported", key);
      call.arguments.set(key, value);
    }
    const Config usual_rules = is_hand_written ? "tarn" : "keras3";
    note_mask_rules(layer, call.sources.size(), node.contains(mask_rules_key) ? node[mask_rules_key] : usual_rules,
                    call.arguments);
    if (call.sources.empty()) fail("a call has no input tensor: {}", shown(node));
    return call;
  }

  Source resolve(const Config& triple, bool is_end) {
    if (!is_triple(triple)) fail("expected a tensor as [layer, call, output], got {}", shown(triple));
    const std::string& name = triple.items()[0].as_string();
    const auto found = entries_.find(name);
    if (found == entries_.end()) fail("the graph refers to a layer '{}', which it does not have", name);
    Entry& entry = found->second;
    int64_t number = triple.items()[1].as_integer() - (is_end && graph_of(entry.layer) != nullptr ? 1 : 0);
    if (entry.calls.size() == 1) number = 0;  // Calls in other models may have been counted too.
    if (number < 0 || number >= std::ssize(entry.calls)) {
      fail("the graph refers to call {} of layer '{}', which has {}", number, name, entry.calls.size());
    }
    return {&entry, &entry.calls[number], static_cast<size_t>(triple.items()[2].as_integer())};
  }

  static Symbol symbol_of(const Source& source) {
    if (source.output < source.call->results.size()) return source.call->results[source.output];
    fail("the graph refers to output {} of layer '{}', which has {}", source.output, source.entry->layer.name(),
         source.call->results.size());
  }

  /// Makes the calls that `wanted` depends on, with its own stack, since the list of layers may be in any order.
  Symbol connect(const Source& wanted) {
    for (std::vector<Source> stack{wanted}; !stack.empty();) {
      const Source top = stack.back();
      if (!top.call->results.empty()) {
        stack.pop_back();
      } else if (!top.call->is_open) {
        top.call->is_open = true;
        for (auto triple = top.call->sources.rbegin(); triple != top.call->sources.rend(); ++triple) {
          stack.push_back(resolve(*triple, false));
          if (stack.back().call->is_open && stack.back().call->results.empty()) {
            fail("the graph has a cycle through layer '{}'", top.entry->layer.name());
          }
        }
      } else {
        Symbols inputs;
        for (const Config& triple : top.call->sources) inputs.push_back(symbol_of(resolve(triple, false)));
        top.call->results = top.entry->layer.connect(inputs, top.call->arguments);
      }
    }
    return symbol_of(wanted);
  }

  std::unordered_map<std::string, Entry> entries_;
  std::vector<Entry*> order_;
};

}  // namespace

Config describe_graph(const Graph& graph) { return GraphWriter(graph).config(); }

std::vector<std::string> input_names(const Config& config) {
  std::vector<std::string> names;
  with_leaves(config["input_layers"], is_triple,
              [&](const Config& triple) { return names.emplace_back(triple.items()[0].as_string()); });
  return names;
}

Graph read_graph(const Config& config, const Layers& layers) {
  GraphReader reader(config["layers"].items(), layers);
  std::vector<std::string> input_keys;
  std::vector<std::string> output_keys;
  Symbols inputs = reader.ends(config["input_layers"], input_keys);
  Graph graph(std::move(inputs), reader.ends(config["output_layers"], output_keys));
  graph.input_keys = input_keys;
  graph.output_keys = output_keys;
  return graph;
}

}  // namespace tarn
