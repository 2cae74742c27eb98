#include "framework/data/folders/folder_layout.hpp"

#include <algorithm>
#include <set>

#include "backends/support/encoding.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

using NameSet = std::set<std::string>;

bool is_hidden(const fs::path& path) {
  static const NameSet litter{"__MACOSX",  "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information",
                              "lost+found"};
  const std::string name = path.filename();
  return name.starts_with('.') || litter.contains(name);
}

NameSet names_of_folders(const Paths& folders) {
  NameSet names;
  for (const fs::path& folder : folders) names.insert(class_name_of(folder));
  return names;
}

NameSet subfolder_names(const fs::path& folder) { return names_of_folders(FolderListing(folder).folders); }

bool share_a_name(const NameSet& some, const NameSet& others) {
  return std::any_of(some.begin(), some.end(), [&](const std::string& name) { return others.contains(name); });
}

struct SplitFolder {
  fs::path path;
  SplitName name;
};

class LayoutFinder {
 public:
  LayoutFinder(Media media, const std::vector<std::string>& class_names)
      : media_(media), classes_(class_names.begin(), class_names.end()) {}

  FolderLayout find(const fs::path& root) {
    const Paths folders = unwrapped_folders(root);
    if (folders.empty()) {
      fail(
          "{}: the folder has no IDX files, no CIFAR files, no class folders of images or sounds, no table of labels, "
          "and no images/ with masks/",
          root.string());
    }
    std::vector<SplitFolder> named;
    Paths others;
    for (const fs::path& folder : folders) {
      if (const std::optional<SplitName> name = parse_split_name(folder.filename())) {
        named.push_back({folder, *name});
      } else {
        others.push_back(folder);
      }
    }
    std::stable_sort(named.begin(), named.end(), [](const SplitFolder& a, const SplitFolder& b) {
      return std::pair(a.name.split, a.name.rank) < std::pair(b.name.split, b.name.rank);
    });
    const bool are_known =
        std::all_of(folders.begin(), folders.end(), [&](const fs::path& folder) { return is_known_class(folder); });
    if (are_known || !are_splits(named, others)) {
      add_split(Split::training, folders);
      return std::move(layout_);
    }
    add_splits(named);
    if (layout_.splits.empty()) {
      fail(
          "{}: the folder is named as a split, but has no class folders, so its images have no labels; sort them "
          "into a folder for each class, or if it is a class itself, list the classes with --class-names (in C++, "
          "class_names)",
          named[0].path.string());
    }
    for (const fs::path& folder : others) {
      const bool might_be_class = named.size() == 1 && has_samples(folder);
      skip_folder(folder, might_be_class
                              ? fmt::format("it is no split; if it and '{}' are classes, list them with --class-names",
                                            class_name_of(named[0].path))
                              : "it is no split");
    }
    return std::move(layout_);
  }

 private:
  bool has_samples(const fs::path& folder) const { return holds_samples(folder, media_); }

  /// A stray preview beside the folders does not change that.
  bool is_folder_of_folders(const fs::path& folder) const {
    const FolderListing listing(folder, media_);
    return listing.folders.size() > listing.samples.size();
  }

  void skip_folder(const fs::path& folder, const std::string& reason) {
    layout_.notes.push_back(fmt::format("skipped the folder {}: {}", folder.string(), reason));
  }

  bool is_known_class(const fs::path& folder) const {
    return classes_.contains(class_name_of(folder)) && !share_a_name(subfolder_names(folder), classes_);
  }

  /// The folders in `folder`, or in the wrapper that it stands for. Read-me files and folders of annotations may lie
  /// beside a wrapper.
  Paths unwrapped_folders(fs::path folder) {
    for (int depth = 0;; ++depth) {
      check_folder_depth(folder, depth);
      const FolderListing listing(folder, media_);
      for (const Paths* files : {&listing.samples, &listing.other_files}) {
        layout_.skipped_files.insert(layout_.skipped_files.end(), files->begin(), files->end());
      }
      Paths contents;
      for (const fs::path& inner : listing.folders) {
        std::error_code error;
        if (contents.size() < 2 && (fs::is_empty(inner, error) || has_samples(inner))) contents.push_back(inner);
      }
      if (contents.size() != 1 || !is_folder_of_folders(contents[0]) || is_known_class(contents[0])) {
        return listing.folders;
      }
      for (const fs::path& inner : listing.folders) {
        if (inner != contents[0]) skip_folder(inner, fmt::format("it has no {}s", noun_for(media_)));
      }
      folder = contents[0];
    }
  }

  /// Classes too can be named "train", "valid" or "test_tube", so names alone do not make splits.
  bool are_splits(const std::vector<SplitFolder>& named, Paths others) const {
    if (named.empty()) return false;
    std::erase_if(others, [&](const fs::path& folder) { return !has_samples(folder); });
    std::set<Split> kinds;
    std::set<Split> kinds_with_folders;
    NameSet topics;
    for (const SplitFolder& folder : named) {
      kinds.insert(folder.name.split);
      topics.insert(folder.name.topic);
      if (!FolderListing(folder.path).folders.empty()) kinds_with_folders.insert(folder.name.split);
    }
    const SplitFolder& first = named[0];
    const bool are_named_alike = topics.size() == 1 && (kinds.size() > 1 || first.name.topic.empty());
    if (others.empty() && are_named_alike) return true;
    if (kinds_with_folders.size() > 1) return true;
    if (!kinds_with_folders.contains(Split::training)) return false;
    if (kinds.size() > 1) return true;

    // What is left is a training folder of folders, alone among others: a split, or a class with kinds of its own.
    const NameSet inner = subfolder_names(first.path);
    bool are_others_like_it = true;
    for (const fs::path& folder : others) {
      const NameSet names = subfolder_names(folder);
      if (share_a_name(names, inner)) return true;
      are_others_like_it = are_others_like_it && names.size() > 1;
    }
    return first.name.topic.empty() && is_folder_of_folders(first.path) && !are_others_like_it;
  }

  /// A single folder such as "images" or "unknown" only wraps images without labels.
  bool has_labels(const Paths& folders) const {
    if (std::none_of(folders.begin(), folders.end(), [&](const fs::path& folder) { return has_samples(folder); })) {
      return false;
    }
    if (folders.size() > 1) return true;
    const std::string name = class_name_of(folders[0]);
    if (classes_.contains(name)) return true;
    return layout_.splits.empty() && !parse_split_name(name) && lowered(name) != "images";
  }

  void add_splits(const std::vector<SplitFolder>& named) {
    std::map<Split, const SplitFolder*> taken;
    for (const SplitFolder& folder : named) {
      const size_t skipped_count = layout_.skipped_files.size();
      const Paths folders = unwrapped_folders(folder.path);
      const bool is_labelled = has_labels(folders);
      if (is_labelled && taken.emplace(folder.name.split, &folder).second) {
        add_split(folder.name.split, folders);
        continue;
      }
      layout_.skipped_files.resize(skipped_count);
      if (!is_labelled) {
        skip_folder(folder.path, "it has no folders of the classes, so no labels");
        continue;
      }
      const SplitFolder& rival = *taken.at(folder.name.split);
      if (rival.name.rank == folder.name.rank) {
        fail("both {} and {} could be the same split; merge them, or move one away", rival.path.string(),
             folder.path.string());
      }
      skip_folder(folder.path, fmt::format("{} is that split", rival.path.string()));
    }
  }

  void add_split(Split split, const Paths& folders) {
    Paths& kept = layout_.splits[split];
    const NameSet all = names_of_folders(folders);
    std::set<NameSet> inner_names;
    for (const fs::path& folder : folders) {
      NameSet inner = subfolder_names(folder);
      NameSet siblings = inner.size() + 1 == all.size() ? all : NameSet();
      siblings.erase(class_name_of(folder));
      if (folder.filename() == "_background_noise_" && !classes_.contains("_background_noise_")) {
        skip_folder(folder, "it holds Speech Commands' long recordings of noise; --class-names can make it a class");
        continue;
      }
      // Archives are often unpacked a second time into themselves.
      if (inner.size() > 1 && inner == siblings) {
        skip_folder(folder, "it holds the other classes once more");
        continue;
      }
      kept.push_back(folder);
      inner_names.insert(std::move(inner));
    }
    if (kept.size() > 1 && inner_names.size() == 1 && inner_names.begin()->size() > 1 && classes_.empty()) {
      const std::string& example = *inner_names.begin()->begin();
      const std::string advice = parse_split_name(example)
                                     ? "their images are read as one split, so put the class folders inside the "
                                       "split folders to keep them apart"
                                     : fmt::format("if those are the classes, give {} as the data", kept[0].string());
      layout_.notes.push_back(
          fmt::format("warning: every class folder has the same folders in it, such as '{}'; {}", example, advice));
    }
    if (classes_.empty()) classes_ = names_of_folders(kept);
  }

  Media media_;
  NameSet classes_;  ///< Those that were given, or else those of the first split.
  FolderLayout layout_;
};

}  // namespace

const char* noun_for(Media media) { return media == Media::images ? "image" : "sound"; }

bool is_named_as(Media media, const fs::path& file) {
  static const NameSet of_images{".png", ".jpg",  ".jpeg", ".jpe", ".jfif", ".bmp", ".gif",
                                 ".tif", ".tiff", ".webp", ".pbm", ".pgm",  ".ppm", ".pnm"};
  static const NameSet of_sounds{".wav", ".wave", ".flac", ".ogg", ".oga", ".opus"};
  return (media == Media::images ? of_images : of_sounds).contains(lowered(file.extension()));
}

FolderListing::FolderListing(const fs::path& folder, Media media) {
  for (const fs::path& entry : sorted_entries(folder)) {
    if (is_hidden(entry)) continue;
    std::error_code error;
    if (fs::is_directory(entry, error)) {
      folders.push_back(entry);
    } else if (is_named_as(media, entry)) {
      samples.push_back(entry);
    } else {
      other_files.push_back(entry);
    }
  }
}

bool holds_samples(const fs::path& folder, Media media, int depth) {
  check_folder_depth(folder, depth);
  const FolderListing listing(folder, media);
  return !listing.samples.empty() || std::ranges::any_of(listing.folders, [&](const fs::path& inner) {
    return holds_samples(inner, media, depth + 1);
  });
}

void collect_samples(const fs::path& folder, Media media, std::vector<std::string>& samples, Paths& skipped,
                     int depth) {
  check_folder_depth(folder, depth);
  const FolderListing listing(folder, media);
  skipped.insert(skipped.end(), listing.other_files.begin(), listing.other_files.end());
  auto file = listing.samples.begin();
  for (const fs::path& inner : listing.folders) {
    for (; file != listing.samples.end() && file->native() < inner.native(); ++file) samples.push_back(*file);
    collect_samples(inner, media, samples, skipped, depth + 1);
  }
  samples.insert(samples.end(), file, listing.samples.end());
}

Media media_in(const fs::path& folder, const DataOptions& options) {
  if (options.sounds.sample_rate == 0 && holds_samples(folder, Media::images)) return Media::images;
  return holds_samples(folder, Media::sounds) ? Media::sounds : Media::images;
}

std::string first_paths(const Paths& paths) {
  constexpr size_t most_named = 5;
  std::vector<std::string> names(paths.begin(),
                                 paths.begin() + static_cast<int64_t>(std::min(paths.size(), most_named)));
  if (paths.size() > most_named) names.emplace_back("...");
  return comma_separated(names);
}

std::string class_name_of(const fs::path& folder) { return as_utf8(folder.filename().string()); }

void check_folder_depth(const fs::path& folder, int depth) {
  constexpr int most_levels = 16;
  if (depth > most_levels) {
    fail("{}: the folders are nested too deeply, perhaps by a link to their own parent", folder.string());
  }
}

FolderLayout find_folder_layout(const fs::path& root, Media media, const std::vector<std::string>& class_names) {
  return LayoutFinder(media, class_names).find(root);
}

}  // namespace tarn
