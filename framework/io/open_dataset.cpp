// Tells data formats apart, and reads .npz archives.

#include <filesystem>
#include <map>

#include "backends/fail.hpp"
#include "framework/data/readers.hpp"
#include "framework/io/pictures.hpp"
#include "framework/io/zip_file.hpp"

namespace tarn {
namespace {

/// "X_train", "train_images" and "x" are all the training inputs: {is a test array, is a target}.
std::optional<std::pair<bool, bool>> role_of(const std::string& member) {
  std::string name = lowered(member);
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-'; });
  for (const std::string split : {"", "train", "test"}) {
    for (const std::string kind :
         {"x", "images", "data", "inputs", "features", "arr0", "y", "labels", "targets", "target", "arr1"}) {
      const bool is_target = kind == "y" || kind == "labels" || kind.starts_with("target") || kind == "arr1";
      if (name == kind + split + ".npy" || name == split + kind + ".npy") return std::pair(split == "test", is_target);
    }
  }
  return std::nullopt;
}

DataSplits open_npz(const std::string& path, const DataOptions& options) {
  const ZipReader archive(path);
  DataSplits splits;
  std::map<std::pair<bool, bool>, std::string> members;
  for (const std::string& name : archive.names()) {
    const auto role = role_of(name);
    if (!role) splits.notes.push_back("skipped the array " + name);
    if (role && !members.emplace(*role, name).second)
      fail("both {} and {} could be the same array; keep one", members[*role], name);
  }
  if (members.empty())
    fail("it has {}; expected x and y, or x_train, y_train, x_test and y_test", comma_separated(archive.names()));
  for (const bool is_test : {false, true}) {
    const std::string& x = members[{is_test, false}];
    const std::string& y = members[{is_test, true}];
    if (x.empty() && y.empty()) continue;
    if (x.empty() || y.empty()) fail("{} has no {} beside it", x + y, x.empty() ? "inputs" : "labels");
    const auto read = [&](const std::string& name) {
      return at_place(name, [&] { return read_npy(*archive.open(name), options); });
    };
    Columns columns{{read(x)}, {read(y)}, {}, {options.class_names}};
    (is_test ? splits.test : splits.training) =
        at_place(fmt::format("{} and {}", x, y), [&] { return dataset_of(std::move(columns)); });
  }
  return splits;
}

}  // namespace

DataSplits open_dataset(const std::string& path, const DataOptions& options) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    for (const auto open : {open_idx_folder, open_cifar_folder}) {
      DataSplits splits = open(path, options);
      if (splits.training || splits.test) return splits;
    }
    return open_image_folders(path, options);
  }
  if (std::filesystem::is_fifo(path, error))
    fail("{}: it is a pipe, and data is read more than once; save it to a file", path);
  const std::string start = at_place(path, [&] { return read_start(path, 8); });
  if (start.starts_with("\x93NUMPY"))
    fail("{}: a .npy file holds no labels; give it as --x, with the labels as --y", path);
  if (start.starts_with("\x80"))
    fail("{}: it is a Python pickle, which tarn does not read; save the arrays with numpy.savez", path);
  if (path.ends_with(".xlsx") || path.ends_with(".xls") || path.ends_with(".ods"))
    fail("{}: it is a spreadsheet; save it as CSV", path);
  return start.starts_with("PK") ? at_place(path, [&] { return open_npz(path, options); }) : open_csv(path, options);
}

}  // namespace tarn
