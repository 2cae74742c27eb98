// The readers behind `open_dataset`. Those of archives and images have headers of their own, and are part of tarn::io.
#pragma once

#include "backends/support/files/files.hpp"
#include "framework/data/arrays/rows.hpp"

namespace tarn {

/// The rest of `file`, which starts as a .npy file does.
Rows read_npy(InputFile& file, const DataOptions& options);

/// These two give no splits if the folder has no files of their kind.
DataSplits open_idx_folder(const std::string& path, const DataOptions& options);
DataSplits open_cifar_folder(const std::string& path, const DataOptions& options);

DataSplits open_csv(const std::string& path, const DataOptions& options);

/// For data that has no table: warns if the options say how to read one.
inline DataSplits with_note_of_no_table(DataSplits splits, const DataOptions& options) {
  if (options.header || options.delimiter || options.decimal || !options.encoding.empty()) {
    splits.notes.emplace_back(
        "warning: the data is no table, so its header, delimiter, decimal mark or encoding has no effect");
  }
  return splits;
}

/// Options under which every array is read into memory.
inline DataOptions all_in_memory() { return {.memory_bytes = INT64_MAX}; }

}  // namespace tarn
