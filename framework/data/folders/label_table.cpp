#include "framework/data/folders/label_table.hpp"

#include <algorithm>
#include <set>

#include "backends/support/fail.hpp"
#include "framework/data/tables/csv_cells.hpp"
#include "framework/data/tables/csv_header.hpp"
#include "framework/data/tables/csv_layout.hpp"

namespace tarn {
namespace {

constexpr size_t rows_that_tell_the_layout = 200;

void read_filled_records(CsvReader& reader, size_t most, std::vector<CsvRecord>& records) {
  for (CsvRecord record; records.size() < most && reader.next(record);) {
    if (record.filled > 0) records.push_back(record);
  }
}

/// For each column, the number of different files that it names.
std::vector<size_t> files_by_column(const std::vector<CsvRecord>& records, const FileIndex& files) {
  std::vector<std::set<int64_t>> named;
  for (const CsvRecord& record : records) {
    named.resize(std::max(named.size(), record.filled));
    for (size_t column = 0; column < record.filled; ++column) {
      if (const auto found = files.find(record.cells[column]); !found.empty()) named[column].insert(found[0]);
    }
  }
  std::vector<size_t> counts;
  for (const std::set<int64_t>& places : named) counts.push_back(places.size());
  return counts;
}

/// The one with which a column names most files. Of equals, one that splits the rows at all.
std::optional<char> delimiter_that_finds_files(const std::string& path, const std::string& encoding,
                                               const FileIndex& files, const DataOptions& options) {
  std::optional<char> best;
  std::pair<size_t, bool> most{0, true};
  std::exception_ptr fault;
  for (const char delimiter : options.delimiter ? std::string(1, *options.delimiter) : "\t;,| ") {
    std::vector<CsvRecord> records;
    CsvReader reader(path, encoding, delimiter);
    try {
      read_filled_records(reader, rows_that_tell_the_layout, records);
    } catch (const Error&) {
      fault = std::current_exception();  // The right delimiter meets it again, with all the rows.
    }
    const std::vector<size_t> counts = files_by_column(records, files);
    if (counts.empty() || std::pair(std::ranges::max(counts), counts.size() > 1) <= most) continue;
    most = {std::ranges::max(counts), counts.size() > 1};
    best = delimiter;
  }
  if (!best && fault) std::rethrow_exception(fault);
  return best;
}

bool is_file_column_name(const std::string& name) {
  const std::string word = lowered(name);
  return word == "id" ||
         std::ranges::any_of(std::array{"file", "image", "img", "path", "name", "photo", "picture", "clip"},
                             [&](const char* part) { return word.find(part) != std::string::npos; });
}

class LabelTableReader {
 public:
  LabelTableReader(LabelTable& table, const FileIndex& files, const DataOptions& options)
      : table_(table), files_(files), options_(options) {}

  void read(std::vector<CsvRecord> records) {
    table_.file_column = find_file_column(records);
    // Stray delimiters may follow a row's cells, and a row's last cells may be empty.
    std::map<size_t, size_t> rows_by_width;
    for (const CsvRecord& record : records) rows_by_width[record.filled] += names_a_file(record) ? 1 : 0;
    table_.width = std::ranges::max_element(rows_by_width, {}, [](const auto& entry) { return entry.second; })->first;
    const size_t first_row = read_top(records);
    for (size_t i = first_row; i < records.size(); ++i) {
      CsvRecord& record = records[i];
      if (!record.fits(table_.width)) {
        fail("line {} has {} cells, but the other rows have {}; if it is split wrongly, give --delimiter", record.line,
             std::max(record.filled, std::min(record.cells.size(), table_.width)), table_.width);
      }
      record.cells.resize(table_.width);
      if (record.cells == table_.header) fail("line {} repeats the header; remove it", record.line);
      table_.rows.push_back(std::move(record));
    }
  }

 private:
  bool names_a_file(const CsvRecord& record) const {
    return record.filled > table_.file_column && !files_.find(record.cells[table_.file_column]).empty();
  }

  /// With files named 0.png, 1.png and so on, the numbers of the rows and the classes look like names too.
  size_t find_file_column(const std::vector<CsvRecord>& records) const {
    const std::vector<size_t> counts = files_by_column(records, files_);
    std::vector<size_t> columns;
    for (size_t column = 0; column < counts.size(); ++column) {
      if (2 * counts[column] > std::ranges::max(counts)) columns.push_back(column);
    }
    const auto top =
        std::ranges::find_if(records, [&](const CsvRecord& record) { return record.filled > columns.back(); });
    if (!options_.columns.empty()) {
      if (options_.columns.size() > 1)
        fail("--columns names the one column of files, but {} were given", options_.columns.size());
      std::vector<std::string> notes;
      return find_csv_column({.width = counts.size(), .header = top->cells, .header_text = first_cells(*top)},
                             options_.columns[0], notes);
    }
    const auto last = std::find_if(records.rbegin(), records.rend(),
                                   [&](const CsvRecord& record) { return record.filled > columns.back(); });
    const std::vector<std::function<bool(size_t)>> tests{
        [&](size_t column) { return is_named_as(files_.media(), last->cells[column]); },
        [&](size_t column) { return !top->cells[column].empty() && !is_label_name(top->cells[column]); },
        [&](size_t column) { return is_file_column_name(top->cells[column]); },
        [&](size_t column) { return counts[column] == std::ranges::max(counts); }};
    for (const auto& passes : tests) {
      if (std::ranges::any_of(columns, passes)) std::erase_if(columns, std::not_fn(passes));
    }
    if (columns.size() > 1) {
      fail("columns {} and {} could both name the files; give that column with --columns", columns[0] + 1,
           columns[1] + 1);
    }
    return columns[0];
  }

  /// Whether a line that names no file is a row all the same, whose file is missing. `first_row` names one.
  bool is_like_a_row(const CsvRecord& line, const CsvRecord& first_row) const {
    if (line.filled <= table_.file_column) return false;
    const std::string& name = line.cells[table_.file_column];
    if (is_named_as(files_.media(), name)) return true;
    if (line.cells[0].starts_with("# ") || !line.fits(table_.width) || line.filled < 2) return false;
    const auto has_digit = [](const std::string& cell) {
      return cell.find_first_of("0123456789") != std::string::npos;
    };
    const auto holds_a_value = [](const std::string& cell) { return is_value(kind_of_cell(cell)); };
    if (std::ranges::any_of(line.cells, holds_a_value)) return true;
    const std::string& known = first_row.cells[table_.file_column];
    if (has_digit(known)) return has_digit(name);
    return !is_named_as(files_.media(), known) && !is_file_column_name(name) &&
           std::ranges::none_of(line.cells, is_label_name);
  }

  /// Takes the header, notes titles, and gives the place of the first row.
  size_t read_top(const std::vector<CsvRecord>& records) {
    const auto known = std::ranges::find_if(records, [&](const CsvRecord& record) { return names_a_file(record); });
    if (known == records.end()) fail("{} names none of the files", table_.column_name(table_.file_column));
    const auto is_full = [&](const CsvRecord& line) { return line.filled >= table_.width; };
    auto first_row =
        std::find_if(records.begin(), known, [&](const CsvRecord& line) { return is_like_a_row(line, *known); });
    auto header = std::find_if(records.begin(), options_.header == true ? records.end() : first_row, is_full);
    // Below the header, every line is a row.
    if (header < first_row || (options_.header == true && header != records.end())) first_row = header + 1;
    if (options_.header == false) first_row = header;
    for (auto line = records.begin(); line != first_row; ++line) {
      if (line != header) {
        table_.notes.push_back(fmt::format("line {} ({}) was skipped as a title", line->line, first_cells(*line)));
        continue;
      }
      table_.width = line->filled;
      table_.header.assign(line->cells.begin(), line->cells.begin() + static_cast<int64_t>(line->filled));
      table_.header[0] = uncommented(table_.header[0]);
    }
    return first_row - records.begin();
  }

  LabelTable& table_;
  const FileIndex& files_;
  const DataOptions& options_;
};

}  // namespace

FileIndex::FileIndex(const std::filesystem::path& folder, Media media) : media_(media) {
  Paths others;
  collect_samples(folder, media, paths_, others);
  for (int64_t place = 0; place < std::ssize(paths_); ++place) {
    const std::filesystem::path inner = std::filesystem::path(paths_[place]).lexically_relative(folder);
    for (const std::filesystem::path& part : inner.parent_path()) folders_.insert(part);
    const std::string& name = inner.native();
    const size_t stem_end = name.size() - inner.extension().native().size();
    for (size_t start = 0; start < stem_end; start = std::min(name.find('/', start), stem_end) + 1) {
      by_ending_[name.substr(start)].push_back(place);
      by_ending_[name.substr(start, stem_end - start)].push_back(place);
    }
  }
}

std::span<const int64_t> FileIndex::find(const std::string& cell) const {
  std::string name = cell;
  std::ranges::replace(name, '\\', '/');
  for (size_t start = 0; start < name.size(); start = std::min(name.find('/', start), name.size()) + 1) {
    const auto found = by_ending_.find(name.substr(start));
    if (found == by_ending_.end()) continue;
    // "dog/1.png" does not mean "cat/1.png", nor "test/1.png" "train/1.png".
    if (start == 0 || name.find('/', start) != std::string::npos) return found->second;
    const std::string folder = std::filesystem::path(name).parent_path().filename();
    if (found->second.size() == 1 && !folders_.contains(folder) && !parse_split_name(folder)) return found->second;
  }
  return {};
}

std::string LabelTable::column_name(size_t column) const { return CsvLayout{.header = header}.column_name(column); }

std::vector<size_t> LabelTable::label_columns(const DataOptions& options) const {
  std::vector<size_t> columns;
  for (size_t column = 0; column < width; ++column) {
    const bool is_row_number = column == 0 && !header.empty() && header[0].empty();
    if (column != file_column && !is_row_number) columns.push_back(column);
  }
  const std::vector<std::string> wanted = wanted_label_columns(options, header);
  if (columns.empty() || (wanted.empty() && columns.size() == 1)) return columns;
  if (!wanted.empty()) {
    const CsvLayout layout{
        .width = width, .header = header, .header_text = header.empty() ? "no header" : comma_separated(header)};
    std::vector<std::string> remarks;
    columns.clear();
    for (const std::string& name : wanted) columns.push_back(find_csv_column(layout, name, remarks));
    if (!remarks.empty()) fail("{}; give its number", remarks[0]);
    if (std::ranges::count(columns, file_column) > 0)
      fail("{} names the files, and cannot be a label", column_name(file_column));
    return columns;
  }
  // A column named "y" stands beside "x" as a coordinate.
  const auto is_label = [&](size_t column) {
    return !header.empty() && is_label_name(header[column]) && lowered(header[column]) != "y";
  };
  if (std::ranges::count_if(columns, is_label) == 1) return {*std::ranges::find_if(columns, is_label)};
  const auto has_mostly_values = [&](size_t column) {
    return 2 * std::ranges::count_if(rows,
                                     [&](const CsvRecord& row) { return is_value(kind_of_cell(row.cells[column])); }) >
           std::ssize(rows);
  };
  if (std::ranges::all_of(columns, has_mostly_values)) return columns;
  fail(
      "nothing shows which of its {} columns hold the labels; name one 'label', or give --label-column or "
      "--label-columns",
      width);
}

std::optional<LabelTable> read_label_table(const std::string& path, const FileIndex& files,
                                           const DataOptions& options) {
  check_table_options(options);
  const std::string encoding = options.encoding.empty() ? encoding_of_file(path) : options.encoding;
  const std::optional<char> delimiter = delimiter_that_finds_files(path, encoding, files, options);
  if (!delimiter) return std::nullopt;
  LabelTable table{path, *delimiter};
  if (options.encoding.empty() && !encoding.starts_with("UTF")) table.notes.push_back(guessed_encoding_note(encoding));
  CsvReader reader(path, encoding, *delimiter);
  std::vector<CsvRecord> records;
  read_filled_records(reader, SIZE_MAX, records);
  LabelTableReader(table, files, options).read(std::move(records));
  if (table.rows.empty()) fail("the table has a header, but no samples");
  return table;
}

}  // namespace tarn
