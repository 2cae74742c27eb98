// One folder for each class. Every image is decoded once, here, so epochs only copy bytes.

#include <algorithm>

#include "backends/support/fail.hpp"
#include "backends/support/parallel.hpp"
#include "framework/data/images/folder_layout.hpp"
#include "framework/data/images/images.hpp"
#include "framework/data/readers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

struct LabelledFiles {
  std::vector<std::string> paths;
  std::vector<int32_t> labels;
};

/// The images in a class folder, at any depth, in the order of a walk by name.
void collect_images(const fs::path& folder, std::vector<std::string>& images, Paths& skipped, int depth = 0) {
  check_folder_depth(folder, depth);
  const FolderListing listing(folder);
  skipped.insert(skipped.end(), listing.other_files.begin(), listing.other_files.end());
  auto image = listing.images.begin();
  for (const fs::path& inner : listing.folders) {
    for (; image != listing.images.end() && image->native() < inner.native(); ++image) images.push_back(*image);
    collect_images(inner, images, skipped, depth + 1);
  }
  images.insert(images.end(), image, listing.images.end());
}

/// The first split needs images in every folder, and gives the class names unless there are some.
LabelledFiles list_split(const Paths& folders, bool is_first, std::vector<std::string>& names, Paths& skipped) {
  if (names.empty()) std::transform(folders.begin(), folders.end(), std::back_inserter(names), class_name_of);
  LabelledFiles files;
  for (const fs::path& folder : folders) {
    const std::string name = class_name_of(folder);
    const auto label = std::find(names.begin(), names.end(), name) - names.begin();
    if (label == std::ssize(names)) {
      fail("{}: '{}' is not one of the classes {}", folder.string(), name, comma_separated(names));
    }
    collect_images(folder, files.paths, skipped);
    if (is_first && files.paths.size() == files.labels.size()) {
      fail("{}: the class has no PNG or JPEG images; fill the folder or remove it", folder.string());
    }
    files.labels.resize(files.paths.size(), static_cast<int32_t>(label));
  }
  return files;
}

/// Nothing once `faults` has a message, though every file is still tried. The first image sets a size that is free.
std::optional<Rows> decode_images(const std::vector<std::string>& paths, DataOptions& options,
                                  std::vector<std::string>& faults) {
  constexpr int64_t fewest_in_block = 16;
  constexpr int64_t block_bytes = 2 << 20;
  constexpr int64_t cost_of_decoding = 1 << 16;
  ImageOptions& how = options.images;
  const int64_t count = std::ssize(paths);
  std::optional<RowWriter> writer;
  for (int64_t start = 0; start < count;) {
    const int64_t bytes = how.height * how.width * how.channels;
    const int64_t block = bytes == 0 ? 1 : std::min(std::max(fewest_in_block, block_bytes / bytes), count - start);
    std::vector<Image> images(block);
    std::vector<std::string> errors(block);
    parallel_for(block, cost_of_decoding, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        try {
          images[i] = read_image(paths[start + i], how);
        } catch (const Error& error) {
          errors[i] = error.what();
        }
      }
    });
    for (int64_t i = 0; i < block; ++i) {
      if (!errors[i].empty()) {
        faults.push_back(errors[i]);
        continue;
      }
      how.height = images[i].height;
      how.width = images[i].width;
      if (!faults.empty()) continue;
      if (!writer) {
        writer.emplace(TensorSpec{shape_of(images[i], how.data_format), DType::uint8}, options.memory_bytes, count);
      }
      writer->append(images[i].pixels.data(), 1);
    }
    start += block;
  }
  if (!writer || !faults.empty()) return std::nullopt;
  return writer->finish();
}

Dataset labelled_images(const Rows& pixels, LabelledFiles files, const DataOptions& options) {
  const auto paths = std::make_shared<std::vector<std::string>>(std::move(files.paths));
  const Dataset data = dataset_of({.x = {pixels},
                                   .y = {Tensor({std::ssize(files.labels)}, files.labels, Device::host())},
                                   .facts = {options.class_names, options.images},
                                   .source_of = [paths](int64_t row) { return (*paths)[row]; }});
  // In the order of the folders, a split from the end would hold only the last class.
  return data.shuffled(0);
}

std::string skipped_files_note(const Paths& files) {
  constexpr size_t most_named = 5;
  std::vector<std::string> names(files.begin(),
                                 files.begin() + static_cast<int64_t>(std::min(files.size(), most_named)));
  if (files.size() > most_named) names.emplace_back("...");
  return fmt::format("skipped {} {} no PNG or JPEG image in a class folder: {}", files.size(),
                     files.size() == 1 ? "file that is" : "files that are", comma_separated(names));
}

}  // namespace

DataSplits open_image_folders(const std::string& path, const DataOptions& options) {
  check_image_options(options.images);
  FolderLayout layout = find_folder_layout(path, options.class_names);
  DataOptions settled = options;
  std::map<Split, LabelledFiles> listed;
  for (const auto& [split, folders] : layout.splits) {
    listed.emplace(split, list_split(folders, listed.empty(), settled.class_names, layout.skipped_files));
  }

  DataSplits splits;
  if (!layout.skipped_files.empty()) splits.notes.push_back(skipped_files_note(layout.skipped_files));
  splits.notes.insert(splits.notes.end(), layout.notes.begin(), layout.notes.end());
  std::vector<std::string> faults;
  for (auto& [split, files] : listed) {
    std::optional<Dataset>* place = place_of(split, splits);
    if (place == nullptr) {
      splits.notes.push_back(fmt::format("skipped the folder {}: there are validation and test splits besides",
                                         layout.splits[split][0].parent_path().string()));
    } else if (const std::optional<Rows> pixels = decode_images(files.paths, settled, faults)) {
      *place = labelled_images(*pixels, std::move(files), settled);
    }
  }
  report_unreadable(faults);
  return splits;
}

}  // namespace tarn
