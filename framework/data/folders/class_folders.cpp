// One folder for each class.

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/data/folders/file_samples.hpp"
#include "framework/data/folders/folders.hpp"

namespace tarn {
namespace {

struct ClassFiles {
  std::vector<std::string> paths;
  std::vector<int32_t> labels;
};

/// The first split needs samples in every folder, and gives the class names unless there are some.
ClassFiles list_split(const Paths& folders, Media media, bool is_first, std::vector<std::string>& names,
                      Paths& skipped) {
  if (names.empty()) std::transform(folders.begin(), folders.end(), std::back_inserter(names), class_name_of);
  ClassFiles files;
  for (const std::filesystem::path& folder : folders) {
    const std::string name = class_name_of(folder);
    const auto label = std::find(names.begin(), names.end(), name) - names.begin();
    if (label == std::ssize(names)) {
      fail("{}: '{}' is not one of the classes {}", folder.string(), name, comma_separated(names));
    }
    collect_samples(folder, media, files.paths, skipped);
    if (is_first && files.paths.size() == files.labels.size()) {
      fail("{}: the class has no {}s that tarn reads; fill the folder or remove it", folder.string(), noun_for(media));
    }
    files.labels.resize(files.paths.size(), static_cast<int32_t>(label));
  }
  return files;
}

}  // namespace

DataSplits open_class_folders(FolderLayout layout, Media media, const DataOptions& options) {
  FileSampleReader reader(media, options);
  std::vector<std::string> names = options.class_names;
  Paths& skipped = layout.skipped_files;
  std::map<Split, ClassFiles> listed;
  for (const auto& [split, folders] : layout.splits) {
    listed.emplace(split, list_split(folders, media, listed.empty(), names, skipped));
  }

  DataSplits splits;
  if (!skipped.empty()) {
    splits.notes.push_back(fmt::format("skipped {} {} no {} in a class folder: {}", skipped.size(),
                                       skipped.size() == 1 ? "file that is" : "files that are", noun_for(media),
                                       first_paths(skipped)));
  }
  splits.notes.insert(splits.notes.end(), layout.notes.begin(), layout.notes.end());
  for (const auto& [split, files] : listed) {
    FileRows rows = reader.read(files.paths);
    if (rows.paths.empty()) continue;
    DataFacts facts = reader.facts();
    facts.class_names = names;
    facts.labels_are_classes = true;
    const Tensor labels({std::ssize(files.labels)}, files.labels, Device::host());
    place_split(split, dataset_of_files(std::move(rows), labels, facts),
                "the folder " + layout.splits[split][0].parent_path().string(), splits);
  }
  reader.finish(splits.notes);
  return splits;
}

}  // namespace tarn
