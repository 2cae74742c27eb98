// A table with one column that names files, and others that give their labels.
#pragma once

#include <set>
#include <unordered_map>

#include "framework/data/folders/folder_layout.hpp"
#include "framework/data/tables/csv_records.hpp"

namespace tarn {

/// The samples under a table's folder, by each name that a table might have for them.
class FileIndex {
 public:
  FileIndex(const std::filesystem::path& folder, Media media);

  /// The places in `paths()` of the files that a cell could mean, by the longest ending of it that fits any. The cell
  /// may lack the extension, and may have folders in front, as it had on another machine.
  std::span<const int64_t> find(const std::string& cell) const;

  const std::vector<std::string>& paths() const { return paths_; }
  Media media() const { return media_; }

 private:
  Media media_;
  std::vector<std::string> paths_;
  std::unordered_map<std::string, std::vector<int64_t>> by_ending_;
  std::set<std::string> folders_;  ///< The names of those that hold samples.
};

struct LabelTable {
  std::string path;
  char delimiter = ',';
  std::vector<std::string> header{};  ///< Empty if there is none.
  std::vector<CsvRecord> rows{};      ///< All have `width` cells.
  size_t width = 0;
  size_t file_column = 0;
  std::vector<std::string> notes{};

  /// "column 2 ('label')".
  std::string column_name(size_t column) const;
  /// The columns of targets. None if the table only lists files.
  std::vector<size_t> label_columns(const DataOptions& options) const;
};

/// Nothing if no column names any of the files.
std::optional<LabelTable> read_label_table(const std::string& path, const FileIndex& files, const DataOptions& options);

}  // namespace tarn
