// Which of the folders under a path are wrappers, splits and classes. docs/data.md states the rules.
#pragma once

#include <filesystem>
#include <map>

#include "framework/data/split_names.hpp"

namespace tarn {

using Paths = std::vector<std::filesystem::path>;

/// What a folder holds, by name, without what file managers and archivers leave behind.
struct FolderListing {
  explicit FolderListing(const std::filesystem::path& folder);

  Paths folders;
  Paths images;
  Paths other_files;
};

/// A folder's name as that of a class.
std::string class_name_of(const std::filesystem::path& folder);

/// Fails at a depth that only a link to a parent would reach.
void check_folder_depth(const std::filesystem::path& folder, int depth);

struct FolderLayout {
  /// The class folders of each split that has labels. Data without splits is all for training.
  std::map<Split, Paths> splits{};
  Paths skipped_files{};
  std::vector<std::string> notes{};
};

/// `class_names` may be empty. A folder with one of those names is a class, unless it holds classes itself.
FolderLayout find_folder_layout(const std::filesystem::path& root, const std::vector<std::string>& class_names);

}  // namespace tarn
