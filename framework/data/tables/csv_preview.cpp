#include "framework/data/tables/csv_preview.hpp"

#include <algorithm>
#include <map>

#include "backends/support/fail.hpp"
#include "framework/data/tables/csv_cells.hpp"

namespace tarn {
namespace {

/// One way to split the lines.
struct Splitting {
  char delimiter;
  bool has_one_column = false;
};

/// In order of preference. Commas come after the other marks, since they also split decimal commas.
std::vector<Splitting> splittings_for(const DataOptions& options) {
  if (options.delimiter) return {{*options.delimiter}, {*options.delimiter, true}};
  if (options.decimal == ',') return {{'\t'}, {';'}, {'|'}, {' '}, {';', true}, {','}};
  return {{'\t'}, {';'}, {'|'}, {','}, {' '}, {',', true}};
}

void read_first_records(CsvReader& reader, std::vector<CsvRecord>& records) {
  constexpr size_t fewest_records = 8;
  constexpr size_t most_records = 500;
  constexpr size_t most_cells = 1 << 19;
  constexpr size_t most_bytes = 16 << 20;
  size_t cells = 0;
  size_t bytes = 0;
  for (CsvRecord record; records.size() < most_records && reader.next(record);) {
    if (record.filled == 0) continue;
    records.push_back(record);
    cells += record.cells.size();
    for (const std::string& cell : record.cells) bytes += cell.size();
    if (records.size() >= fewest_records && (cells > most_cells || bytes > most_bytes)) return;
  }
}

/// Sets the preview's width, and gives the number of records with a value that fit it.
size_t find_width(CsvPreview& preview, bool has_one_column) {
  std::vector<const CsvRecord*> rows;
  std::map<size_t, size_t> fitting_rows;
  for (const CsvRecord& record : preview.records) {
    // "100 200" is two numbers sooner than one with its thousands grouped.
    const bool is_single = record.cells.size() == 1 && record.cells[0].find(' ') == std::string::npos;
    if (!(has_one_column ? is_single : record.cells.size() > 1) || !has_value(record)) continue;
    rows.push_back(&record);
    fitting_rows[record.filled] = 0;
  }
  size_t most = 0;
  for (auto& [width, count] : fitting_rows) {
    for (const CsvRecord* row : rows) count += row->fits(width) ? 1 : 0;
    if (count < most) continue;
    most = count;
    preview.width = width;
  }
  return most;
}

}  // namespace

bool has_value(const CsvRecord& record) {
  return std::any_of(record.cells.begin(), record.cells.end(),
                     [](const std::string& cell) { return is_value(kind_of_cell(cell)); });
}

CsvPreview preview_csv(const std::string& path, const std::string& encoding, const DataOptions& options) {
  CsvPreview chosen;
  size_t most_rows = 0;
  std::string fault =
      "no rows of numbers were found; expected one sample per row, with commas, semicolons, tabs, bars or spaces "
      "between its cells, or the character that --delimiter (in C++, delimiter) gives";
  for (const auto& [delimiter, has_one_column] : splittings_for(options)) {
    CsvPreview preview{delimiter};
    CsvReader reader(path, encoding, delimiter);
    try {
      read_first_records(reader, preview.records);
    } catch (const Error& error) {
      fault = error.what();  // If this delimiter is the right one, reading the samples meets the fault again.
    }
    const size_t rows = find_width(preview, has_one_column);
    // Titles have spaces too, so those have no head start on a single column.
    const size_t head_start = chosen.delimiter == ' ' ? 1 : 2;
    if (rows <= head_start * most_rows) continue;
    most_rows = rows;
    chosen = std::move(preview);
    // Nothing can fit twice as many rows.
    if (delimiter != ' ' && 2 * rows > chosen.records.size()) break;
  }
  if (most_rows == 0) fail("{}", fault);
  return chosen;
}

}  // namespace tarn
