#include <tarn/data.hpp>

#include <algorithm>
#include <filesystem>
#include <map>

#include "backends/fail.hpp"
#include "framework/data/raw_array.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

Tensor read_idx(InputFile& file) {
  static const std::map<uint8_t, StoredType> types{{0x08, {'u', 1, true}}, {0x09, {'i', 1, true}},
                                                   {0x0B, {'i', 2, true}}, {0x0C, {'i', 4, true}},
                                                   {0x0D, {'f', 4, true}}, {0x0E, {'f', 8, true}}};
  uint8_t magic[4];
  file.read(magic, 4, "the IDX header");
  if (magic[0] != 0 || magic[1] != 0 || !types.contains(magic[2])) {
    fail("it is not an IDX file: it starts with {:02x} {:02x} {:02x}; expected 00 00 and a type", magic[0], magic[1],
         magic[2]);
  }
  Shape shape;
  for (int axis = 0; axis < magic[3]; ++axis) {
    uint8_t size[4];
    file.read(size, 4, "a size in the IDX header");
    shape.push_back(int64_t{size[0]} << 24 | size[1] << 16 | size[2] << 8 | size[3]);
  }
  return read_array(file, shape, types.at(magic[2]));
}

/// The file whose name holds `content` and one of `splits`; empty if there is none.
std::string find_file(const std::vector<fs::path>& files, const std::vector<std::string>& splits, const char* content) {
  std::string found;
  for (const fs::path& file : files) {
    const std::string name = file.filename().string();
    const auto holds = [&](const std::string& word) { return name.find(word) != std::string::npos; };
    if (name.starts_with('.') || !holds("idx") || !holds(content) || std::none_of(splits.begin(), splits.end(), holds))
      continue;
    if (file.string() == found + ".gz") continue;
    if (!found.empty())
      fail("both {} and {} could be the {} {}; keep one in the folder", found, file.string(), splits[0], content);
    found = file.string();
  }
  return found;
}

void load_split(const std::vector<fs::path>& files, const std::vector<std::string>& splits, Tensor& x, Tensor& y) {
  const std::string images = find_file(files, splits, "images");
  const std::string labels = find_file(files, splits, "labels");
  if (images.empty() && labels.empty()) return;
  if (images.empty() || labels.empty())
    fail("{} has no {} file beside it", images + labels, images.empty() ? "images" : "labels");
  x = load_idx(images);
  y = load_idx(labels);
  if (x.rank() == 0 || y.rank() == 0 || x.shape()[0] != y.shape()[0]) {
    fail("{} has shape {}, but {} has shape {}; expected one label per image", images, x.shape(), labels, y.shape());
  }
}

}  // namespace

Tensor load_idx(const std::string& path) {
  return at_place(path, [&] {
    InputFile file(path);
    return read_idx(file).to(Device());
  });
}

IdxData load_idx_folder(const std::string& path) {
  std::error_code error;
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  if (error) fail("{}: cannot list the folder: {}", path, error.message());
  std::sort(files.begin(), files.end());
  IdxData data;
  load_split(files, {"train"}, data.x_train, data.y_train);
  load_split(files, {"test", "t10k"}, data.x_test, data.y_test);
  if (!data.x_train.defined() && !data.x_test.defined()) {
    fail("{}: the folder has no IDX files; expected names such as train-images-idx3-ubyte.gz", path);
  }
  return data;
}

}  // namespace tarn
