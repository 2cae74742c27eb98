// Weights lie at layers/<class>[_<count>]/vars/<i>, and nested models and composite layers repeat the pattern.
// For a Sequential of a Dense and a nested Sequential that holds two more:
//
//   layers/dense/vars/0                         the first kernel, and vars/1 its bias
//   layers/sequential/layers/dense/vars/0
//   layers/sequential/layers/dense_1/vars/0
//   optimizer/vars/<i>

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "framework/formats/keras/weights.hpp"
#include "framework/models/custom_model.hpp"
#include "layers/config/names.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

using Visited = std::unordered_set<const LayerImpl*>;

std::string stem_of(const Layer& layer) {
  // Keras exports this class under another name than its own.
  return layer.class_name() == "GroupQueryAttention" ? "grouped_query_attention"
                                                     : snake_case(without_package(layer.class_name()));
}

Variables own_weights(const Layer& layer) {
  Variables variables = layer.impl().state().repeated_weights;
  for (const Weight& weight : layer.impl().state().weights) variables.push_back(weight.variable);
  return variables;
}

/// The groups that hold datasets.
struct Group {
  std::map<std::string, Group> children;
  std::string dataset;

  /// `path` may lead through several levels.
  const Group& operator[](const std::string& path) const {
    static const Group none;
    const size_t slash = path.find('/');
    const auto child = children.find(path.substr(0, slash));
    if (child == children.end()) return none;
    return slash == std::string::npos ? child->second : child->second[path.substr(slash + 1)];
  }

  /// The datasets in "vars", by number.
  std::vector<std::string> variables() const {
    std::vector<std::string> paths;
    for (size_t i = 0; i < (*this)["vars"].children.size(); ++i) {
      paths.push_back((*this)["vars"][std::to_string(i)].dataset);
      if (paths.back().empty()) fail("the variables in the file are not numbered from 0: number {} is missing", i);
    }
    return paths;
  }
};

Group tree_of(const Hdf5Reader& file) {
  constexpr int deepest_path = 400;  // Two groups for each level that a config can have.
  Group root;
  for (const std::string& path : file.datasets()) {
    if (std::count(path.begin(), path.end(), '/') > deepest_path) fail("the file's groups are nested too deeply");
    Group* group = &root;
    for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
      end = path.find('/', start);
      const std::string name = path.substr(start, end - start);
      group = &group->children[name == "_layer_checkpoint_dependencies" ? "layers" : name];  // Keras 2.12 to 2.14.
    }
    group->dataset = path;
  }
  return root;
}

class TreeReader {
 public:
  TreeReader(const Hdf5Reader& file, LoadedValues& values) : file_(file), values_(values) {}

  void read(const Layer& layer, const Group& group) {
    if (!visited_.insert(&layer.impl()).second) return;
    values_.add_all(place_of(layer), own_weights(layer), file_, group.variables());
    if (is_builtin_model(layer)) {
      read_layers(Model(layer), group["layers"]);
      return;
    }
    // Some versions of Keras put an underscore before an inner layer's key.
    for (const auto& [key, inner] : stored_members(layer)) {
      read(inner, group[group[key].children.empty() ? "_" + key : key]);
    }
  }

 private:
  /// Layers with weights meet the groups of their class in order, because versions of Keras count differently.
  void read_layers(const Model& model, const Group& groups) {
    std::map<std::string, std::map<int64_t, const Group*>> by_class;
    for (const auto& [key, group] : groups.children) {
      const size_t mark = key.find_last_not_of("0123456789");
      int64_t number = 0;
      const bool is_counted = mark < key.size() - 1 && key[mark] == '_';
      if (is_counted) std::from_chars(key.data() + mark + 1, key.data() + key.size(), number);
      by_class[is_counted ? key.substr(0, mark) : key][number] = &group;
    }
    for (const Layer& layer : model.layers()) {
      if (!has_unread_weights(layer)) continue;
      std::map<int64_t, const Group*>& left = by_class[stem_of(layer)];
      if (left.empty()) fail("{} has weights, but the file has none left for a layer of its class", place_of(layer));
      read(layer, *left.extract(left.begin()).mapped());
    }
    for (const auto& [stem, left] : by_class) {
      if (!left.empty()) {
        fail("the file has weights for {} more {} layers than model '{}' has", left.size(), stem, model.name());
      }
    }
  }

  bool has_unread_weights(const Layer& layer) const {
    const Layers parts = layers_within(layer);
    return std::any_of(parts.begin(), parts.end(), [&](const Layer& part) {
      return !visited_.contains(&part.impl()) && !own_weights(part).empty();
    });
  }

  const Hdf5Reader& file_;
  LoadedValues& values_;
  Visited visited_;
};

struct TreeWriter {
  std::vector<std::string> groups;
  std::vector<std::pair<std::string, Tensor>> datasets;
  Visited visited;

  /// `path` ends in a slash unless it is empty.
  void add_variables(const std::string& path, const Variables& variables) {
    groups.push_back(path + "vars");
    for (size_t i = 0; i < variables.size(); ++i) {
      datasets.emplace_back(fmt::format("{}vars/{}", path, i), variables[i]);
    }
  }

  void add(const Layer& layer, const std::string& path) {
    if (!visited.insert(&layer.impl()).second) return;
    add_variables(path, own_weights(layer));
    if (!is_builtin_model(layer)) {
      for (const auto& [key, inner] : stored_members(layer)) add(inner, path + key + "/");
      return;
    }
    std::map<std::string, int64_t> counts;
    for (const Layer& inner : Model(layer).layers()) {
      if (is_operation(inner)) continue;
      const int64_t number = counts[stem_of(inner)]++;
      add(inner, fmt::format("{}layers/{}{}/", path, stem_of(inner), number == 0 ? "" : fmt::format("_{}", number)));
    }
  }
};

/// Whether a dataset is the state of an optimizer, a metric or a random generator, which Keras stores among the
/// weights. The names of layers' classes, which follow "layers", say nothing about that.
bool is_training_state(const std::string& dataset) {
  std::string parent;
  size_t start = 0;
  for (size_t end = dataset.find('/'); end != std::string::npos; end = dataset.find('/', start)) {
    const std::string name = dataset.substr(start, end - start);
    start = end + 1;
    const bool names_layer = parent == "layers" || parent == "_layer_checkpoint_dependencies";
    for (const char* word : {"optimizer", "metric", "loss", "generator"}) {
      if (!names_layer && name.find(word) != std::string::npos) return true;
    }
    parent = name;
  }
  return false;
}

}  // namespace

void read_weight_tree(const Model& model, const Hdf5Reader& file, LoadedValues& values) {
  const Group root = tree_of(file);
  TreeReader(file, values).read(model, root);
  for (const std::string& dataset : file.datasets()) {
    if (!is_training_state(dataset)) values.require_used(dataset);
  }
  values.add_optimizer_state(model, file, root["optimizer"].variables());
}

std::string weight_tree_bytes(const Model& model, const SaveOptions& options) {
  TreeWriter writer;
  writer.add(model, "");
  const Variables state = options.include_optimizer ? optimizer_state(model) : Variables();
  if (!state.empty()) writer.add_variables("optimizer/", state);
  return hdf5_bytes(writer.groups, writer.datasets);
}

}  // namespace tarn
