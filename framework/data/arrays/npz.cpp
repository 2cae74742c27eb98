#include "framework/data/arrays/npz.hpp"

#include <map>

#include "backends/support/fail.hpp"
#include "framework/data/readers.hpp"
#include "framework/data/split_names.hpp"
#include "framework/formats/zip_file.hpp"

namespace tarn {
namespace {

struct ArrayRole {
  SplitName split;
  bool is_target;
};

/// "X_train", "train_images" and "x" are all the training inputs.
std::optional<ArrayRole> role_of_array(const std::string& member) {
  constexpr std::string_view extension = ".npy";
  std::string name = lowered(member);
  if (!name.ends_with(extension)) return std::nullopt;
  name.resize(name.size() - extension.size());
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-'; });
  for (const std::string kind :
       {"x", "images", "data", "inputs", "features", "arr0", "y", "labels", "targets", "target", "arr1"}) {
    if (!name.starts_with(kind) && !name.ends_with(kind)) continue;
    const std::string rest = name.substr(name.starts_with(kind) ? kind.size() : 0, name.size() - kind.size());
    const std::optional<SplitName> split = parse_split_name(rest.empty() ? "train" : rest);
    const bool is_target = kind == "y" || kind == "labels" || kind.starts_with("target") || kind == "arr1";
    if (split && split->topic.empty()) return ArrayRole{*split, is_target};
  }
  return std::nullopt;
}

struct ArrayPair {
  std::string x;
  std::string y;
};

/// For each split, the arrays with the plainest names for it.
std::map<Split, ArrayPair> find_arrays(const std::vector<std::string>& members, std::vector<std::string>& notes) {
  std::map<Split, size_t> best_ranks;
  for (const std::string& name : members) {
    if (const std::optional<ArrayRole> role = role_of_array(name)) {
      size_t& rank = best_ranks.try_emplace(role->split.split, role->split.rank).first->second;
      rank = std::min(rank, role->split.rank);
    }
  }
  std::map<Split, ArrayPair> arrays;
  for (const std::string& name : members) {
    const std::optional<ArrayRole> role = role_of_array(name);
    if (!role || role->split.rank != best_ranks[role->split.split]) {
      notes.push_back("skipped the array " + name);
      continue;
    }
    ArrayPair& pair = arrays[role->split.split];
    std::string& place = role->is_target ? pair.y : pair.x;
    if (!place.empty()) fail("both {} and {} could be the same array; keep one", place, name);
    place = name;
  }
  return arrays;
}

}  // namespace

DataSplits open_npz(const std::string& path, const DataOptions& options) {
  const ZipReader archive(path);
  DataSplits splits;
  const std::map<Split, ArrayPair> arrays = find_arrays(archive.names(), splits.notes);
  if (arrays.empty()) {
    fail("the archive has {}; expected x and y, or x_train, y_train, x_test and y_test",
         comma_separated(archive.names()));
  }
  const auto read = [&](const std::string& name) {
    return in_context(name, [&] { return read_npy(*archive.open(name), options); });
  };
  for (const auto& [split, pair] : arrays) {
    if (pair.x.empty()) fail("{} has no inputs beside it", pair.y);
    std::optional<Dataset>* place = place_of(split, splits);
    if (pair.y.empty()) {
      splits.notes.push_back(fmt::format("skipped the array {}, which has no labels beside it", pair.x));
    } else if (place == nullptr) {
      splits.notes.push_back(
          fmt::format("skipped {} and {}: there are validation and test splits besides", pair.x, pair.y));
    } else {
      Columns columns{{read(pair.x)}, {read(pair.y)}, {}, {options.class_names}};
      *place = in_context(fmt::format("{} and {}", pair.x, pair.y), [&] { return dataset_of(std::move(columns)); });
    }
  }
  if (!splits.training && !splits.validation && !splits.test) {
    fail("{} has no labels beside it", arrays.begin()->second.x);
  }
  return splits;
}

}  // namespace tarn
