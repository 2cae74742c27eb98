// Tells data formats apart.

#include <filesystem>

#include "backends/support/fail.hpp"
#include "framework/data/arrays/npz.hpp"
#include "framework/data/folders/folders.hpp"
#include "framework/data/readers.hpp"

namespace tarn {
namespace {

DataSplits open_data_folder(const std::string& path, const DataOptions& options) {
  // IDX and CIFAR files too may lie in a wrapper, such as MNIST/raw.
  std::filesystem::path folder = path;
  for (int depth = 0;; ++depth) {
    check_folder_depth(folder, depth);
    for (const auto open : {open_idx_folder, open_cifar_folder}) {
      DataSplits splits = open(folder, options);
      if (splits.training || splits.validation || splits.test) return with_note_of_no_table(std::move(splits), options);
    }
    const Paths inner = FolderListing(folder).folders;
    if (inner.size() != 1) return open_folder_of_files(path, options);
    folder = inner[0];
  }
}

/// Nothing if the file is not an archive, and may thus be a table.
std::optional<DataSplits> open_if_archive(const std::string& path, const DataOptions& options) {
  constexpr char last_pickle_protocol = 5;
  std::error_code error;
  if (std::filesystem::is_fifo(path, error)) {
    fail("the file is a pipe, and data is read more than once; save it to a file");
  }
  const std::string start = read_start(path, 8);
  if (start.starts_with("\x93NUMPY")) fail("a .npy file holds no labels; give it as --x, with the labels as --y");
  if (start.size() > 1 && start[0] == '\x80' && start[1] > 0 && start[1] <= last_pickle_protocol) {
    fail("the file is a Python pickle, which tarn does not read; save the arrays with numpy.savez");
  }
  if (path.ends_with(".xlsx") || path.ends_with(".xls") || path.ends_with(".ods")) {
    fail("the file is a spreadsheet; save it as CSV");
  }
  if (!start.starts_with("PK\3\4") && !start.starts_with("PK\5\6")) return std::nullopt;
  return with_note_of_no_table(open_npz(path, options), options);
}

}  // namespace

DataSplits open_dataset(const std::string& path, const DataOptions& options) {
  std::error_code error;
  std::optional<DataSplits> splits = std::filesystem::is_directory(path, error)
                                         ? open_data_folder(path, options)
                                         : in_context(path, [&] { return open_if_archive(path, options); });
  if (!splits) return open_csv(path, options);
  if (!options.fill_missing.empty() || !options.one_hot.empty() || options.standardize) {
    fail("{}: filling, one-hot columns and standardizing are for a table of inputs, which this is not", path);
  }
  if (!splits->test) splits->test = splits->validation;
  return std::move(*splits);
}

}  // namespace tarn
