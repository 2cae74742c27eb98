// A stored name ends in layer/weight. Before that it may have the names of enclosing models, and TensorFlow may have
// numbered a scope that was taken, as in "dense_1/kernel" for a layer "dense". Pairs are made from the surest to the
// least sure: exact names before renumbered ones, and long paths before short ones.

#include "framework/formats/keras/weight_names.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "framework/models/model_impl.hpp"

namespace tarn {
namespace {

using NameParts = std::vector<std::string>;

/// Split at slashes, with one spelling for the parts that versions of Keras name differently.
NameParts parts_of_name(const std::string& name) {
  const std::string plain = name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
  NameParts parts;
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = plain.find('/', start);
    parts.push_back(plain.substr(start, end - start));
  }
  // Only some versions have a scope for a recurrent layer's cell.
  const auto is_cell = [](const std::string& part) {
    return std::ranges::any_of(std::array{"lstm_cell", "gru_cell", "simple_rnn_cell"},
                               [&](const char* stem) { return part.starts_with(stem); });
  };
  if (parts.size() > 2 && is_cell(parts[parts.size() - 2])) parts.erase(parts.end() - 2);
  if (parts.back() == "depthwise_kernel") parts.back() = "kernel";
  if (parts.size() > 2 && parts[parts.size() - 2] == "attention_output") parts[parts.size() - 2] = "output";
  return parts;
}

/// The last `count` parts. Underscores join them, since those stand for the slashes in layers' names too.
std::string ending_of(const NameParts& parts, size_t count) {
  std::string ending = parts[parts.size() - count];
  for (size_t i = parts.size() - count + 1; i < parts.size(); ++i) ending += "_" + parts[i];
  return ending;
}

/// The name with the number taken off one of its scopes, in each way that is possible.
std::vector<NameParts> unnumbered_forms(const NameParts& parts) {
  std::vector<NameParts> forms;
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    const size_t mark = parts[i].find_last_not_of("0123456789");
    if (mark == std::string::npos || mark + 1 == parts[i].size() || parts[i][mark] != '_') continue;
    forms.push_back(parts);
    forms.back()[i].resize(mark);
  }
  return forms;
}

class NamePairing {
 public:
  NamePairing(const Layer& root, const std::vector<std::string>& stored_names) : is_used_(stored_names.size()) {
    collect(root, {});
    for (const std::string& name : stored_names) stored_.push_back(parts_of_name(name));
  }

  std::vector<PairedWeight> paired() {
    for (const bool allows_numbers : {false, true}) {
      const Endings endings = stored_endings(allows_numbers);
      for (size_t models = deepest_ + 1; models-- > 0;) {
        while (pair_unique(endings, models)) {
        }
      }
    }
    return weights_;
  }

 private:
  /// For each ending, the stored names that have it.
  using Endings = std::map<std::string, std::set<size_t>>;

  /// A `scope` takes the place of the layer's name.
  void collect(const Layer& layer, NameParts models, const std::string& scope = {}) {
    if (!visited_.insert(&layer.impl()).second) return;
    for (const Weight& weight : layer.impl().state().weights) {
      const NameParts own = parts_of_name(scope.empty() ? weight.variable.name() : scope + "/" + weight.name);
      weights_.push_back({layer, weight.variable});
      paths_.push_back(models);
      paths_.back().push_back(ending_of(own, own.size()));
      deepest_ = std::max(deepest_, models.size());
    }
    if (is_model(layer)) models.push_back(layer.name());
    // Keras 2 names the weights of a wrapped layer after the wrapper.
    const bool is_wrapper = layer.class_name() == "TimeDistributed";
    for (const auto& inner : layer.impl().state().inner) collect(inner.second, models, is_wrapper ? layer.name() : "");
  }

  Endings stored_endings(bool allows_numbers) const {
    constexpr size_t most_parts = 200;  // Configs nest no deeper.
    Endings endings;
    for (size_t i = 0; i < stored_.size(); ++i) {
      if (is_used_[i] || stored_[i].size() > most_parts) continue;
      for (const NameParts& form : allows_numbers ? unnumbered_forms(stored_[i]) : std::vector<NameParts>{stored_[i]}) {
        for (size_t count = 1; count <= form.size(); ++count) endings[ending_of(form, count)].insert(i);
      }
    }
    return endings;
  }

  /// Pairs the weights and names that fit only each other, going by the innermost `models` enclosing models.
  /// Returns whether there were any.
  bool pair_unique(const Endings& endings, size_t models) {
    std::map<size_t, std::vector<size_t>> claimants;
    std::vector<size_t> choice_counts(weights_.size());
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (weights_[i].stored || paths_[i].size() <= models) continue;
      const auto found = endings.find(ending_of(paths_[i], models + 1));
      if (found == endings.end()) continue;
      for (const size_t stored : found->second) {
        if (is_used_[stored]) continue;
        claimants[stored].push_back(i);
        ++choice_counts[i];
      }
    }
    bool has_paired = false;
    for (const auto& [stored, weights] : claimants) {
      const auto has_no_other = [&](size_t weight) { return choice_counts[weight] == 1; };
      if (std::count_if(weights.begin(), weights.end(), has_no_other) != 1) continue;
      weights_[*std::find_if(weights.begin(), weights.end(), has_no_other)].stored = stored;
      is_used_[stored] = true;
      has_paired = true;
    }
    return has_paired;
  }

  std::vector<PairedWeight> weights_;
  /// For each weight: the names of its enclosing models, outermost first, and then its own.
  std::vector<NameParts> paths_;
  size_t deepest_ = 0;
  std::unordered_set<const LayerImpl*> visited_;
  std::vector<NameParts> stored_;
  std::vector<bool> is_used_;
};

}  // namespace

std::vector<PairedWeight> pair_by_name(const Layer& root, const std::vector<std::string>& stored_names) {
  return NamePairing(root, stored_names).paired();
}

}  // namespace tarn
