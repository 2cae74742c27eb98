#include <tarn/data.hpp>

#include <algorithm>
#include <filesystem>
#include <map>

#include "backends/support/fail.hpp"
#include "framework/data/arrays/raw_array.hpp"

namespace tarn {
namespace fs = std::filesystem;

namespace {

Rows read_idx(InputFile& file, const DataOptions& options) {
  static const std::map<uint8_t, StoredType> types{{0x08, {'u', 1, true}}, {0x09, {'i', 1, true}},
                                                   {0x0B, {'i', 2, true}}, {0x0C, {'i', 4, true}},
                                                   {0x0D, {'f', 4, true}}, {0x0E, {'f', 8, true}}};
  uint8_t magic[4];
  file.read(magic, 4, "the IDX header");
  if (magic[0] != 0 || magic[1] != 0 || !types.contains(magic[2])) {
    fail("the file is not an IDX file: it starts with {:02x} {:02x} {:02x}; expected 00 00 and a type", magic[0],
         magic[1], magic[2]);
  }
  Shape shape;
  for (int axis = 0; axis < magic[3]; ++axis) {
    uint8_t size[4];
    file.read(size, 4, "a size in the IDX header");
    shape.push_back(int64_t{size[0]} << 24 | size[1] << 16 | size[2] << 8 | size[3]);
  }
  return read_array(file, shape, types.at(magic[2]), options);
}

Rows rows_in(const std::string& path, const DataOptions& options) {
  return in_context(path, [&] {
    InputFile file(path);
    return read_idx(file, options);
  });
}

/// The file whose name holds `content` and one of `splits`; empty if there is none.
std::string find_file(const std::vector<fs::path>& files, const std::vector<std::string>& splits, const char* content) {
  std::string found;
  for (const fs::path& file : files) {
    const std::string name = file.filename().string();
    const auto holds = [&](const std::string& word) { return name.find(word) != std::string::npos; };
    if (name.starts_with('.') || !holds("idx") || !holds(content) ||
        std::none_of(splits.begin(), splits.end(), holds)) {
      continue;
    }
    if (file.string() == found + ".gz") continue;
    if (!found.empty()) {
      fail("both {} and {} could be the {} {}; keep one in the folder", found, file.string(), splits[0], content);
    }
    found = file.string();
  }
  return found;
}

std::optional<Dataset> open_split(const std::vector<fs::path>& files, const std::vector<std::string>& splits,
                                  const DataOptions& options) {
  const std::string images = find_file(files, splits, "images");
  const std::string labels = find_file(files, splits, "labels");
  if (images.empty() && labels.empty()) return std::nullopt;
  if (images.empty() || labels.empty()) {
    fail("{} has no {} file beside it", images + labels, images.empty() ? "images" : "labels");
  }
  const Rows x = rows_in(images, options);
  const Rows y = rows_in(labels, options);
  const Shape& x_shape = x.spec().shape;
  const Shape& y_shape = y.spec().shape;
  if (x_shape.rank() == 0 || y_shape.rank() == 0 || x_shape[0] != y_shape[0]) {
    fail("{} has shape {}, but {} has shape {}; expected one label per image", images, x_shape, labels, y_shape);
  }
  return dataset_of({{x}, {y}, {}, {options.class_names}});
}

}  // namespace

Tensor load_idx(const std::string& path) { return rows_in(path, all_in_memory()).in_memory().to(Device()); }

DataSplits open_idx_folder(const std::string& path, const DataOptions& options) {
  std::vector<fs::path> files = sorted_entries(path);
  std::erase_if(files, [](const fs::path& file) { return !fs::is_regular_file(file); });
  DataSplits splits{open_split(files, {"train"}, options), open_split(files, {"test", "t10k"}, options)};
  std::erase_if(files, [](const fs::path& file) {
    const std::string name = file.filename();
    return name.find("train") != std::string::npos || name.find("test") != std::string::npos;
  });
  splits.validation = open_split(files, {"val"}, options);
  return splits;
}

IdxData load_idx_folder(const std::string& path) {
  const DataSplits splits = open_idx_folder(path, all_in_memory());
  if (!splits.training && !splits.test) {
    fail("{}: the folder has no IDX files; expected names such as train-images-idx3-ubyte.gz", path);
  }
  IdxData data;
  const auto unpack = [](const std::optional<Dataset>& split, Tensor& x, Tensor& y) {
    if (!split) return;
    const Examples all = split->get(0, split->size());
    x = all.x[0].to(Device());
    y = all.y[0].to(Device());
  };
  unpack(splits.training, data.x_train, data.y_train);
  unpack(splits.test, data.x_test, data.y_test);
  return data;
}

}  // namespace tarn
