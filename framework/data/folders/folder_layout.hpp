// Which of the folders under a path are wrappers, splits and classes. docs/data.md states the rules.
#pragma once

#include <filesystem>
#include <map>

#include "framework/data/split_names.hpp"

namespace tarn {

using Paths = std::vector<std::filesystem::path>;

/// The kind of file that a folder's samples are.
enum class Media { images, sounds };

/// "image" or "sound".
const char* noun_for(Media media);
/// By the extension.
bool is_named_as(Media media, const std::filesystem::path& file);

/// What a folder holds, by name, without what file managers and archivers leave behind.
struct FolderListing {
  explicit FolderListing(const std::filesystem::path& folder, Media media = Media::images);

  Paths folders;
  Paths samples;
  Paths other_files;
};

/// At any depth.
bool holds_samples(const std::filesystem::path& folder, Media media, int depth = 0);
/// Of a folder that has both, the sounds if the options have a sample rate.
Media media_in(const std::filesystem::path& folder, const DataOptions& options);
/// Appends the samples at any depth, in the order of a walk by name, and the other files to `skipped`.
void collect_samples(const std::filesystem::path& folder, Media media, std::vector<std::string>& samples,
                     Paths& skipped, int depth = 0);

/// A folder's name as that of a class.
std::string class_name_of(const std::filesystem::path& folder);

/// Fails at a depth that only a link to a parent would reach.
void check_folder_depth(const std::filesystem::path& folder, int depth);

/// "a, b, c, d, e, ...".
std::string first_paths(const Paths& paths);

struct FolderLayout {
  /// The class folders of each split that has labels. Data without splits is all for training.
  std::map<Split, Paths> splits{};
  Paths skipped_files{};
  std::vector<std::string> notes{};
};

/// `class_names` may be empty. A folder with one of those names is a class, unless it holds classes itself.
FolderLayout find_folder_layout(const std::filesystem::path& root, Media media,
                                const std::vector<std::string>& class_names);

}  // namespace tarn
