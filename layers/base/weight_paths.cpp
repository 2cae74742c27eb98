// The paths of `named_weights`. They are made only of what a saved model keeps, so they are the same after loading.

#include <unordered_set>

#include "layers/base/layer_state.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

/// Hands out the names within one layer, each once: a second "w" becomes "w_1".
class NameScope {
 public:
  std::string unique(std::string wanted) {
    // A slash would read as a further level.
    std::ranges::replace(wanted, '/', '_');
    int64_t& repeats = repeats_[wanted];
    std::string name = wanted;
    while (!taken_.insert(name).second) {
      ++repeats;
      name = fmt::format("{}_{}", wanted, repeats);
    }
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  std::map<std::string, int64_t> repeats_;
};

/// "dense" for a Dense that is called "dense_7". Any other name stays as it is.
std::string without_automatic_number(const Layer& layer) {
  const std::string class_name = without_package(layer.class_name());
  return is_automatic_name(layer.name(), class_name) ? snake_case(class_name) : layer.name();
}

class PathCollector {
 public:
  /// Visits the layers in the order of `layers_within`. `prefix` is empty or ends in a slash.
  ///
  /// A composite layer makes its parts anew when it is loaded, so a model among them gets other automatic names each
  /// time. Within one, "dense_7" and "dense_8" therefore count from the start, as "dense" and "dense_1".
  void collect(const Layer& layer, const std::string& prefix, bool is_within_composite) {
    if (!visited_.insert(&layer.impl()).second) return;
    const LayerState& state = layer.impl().state();
    NameScope weight_names;
    for (const Weight& weight : state.weights) {
      weights.push_back(
          {prefix + weight_names.unique(weight.name.empty() ? "variable" : weight.name), weight.variable});
    }
    NameScope layer_names;
    for (const auto& [key, inner] : state.inner) {
      std::string name = key;
      if (key.empty()) name = is_within_composite ? without_automatic_number(inner) : inner.name();
      collect(inner, prefix + layer_names.unique(name) + "/", is_within_composite || !key.empty());
    }
  }

  std::vector<NamedWeight> weights;

 private:
  std::unordered_set<const LayerImpl*> visited_;
};

/// The end of the message for a path that is not among `paths`.
std::string hint_for_path(std::string_view path, const std::vector<std::string>& paths) {
  const std::string ending = "/" + std::string(path);
  const auto longer = std::ranges::find_if(paths, [&](const std::string& known) { return known.ends_with(ending); });
  if (longer != paths.end()) return fmt::format(" (did you mean '{}'?)", *longer);
  std::string nearest = suggestion(path, paths);
  if (!nearest.empty()) return nearest;

  constexpr int64_t most_listed = 8;
  if (std::ssize(paths) <= most_listed) return "; its weights are " + comma_separated(paths);
  return fmt::format("; its {} weights begin with {}", paths.size(),
                     comma_separated({paths.begin(), paths.begin() + most_listed}));
}

}  // namespace

bool is_automatic_name(const std::string& name, const std::string& class_name) {
  const std::string stem = snake_case(class_name);
  const bool is_numbered =
      name.starts_with(stem + "_") && name.find_first_not_of("0123456789", stem.size() + 1) == std::string::npos;
  return name == stem || is_numbered;
}

std::vector<NamedWeight> Layer::named_weights() const {
  PathCollector collector;
  collector.collect(*this, "", false);
  return collector.weights;
}

Variable Layer::weight(std::string_view path) const {
  std::vector<std::string> paths;
  for (const NamedWeight& named : named_weights()) {
    if (named.path == path) return named.variable;
    paths.push_back(named.path);
  }
  if (!built()) fail("{} has no weight '{}' yet; call or build it first", place_of(*this), path);
  if (paths.empty()) fail("{} has no weight '{}', nor any other", place_of(*this), path);
  fail("{} has no weight '{}'{}", place_of(*this), path, hint_for_path(path, paths));
}

}  // namespace tarn
