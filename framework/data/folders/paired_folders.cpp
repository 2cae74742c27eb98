// images/ beside masks/, or beside targets/ that are images themselves. Files are paired by their names.

#include <tarn/ops.hpp>

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/data/class_labels.hpp"
#include "framework/data/folders/file_samples.hpp"
#include "framework/data/folders/folders.hpp"
#include "framework/data/images/images.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

struct FolderPair {
  fs::path inputs;
  fs::path targets;
  TargetKind kind;
};

using PairsBySplit = std::map<Split, FolderPair>;

std::optional<FolderPair> pair_in(const fs::path& folder, const DataOptions& options) {
  const Paths folders = FolderListing(folder).folders;
  const auto named = [&](std::initializer_list<const char*> names) {
    return std::ranges::find_if(folders, [&](const fs::path& inner) {
      return std::ranges::count(names, lowered(inner.filename())) > 0 &&
             std::ranges::count(options.class_names, class_name_of(inner)) == 0;
    });
  };
  const auto inputs = named({"images", "imgs", "inputs"});
  const auto masks = named({"masks"});
  const auto targets = masks != folders.end() ? masks : named({"targets"});
  if (inputs == folders.end() || targets == folders.end()) return std::nullopt;
  return FolderPair{*inputs, *targets,
                    options.targets.value_or(targets == masks ? TargetKind::masks : TargetKind::images)};
}

void add_pair(Split split, const FolderPair& pair, PairsBySplit& pairs) {
  const auto [entry, is_new] = pairs.emplace(split, pair);
  if (is_new) return;
  fail("both {} and {} could be the same split; merge them, or move one away", entry->second.inputs.string(),
       pair.inputs.string());
}

/// For images/train and masks/train, and so on.
PairsBySplit splits_within(const FolderPair& pair, std::vector<std::string>& notes) {
  const FolderListing listing(pair.inputs);
  const auto is_split = [](const fs::path& folder) { return parse_split_name(folder.filename()).has_value(); };
  if (!listing.samples.empty() || !std::ranges::all_of(listing.folders, is_split)) return {{Split::training, pair}};
  PairsBySplit pairs;
  for (const fs::path& inputs : listing.folders) {
    const fs::path targets = pair.targets / inputs.filename();
    if (fs::is_directory(targets)) {
      add_pair(parse_split_name(inputs.filename()).value().split, {inputs, targets, pair.kind}, pairs);
    } else {
      notes.push_back(fmt::format("skipped the folder {}: there is no {}", inputs.string(), targets.string()));
    }
  }
  return pairs.empty() ? PairsBySplit{{Split::training, pair}} : pairs;
}

PairsBySplit find_pairs(const fs::path& folder, const DataOptions& options, std::vector<std::string>& notes,
                        int depth = 0) {
  check_folder_depth(folder, depth);
  if (const std::optional<FolderPair> pair = pair_in(folder, options)) return splits_within(*pair, notes);
  const Paths folders = FolderListing(folder).folders;
  PairsBySplit pairs;
  for (const fs::path& inner : folders) {
    const std::optional<SplitName> name = parse_split_name(inner.filename());
    const std::optional<FolderPair> pair = name ? pair_in(inner, options) : std::nullopt;
    if (name && pair) {
      add_pair(name->split, *pair, pairs);
    } else {
      notes.push_back(
          fmt::format("skipped the folder {}: it is no split with images and their targets", inner.string()));
    }
  }
  if (!pairs.empty() || folders.size() != 1) return pairs;
  notes.clear();
  return find_pairs(folders[0], options, notes, depth + 1);
}

/// The files in a folder by their paths within it, without the extension.
std::map<std::string, std::vector<std::string>> files_by_stem(const fs::path& folder, Paths& skipped) {
  std::vector<std::string> files;
  collect_samples(folder, Media::images, files, skipped);
  std::map<std::string, std::vector<std::string>> by_stem;
  for (const std::string& file : files)
    by_stem[fs::path(file).lexically_relative(folder).replace_extension()].push_back(file);
  return by_stem;
}

struct PairedFiles {
  std::vector<std::string> inputs;
  std::vector<std::string> targets;
};

/// A target has its input's stem, perhaps with a suffix behind one of these marks. "a_1_mask" goes to "a_1" before
/// "a", and a suffix that is only digits belongs to another image's name.
template <class Stems>
std::string input_stem_of(std::string stem, const Stems& inputs) {
  while (!inputs.contains(stem)) {
    const size_t mark = stem.find_last_of("_-. /");
    if (mark == std::string::npos || stem[mark] == '/' ||
        stem.find_first_not_of("0123456789", mark + 1) == std::string::npos)
      return {};
    stem.resize(mark);
  }
  return stem;
}

PairedFiles pair_files(const FolderPair& folders, FileSampleReader& reader, std::vector<std::string>& notes) {
  const char* noun = folders.kind == TargetKind::masks ? "mask" : "target";
  Paths skipped;
  const auto inputs = files_by_stem(folders.inputs, skipped);
  if (inputs.empty()) fail("{}: the folder has no images that tarn reads", folders.inputs.string());
  std::map<std::string, std::vector<std::string>> targets;
  for (const auto& [stem, files] : files_by_stem(folders.targets, skipped)) {
    std::vector<std::string>& found = targets[input_stem_of(stem, inputs)];
    found.insert(found.end(), files.begin(), files.end());
  }
  PairedFiles paired;
  for (const auto& [stem, files] : inputs) {
    const std::vector<std::string>& own = targets[stem];
    if (files.size() > 1) {
      reader.add_fault(
          fmt::format("{}: the images have one name, so one {} cannot serve them", comma_separated(files), noun));
    } else if (own.empty()) {
      reader.add_fault(fmt::format("{}: the image has no {} in {}", files[0], noun, folders.targets.string()));
    } else if (own.size() > 1) {
      reader.add_fault(fmt::format("{}: the image has several {}s: {}", files[0], noun, comma_separated(own)));
    } else {
      paired.inputs.push_back(files[0]);
      paired.targets.push_back(own[0]);
    }
  }
  if (const std::vector<std::string>& strays = targets[""]; !strays.empty()) {
    notes.push_back(fmt::format("warning: skipped {} {}(s) without an image: {}", strays.size(), noun,
                                first_paths({strays.begin(), strays.end()})));
  }
  if (!skipped.empty())
    notes.push_back(fmt::format("skipped {} file(s) that are no images: {}", skipped.size(), first_paths(skipped)));
  return paired;
}

/// How the target of an image of this size is read. Until a first image has been read, the options may have no size.
ImageOptions target_options(const DataOptions& options, int64_t height, int64_t width) {
  ImageOptions how = options.images;
  if (how.height == 0) std::tie(how.height, how.width) = std::pair(height, width);
  const Shape& shape = options.target_shape;
  if (shape.rank() == 0) return how;
  if (shape[0] != unknown && shape[1] != unknown) std::tie(how.height, how.width) = std::pair(shape[0], shape[1]);
  how.channels = shape[2];
  return how;
}

/// 0 and 255, or 0, 128 and 255, and so on.
bool are_even_greys(const std::vector<int64_t>& values) {
  const int64_t steps = std::ssize(values) - 1;
  for (int64_t i = 0; i <= steps; ++i) {
    if (std::abs(values[i] * steps - i * UINT8_MAX) >= steps) return false;
  }
  return true;
}

/// Whether the first files hold no value above 1, and so are masks whatever the loss is.
bool holds_only_bits(const fs::path& folder) {
  constexpr size_t most_tried = 16;
  std::vector<std::string> files;
  Paths others;
  collect_samples(folder, Media::images, files, others);
  files.resize(std::min(files.size(), most_tried));
  try {
    return std::ranges::all_of(files,
                               [](const std::string& file) { return read_mask(file, {}, 0).labels.back() <= 1; });
  } catch (const Error&) {
    return false;  // Reading them as images names any fault.
  }
}

/// One split, with the labels that each of its masks holds.
struct PairedSplit {
  Split split;
  std::string folder;
  PairedFiles files;
  std::vector<std::vector<uint8_t>> labels{};
  FileRows rows{};
};

class PairReader {
 public:
  PairReader(TargetKind kind, const DataOptions& options)
      : kind_(kind), options_(options), reader_(Media::images, options) {
    if (kind == TargetKind::labels) fail("the targets beside images/ are masks or images, and not labels");
    if (options.target_shape.rank() != 0 && options.target_shape.rank() != 3) {
      fail("target_shape must be (height, width, channels), got {}", options.target_shape);
    }
    if (kind == TargetKind::images) check_image_options(target_options(options, 1, 1));
  }

  DataSplits read(const PairsBySplit& pairs, std::vector<std::string> notes) {
    DataSplits splits{.notes = std::move(notes)};
    std::vector<PairedSplit> parts;
    for (const auto& [split, folders] : pairs) {
      PairedSplit& part =
          parts.emplace_back(PairedSplit{split, folders.inputs, pair_files(folders, reader_, splits.notes)});
      part.labels.resize(part.files.targets.size());
      part.rows = reader_.read(part.files.inputs, [&](int64_t place, int64_t height, int64_t width) {
        const std::string& path = part.files.targets[place];
        return kind_ == TargetKind::masks ? mask_for(path, height, width, part.labels[place])
                                          : image_for(path, height, width);
      });
    }
    DataFacts facts = reader_.facts();
    facts.targets = kind_;
    if (kind_ == TargetKind::masks) {
      facts.class_names = options_.class_names;
      facts.ignore_label = options_.ignore_label;
      facts.labels_are_classes = true;
      settle_label_values(parts, splits.notes);
    }
    for (PairedSplit& part : parts) {
      const std::vector<int64_t> usable = usable_rows(part);
      if (usable.empty()) continue;
      const Dataset data = dataset_of_files(std::move(part.rows), {}, facts).select(usable);
      place_split(part.split, with_final_targets(data), "the folder " + part.folder, splits);
    }
    reader_.finish(splits.notes);
    return splits;
  }

 private:
  Tensor mask_for(const std::string& path, int64_t height, int64_t width, std::vector<uint8_t>& labels) const {
    const ImageOptions how = target_options(reader_.options(), height, width);
    LoadedMask mask = read_mask(path, how, padding_label());
    if (mask.height != height || mask.width != width) {
      fail("{}: the mask has {} by {} pixels, but its image has {} by {}", path, mask.width, mask.height, width,
           height);
    }
    labels = std::move(mask.labels);
    return how.data_format.channels_first() ? ops::expand_dims(mask.values, 0) : mask.values;
  }

  Tensor image_for(const std::string& path, int64_t height, int64_t width) const {
    const LoadedImage target = read_image(path, target_options(reader_.options(), height, width));
    if (target.height * width != target.width * height) {
      fail("{}: the target has {} by {} pixels, which is not the shape of its image's {} by {}", path, target.width,
           target.height, width, height);
    }
    return target.values;
  }

  uint8_t padding_label() const {
    if (options_.ignore_label >= 0 && options_.ignore_label <= UINT8_MAX) return options_.ignore_label.value_or(0);
    return options_.label_values.empty() ? 0 : options_.label_values[0];
  }

  void settle_label_values(const std::vector<PairedSplit>& parts, std::vector<std::string>& notes) {
    std::set<int64_t> found;
    for (const PairedSplit& part : parts) {
      for (const std::vector<uint8_t>& labels : part.labels) found.insert(labels.begin(), labels.end());
    }
    if (options_.ignore_label && found.erase(*options_.ignore_label) > 0) {
      notes.push_back(fmt::format("pixels with the label {} are ignored", *options_.ignore_label));
    }
    if (found.size() == 1)
      notes.push_back(fmt::format("warning: the only class in all the masks is {}", *found.begin()));
    // Black and white are stored as 0 and 255, or as 0 and 1.
    const bool are_bits =
        options_.label_values == std::vector<int64_t>{0, UINT8_MAX} && found == std::set<int64_t>{0, 1};
    values_ = options_.label_values.empty() || are_bits ? infer_label_values(found) : options_.label_values;
    if (!values_.empty() && values_ != options_.label_values) notes.push_back(label_values_note(values_));
  }

  /// None if the labels are the class numbers themselves. A stray value must not pass for a class, so only grey levels
  /// that are spread evenly, and numbers from 1, stand for classes.
  std::vector<int64_t> infer_label_values(std::set<int64_t> found) const {
    if (found.size() == 1 && found.contains(UINT8_MAX)) found.insert(0);
    std::vector<int64_t> values(found.begin(), found.end());
    const int64_t count = std::ssize(values);
    if (count < 2 || values.back() < count) return {};
    const bool has_all_classes = count == options_.class_count;
    if (are_even_greys(values) && (count == 2 || has_all_classes || options_.class_count == 0)) return values;
    // Padding would have added the label 0.
    const bool is_padded = options_.images.fit == "pad" && !options_.ignore_label;
    return (has_all_classes || options_.class_count == 0) && values[0] == 1 && values.back() == count && !is_padded
               ? values
               : std::vector<int64_t>();
  }

  const char* advice_for(int64_t stray, const std::vector<uint8_t>& labels) const {
    constexpr size_t most_labels_of_a_mask = 32;
    if (labels.size() > most_labels_of_a_mask)
      return "; lossy JPEG spoils masks, and a folder of target images is named targets/";
    if (stray == UINT8_MAX) return "; --ignore-label 255 leaves such pixels out";
    const bool may_count_from_one = stray == options_.class_count && options_.images.fit == "pad";
    return may_count_from_one ? "; labels from 1 need --ignore-label 0 for the padding" : "";
  }

  /// The rows whose masks hold only classes. The others are faults.
  std::vector<int64_t> usable_rows(const PairedSplit& part) {
    const auto is_stray = [&](int64_t label) {
      if (label == options_.ignore_label) return false;
      if (!values_.empty()) return std::ranges::count(values_, label) == 0;
      return options_.class_count > 0 ? label >= options_.class_count : label == UINT8_MAX;
    };
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < std::ssize(part.rows.places); ++row) {
      const int64_t place = part.rows.places[row];
      const auto stray = std::ranges::find_if(part.labels[place], is_stray);
      if (stray == part.labels[place].end()) {
        rows.push_back(row);
        continue;
      }
      const int64_t last = (options_.class_count > 0 ? options_.class_count : UINT8_MAX) - 1;
      const std::string expected = values_.empty() ? fmt::format("0 to {}", last) : listed_labels(values_);
      reader_.add_fault(fmt::format("{}: the mask holds {}, but the classes are {}{}", part.files.targets[place],
                                    *stray, expected, advice_for(*stray, part.labels[place])));
    }
    return rows;
  }

  Dataset with_final_targets(const Dataset& data) const {
    if (!values_.empty()) return relabelled(data, values_);
    if (kind_ != TargetKind::images || options_.target_scale == 1) return data;
    return data.map([scale = options_.target_scale](const Examples& batch) {
      return Examples{batch.x, {batch.y[0].to(DType::float32) * scale}};
    });
  }

  TargetKind kind_;
  const DataOptions& options_;
  FileSampleReader reader_;
  std::vector<int64_t> values_;  ///< The label of each class, or none if that is its number.
};

}  // namespace

std::optional<DataSplits> open_paired_folders(const fs::path& root, const DataOptions& options) {
  std::vector<std::string> notes;
  const PairsBySplit pairs = find_pairs(root, options, notes);
  if (pairs.empty()) return std::nullopt;
  const FolderPair& first = pairs.begin()->second;
  TargetKind kind = first.kind;
  if (kind == TargetKind::images && lowered(first.targets).find("masks") != std::string::npos) {
    if (holds_only_bits(first.targets)) kind = TargetKind::masks;
    if (kind == TargetKind::images)
      notes.emplace_back("the files in masks/ are read as images, as the model or its loss needs");
  }
  return PairReader(kind, options).read(pairs, std::move(notes));
}

}  // namespace tarn
