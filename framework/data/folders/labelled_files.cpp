// Images or sounds whose labels stand in tables.

#include <tarn/ops.hpp>

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/data/folders/file_samples.hpp"
#include "framework/data/folders/folders.hpp"
#include "framework/data/folders/label_table.hpp"
#include "framework/data/tables/csv_cells.hpp"
#include "framework/data/tables/csv_labels.hpp"
#include "framework/data/tables/csv_layout.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

/// The first part of a path that is named as a split.
std::optional<Split> split_named_in(const fs::path& inner_path) {
  for (const fs::path& part : inner_path) {
    if (const std::optional<SplitName> name = parse_split_name(part)) return name->split;
  }
  return std::nullopt;
}

bool is_folder_of_tables(const fs::path& folder) {
  const std::string name = lowered(folder.filename());
  return name == "meta" || name == "metadata" || name == "labels" || name == "annotations";
}

/// The tables in a folder, and in those of its folders that are splits, are named for tables, or that it only wraps.
void collect_tables(const fs::path& folder, Media media, Paths& tables, int depth = 0) {
  check_folder_depth(folder, depth);
  const FolderListing listing(folder, media);
  const size_t earlier = tables.size();
  for (const fs::path& file : listing.other_files) {
    const std::string name = lowered(file.filename());
    const bool is_table = name.ends_with(".csv") || name.ends_with(".tsv") || name.ends_with(".csv.gz");
    // A competition's example of an answer names files, with made-up labels.
    if (is_table && name.find("submission") == std::string::npos) tables.push_back(file);
  }
  if (tables.size() > earlier) return;
  for (const fs::path& inner : listing.folders) {
    if (listing.folders.size() == 1 || parse_split_name(inner.filename()) || is_folder_of_tables(inner))
      collect_tables(inner, media, tables, depth + 1);
  }
}

std::vector<std::string> parts_of_cell(const std::string& cell, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < cell.size();) {
    const size_t end = std::min(cell.find(separator, start), cell.size());
    const size_t first = cell.find_first_not_of(' ', start);
    if (first < end) parts.push_back(cell.substr(first, cell.find_last_not_of(' ', end - 1) + 1 - first));
    start = end + 1;
  }
  return parts;
}

/// (rows, classes) of zeros and ones. `names` gives the classes if it is not empty, and else gets them.
Tensor several_classes(const LabelTable& table, size_t column, char separator, std::vector<std::string>& names) {
  if (names.empty()) {
    std::set<std::string> found;
    for (const CsvRecord& row : table.rows) {
      for (const std::string& name : parts_of_cell(row.cells[column], separator)) found.insert(name);
    }
    names.assign(found.begin(), found.end());
  }
  std::vector<uint8_t> flags(table.rows.size() * names.size());
  for (size_t i = 0; i < table.rows.size(); ++i) {
    for (const std::string& name : parts_of_cell(table.rows[i].cells[column], separator)) {
      const size_t place = std::ranges::find(names, name) - names.begin();
      if (place == names.size())
        fail("line {}: the label '{}' is not one of the classes {}", table.rows[i].line, name, comma_separated(names));
      flags[i * names.size() + place] = 1;
    }
  }
  return {{std::ssize(table.rows), std::ssize(names)}, flags, Device::host()};
}

/// "haze water" beside "water" is sooner two labels than a class of its own.
void warn_of_joined_labels(const std::vector<std::string>& names, std::vector<std::string>& notes) {
  for (const std::string& name : names) {
    for (const char separator : {'|', ';', ',', ' '}) {
      const std::vector<std::string> parts = parts_of_cell(name, separator);
      if (parts.size() < 2 || std::ranges::find_first_of(parts, names) == parts.end()) continue;
      notes.push_back(fmt::format("warning: '{}' was read as one class; if it is several, give --label-separator '{}'",
                                  name, separator));
      return;
    }
  }
}

Tensor labels_in_table(LabelTable& table, const std::vector<size_t>& columns, const DataOptions& options,
                       DataFacts& facts) {
  if (options.label_separator) {
    if (columns.size() > 1) fail("--label-separator needs one column of labels, but there are {}", columns.size());
    facts.label_separator = options.label_separator;
    return several_classes(table, columns[0], *options.label_separator, facts.class_names);
  }
  NumberParser numbers(options.decimal);
  CsvTargets targets(columns, [&](size_t column) { return table.column_name(column); });
  for (const CsvRecord& row : table.rows) targets.add(row, numbers);
  numbers.finish(table.delimiter);
  Tensor labels = targets.finish(table.header, facts);
  if (facts.labels_are_classes) warn_of_joined_labels(facts.class_names, table.notes);
  return labels;
}

/// The files of one split, and their labels.
struct ListedSplit {
  std::string table;
  std::vector<std::string> paths{};
  Tensor labels{};
};

class TableJoiner {
 public:
  TableJoiner(fs::path root, Media media, const DataOptions& options)
      : root_(std::move(root)),
        media_(media),
        options_(options),
        reader_(media, options),
        facts_{.class_names = options.class_names} {}

  /// The training table comes first, since it names the classes.
  void add(const fs::path& path) {
    const fs::path folder = is_folder_of_tables(path.parent_path()) && path.parent_path() != root_
                                ? path.parent_path().parent_path()
                                : path.parent_path();
    const FileIndex& files = indices_.try_emplace(folder, folder, media_).first->second;
    std::optional<LabelTable> table = read_label_table(path, files, options_);
    const std::vector<size_t> columns =
        table && !lacks_first_tables_labels(*table) ? table->label_columns(options_) : std::vector<size_t>();
    if (!table || columns.empty()) {
      splits_.notes.push_back(fmt::format("skipped the table {}: {}", path.string(),
                                          table ? "it has no labels" : "it names none of the files"));
      without_labels_ = path;
      return;
    }
    if (options_.drop_missing) drop_rows_without_labels(*table, columns);
    const Tensor labels = labels_in_table(*table, columns, options_, facts_);
    if (listed_.empty()) keep_label_columns(*table, columns);
    for (const auto& [split, rows] : join_rows(*table, files, labels)) {
      const auto [entry, is_new] = listed_.try_emplace(split, ListedSplit{path});
      if (!is_new) fail("{} labels the same split; keep one of the two tables", entry->second.table);
      for (const auto& [row, file] : rows) entry->second.paths.push_back(file);
      std::vector<int64_t> numbers;
      for (const auto& [row, file] : rows) numbers.push_back(row);
      entry->second.labels = ops::take(labels, Tensor({std::ssize(numbers)}, numbers, Device::host()));
    }
    std::vector<std::string> names;
    for (const size_t column : columns) names.push_back(table->column_name(column));
    table->notes.push_back(fmt::format("{} rows, {}, files in {}, labels in {}", table->rows.size(),
                                       table->header.empty() ? "no header" : "a header",
                                       table->column_name(table->file_column), comma_separated(names)));
    splits_.notes.insert(splits_.notes.end(), table->notes.begin(), table->notes.end());
  }

  std::optional<DataSplits> finish() {
    // Without class folders to fall back on, a table that gives no labels is the fault.
    const bool has_classes = FolderListing(root_, media_).folders.size() > 1 || !options_.class_names.empty();
    if (listed_.empty() && without_labels_ && !has_classes && holds_samples(root_, media_)) {
      fail("{}: no column names any {} beside the table, with or without its extension, or none gives labels",
           without_labels_->string(), noun_for(media_));
    }
    if (listed_.empty()) return std::nullopt;
    note_unlisted_files();
    for (const auto& [split, listed] : listed_) {
      FileRows rows = reader_.read(listed.paths);
      if (rows.paths.empty()) continue;
      facts_.images = reader_.facts().images;
      facts_.sounds = reader_.facts().sounds;
      place_split(split, dataset_of_files(std::move(rows), listed.labels, facts_), "a split of " + listed.table,
                  splits_);
    }
    reader_.finish(splits_.notes);
    return std::move(splits_);
  }

 private:
  /// Later tables may have them in another order, or among others.
  void keep_label_columns(const LabelTable& table, const std::vector<size_t>& columns) {
    if (table.header.empty()) return;
    for (const size_t column : columns) label_names_.push_back(table.header[column]);
    if (!wanted_label_columns(options_, table.header).empty()) facts_.label_columns = label_names_;
    options_.label_column.clear();
    options_.label_columns = label_names_;
  }

  bool lacks_first_tables_labels(const LabelTable& table) const {
    const auto is_in_header = [&](const std::string& name) {
      return std::ranges::count(table.header, lowered(name), lowered) > 0;
    };
    return !label_names_.empty() && !table.header.empty() && std::ranges::none_of(label_names_, is_in_header);
  }

  static void drop_rows_without_labels(LabelTable& table, const std::vector<size_t>& columns) {
    const size_t dropped = std::erase_if(table.rows, [&](const CsvRecord& row) {
      return std::ranges::any_of(columns, [&](size_t column) { return is_missing_label(row.cells[column]); });
    });
    if (dropped > 0) table.notes.push_back(fmt::format("{} row(s) without a label were dropped", dropped));
    if (table.rows.empty()) fail("no row has a label");
  }

  std::optional<Split> split_of_file(const std::string& file) const {
    return split_named_in(fs::path(file).parent_path().lexically_relative(root_));
  }

  /// By split, each row that names one file, and that file.
  std::map<Split, std::map<int64_t, std::string>> join_rows(const LabelTable& table, const FileIndex& files,
                                                            const Tensor& labels) {
    const std::optional<Split> of_table =
        split_named_in(fs::path(table.path).lexically_relative(root_).replace_extension());
    std::map<std::string, int64_t> rows_by_file;
    for (int64_t row = 0; row < std::ssize(table.rows); ++row) {
      const CsvRecord& record = table.rows[row];
      const std::string& name = record.cells[table.file_column];
      std::vector<std::string> found;
      for (const int64_t place : files.find(name)) found.push_back(files.paths()[place]);
      // Splits often number their files alike.
      const auto is_elsewhere = [&](const std::string& file) {
        return split_of_file(file) != of_table.value_or(Split::training);
      };
      if (found.size() > 1 && !std::ranges::all_of(found, is_elsewhere)) std::erase_if(found, is_elsewhere);
      if (found.size() != 1) {
        reader_.add_fault(fmt::format(
            "{}: line {} of {} names it, but {}", name.empty() ? "an empty name" : name, record.line, table.path,
            found.empty() ? "the folder has no such file" : "that could be any of " + comma_separated(found)));
        continue;
      }
      const auto [entry, is_new] = rows_by_file.emplace(found[0], row);
      if (is_new) continue;
      const int64_t earlier = table.rows[entry->second].line;
      if (!ops::min(labels[row] == labels[entry->second]).item<bool>()) {
        fail(
            "lines {} and {} give {} different labels; for several labels, use a column for each, or --label-separator",
            earlier, record.line, found[0]);
      }
      splits_.notes.push_back(
          fmt::format("line {} of {} repeats line {}, and counts once", record.line, table.path, earlier));
    }
    // Files in folders that are named as splits are those splits, if there is one to train on.
    const bool has_split_folders = !of_table && std::ranges::any_of(rows_by_file, [&](const auto& entry) {
      return split_of_file(entry.first) == Split::training;
    });
    std::map<Split, std::map<int64_t, std::string>> rows;
    for (const auto& [file, row] : rows_by_file)
      rows[(has_split_folders ? split_of_file(file) : of_table).value_or(Split::training)][row] = file;
    return rows;
  }

  void note_unlisted_files() {
    std::set<std::string_view> unlisted;
    for (const auto& [folder, files] : indices_) unlisted.insert(files.paths().begin(), files.paths().end());
    for (const auto& [split, listed] : listed_) {
      for (const std::string& path : listed.paths) unlisted.erase(path);
    }
    if (unlisted.empty()) return;
    splits_.notes.push_back(fmt::format("skipped {} {}(s) without a label: {}", unlisted.size(), noun_for(media_),
                                        first_paths({unlisted.begin(), unlisted.end()})));
  }

  fs::path root_;
  Media media_;
  DataOptions options_;  ///< With the columns of labels that the first table had.
  FileSampleReader reader_;
  DataFacts facts_;
  std::map<fs::path, FileIndex> indices_;  ///< By the folder of a table.
  std::map<Split, ListedSplit> listed_;
  std::optional<fs::path> without_labels_;  ///< A table that was skipped.
  std::vector<std::string> label_names_;    ///< In the header of the first table.
  DataSplits splits_;
};

}  // namespace

std::optional<DataSplits> open_labelled_files(const fs::path& root, Media media, const DataOptions& options) {
  Paths tables;
  collect_tables(root, media, tables);
  const auto split_of = [&](const fs::path& table) {
    return split_named_in(table.lexically_relative(root).replace_extension()).value_or(Split::training);
  };
  std::stable_sort(tables.begin(), tables.end(),
                   [&](const fs::path& a, const fs::path& b) { return split_of(a) < split_of(b); });
  TableJoiner joiner(root, media, options);
  for (const fs::path& table : tables) in_context(table.string(), [&] { joiner.add(table); });
  return joiner.finish();
}

}  // namespace tarn
