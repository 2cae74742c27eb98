#include "framework/models/keras2_nodes.hpp"

#include <algorithm>
#include <unordered_map>

#include "framework/models/mask_rules.hpp"
#include "framework/models/model_config.hpp"

namespace tarn {
namespace {

/// [layer, call, output], perhaps with the call's keywords after them.
bool is_reference(const Config& value) {
  return value.is_list() && value.items().size() >= 3 && value.items()[0].is_string() &&
         value.items()[1].is_integer() && value.items()[2].is_integer();
}

/// Rewrites the connections of one Functional config from lists to Keras 3's nodes.
class Rewiring {
 public:
  explicit Rewiring(const Config& config) {
    for (const Config& layer : config["layers"].items()) {
      const Config& nodes = layer["inbound_nodes"];
      is_needed_ = is_needed_ || (nodes.is_list() && !nodes.items().empty() && is_keras2_node(nodes.items()[0]));
      if (layer["name"].is_string() && layer["config"].contains("input_layers")) {
        functional_.push_back(layer["name"].as_string());
      }
      note_references(nodes);
    }
    note_references(config["output_layers"]);
  }

  bool is_needed() const { return is_needed_; }

  Config nodes(const Config& lists) const {
    Config::Items converted;
    for (const Config& call : lists.items()) {
      // Each reference carries the call's keywords. A TFOpLambda's call is one bare reference.
      const Config& first = first_leaf(call);
      const bool has_keywords = first.is_list() && first.items().size() > 3;
      const Config keywords = has_keywords ? tensors(first.items()[3]) : Config::object();
      converted.push_back(Config::object({{"args", Config::list({tensors(call)})},
                                          {"kwargs", keywords},
                                          {fixed_mode_key, true},
                                          {mask_rules_key, "keras2"}}));
    }
    return Config::list(converted);
  }

  Config ends(const Config& structure) const {
    return mapped(structure, [&](const Config::Items& reference) {
      const bool is_functional =
          std::find(functional_.begin(), functional_.end(), reference[0].as_string()) != functional_.end();
      return triple(reference, is_functional ? 1 : 0);
    });
  }

 private:
  /// A list of references, or a dict of them where a layer was called on a dict.
  static bool is_keras2_node(const Config& node) {
    if (!node.is_object()) return node.is_list();
    return !node.members().empty() && (!node["args"].is_list() || is_reference(node["args"])) &&
           !node["kwargs"].is_object();
  }

  static bool is_constant(const Config& value) {
    return value.is_list() && value.items().size() >= 3 && value.items()[0] == "_CONSTANT_VALUE";
  }

  /// The first reference or constant in nested lists and dicts.
  static const Config& first_leaf(const Config& value) {
    if (is_reference(value) || is_constant(value)) return value;
    if (value.is_list() && !value.items().empty()) return first_leaf(value.items()[0]);
    if (value.is_object() && !value.members().empty()) return first_leaf(value.members()[0].second);
    return value;
  }

  /// `value` with change(reference) in place of each reference, and with its constants bare.
  template <class Change>
  static Config mapped(const Config& value, const Change& change) {
    if (is_constant(value)) return value.items()[2];
    if (is_reference(value)) return change(value.items());
    if (value.is_list()) {
      Config::Items items;
      for (const Config& item : value.items()) items.push_back(mapped(item, change));
      return Config::list(items);
    }
    if (!value.is_object()) return value;
    Config::Members members;
    for (const auto& [key, member] : value.members()) members.emplace_back(key, mapped(member, change));
    return Config::object(members);
  }

  /// Keras 2 counts a nested model's calls from 1 or from 0, depending on how it was built. Its first call is always
  /// used, so the lowest number that refers to it tells which.
  void note_references(const Config& value) {
    if (is_reference(value)) {
      const int64_t number = value.items()[1].as_integer();
      int64_t& lowest = first_numbers_.try_emplace(value.items()[0].as_string(), number).first->second;
      lowest = std::min(lowest, number);
    }
    if (value.is_list()) {
      for (const Config& item : value.items()) note_references(item);
    } else if (value.is_object()) {
      for (const auto& member : value.members()) note_references(member.second);
    }
  }

  Config triple(const Config::Items& reference, int64_t first_number) const {
    const auto lowest = first_numbers_.find(reference[0].as_string());
    const int64_t offset = lowest != first_numbers_.end() && lowest->second == 1 ? 1 : 0;
    return Config::list({reference[0], reference[1].as_integer() - offset + first_number, reference[2]});
  }

  Config tensors(const Config& value) const {
    return mapped(value, [&](const Config::Items& reference) {
      return Config::object(
          {{"class_name", "__keras_tensor__"}, {"config", Config::object({{"keras_history", triple(reference, 0)}})}});
    });
  }

  bool is_needed_ = false;
  std::vector<std::string> functional_;
  std::unordered_map<std::string, int64_t> first_numbers_;
};

}  // namespace

Config with_keras3_nodes(Config config) {
  const Rewiring rewiring(config);
  if (!rewiring.is_needed()) return config;
  Config::Items layers = config["layers"].items();
  for (Config& layer : layers) {
    if (layer["inbound_nodes"].is_list()) layer.set("inbound_nodes", rewiring.nodes(layer["inbound_nodes"]));
  }
  config.set("layers", Config::list(std::move(layers)));
  config.set("output_layers", rewiring.ends(config["output_layers"]));
  return config;
}

}  // namespace tarn
