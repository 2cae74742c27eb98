// A line is judged by comparing its cells with the columns below it. The judging ends at the first sample, so a header
// cannot turn up among the samples. In doubt a line is a sample, and a cell of it that is no number then stops the
// reading with its place.
//
//   Iris measurements        shorter than the rows: a title
//   length,width,kind        the first full line, with words above numbers: the header
//   cm,cm,                   no values, and words above numbers: it continues the header
//   5.1,3.5,setosa           the first sample

#include "framework/data/tables/csv_header.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <tuple>

#include "backends/support/fail.hpp"
#include "framework/data/tables/csv_cells.hpp"

namespace tarn {
namespace {

constexpr std::string_view header_advice = "give --header yes or --header no (in C++, header)";
/// Two numbers are in order by chance, and nine hardly ever count the columns by chance.
constexpr size_t suggestive_count = 3;
constexpr size_t convincing_count = 9;

std::vector<double> numbers_in(const CsvRecord& record) {
  std::vector<double> numbers;
  for (const std::string& cell : record.cells) {
    if (const std::optional<WrittenNumber> number = parse_number(cell)) numbers.push_back(number->value);
  }
  return numbers;
}

/// Whether its numbers are written as first, first + 1, and so on.
bool counts_from(const CsvRecord& record, int64_t first) {
  int64_t next = first;
  return std::all_of(record.cells.begin(), record.cells.end(),
                     [&](const std::string& cell) { return !parse_number(cell) || cell == std::to_string(next++); });
}

bool is_consecutive(const CsvRecord& record) {
  const std::vector<double> numbers = numbers_in(record);
  return std::adjacent_find(numbers.begin(), numbers.end(), [](double a, double b) { return b != a + 1; }) ==
         numbers.end();
}

/// Whether its numbers only rise or only fall, as years and wavelengths do.
bool is_monotonic(const CsvRecord& record) {
  const std::vector<double> numbers = numbers_in(record);
  return std::adjacent_find(numbers.begin(), numbers.end(), std::greater_equal()) == numbers.end() ||
         std::adjacent_find(numbers.begin(), numbers.end(), std::less_equal()) == numbers.end();
}

bool has_mostly_decimals(const CsvRecord& record) {
  const auto count = std::count_if(record.cells.begin(), record.cells.end(), [](const std::string& cell) {
    return parse_number(cell).value_or(WrittenNumber()).decimal_mark != 0;
  });
  return 2 * static_cast<size_t>(count) > record.filled;
}

/// Whether a mark for a missing value is also a plausible name, as "Na" and "error" are, and "NA" and "?" are not.
bool is_wordlike_mark(const std::string& cell) {
  static const std::set<std::string> usual_marks{"NA", "NaN", "nan", "NULL", "null", "None"};
  const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0; };
  return std::all_of(cell.begin(), cell.end(), is_letter) && !usual_marks.contains(cell);
}

/// How the cells of one line compare with their columns.
struct LineEvidence {
  size_t values = 0;
  size_t names = 0;  ///< Words above values.
  size_t distinct_names = 0;
  size_t repeats = 0;    ///< Words that come again in their column, as a sample's do.
  size_t texts = 0;      ///< Other words.
  size_t strangers = 0;  ///< Those texts that stand above classes, and are none of them.
  size_t missing = 0;    ///< Such as NA, above values.
  size_t distinct_wordlike_marks = 0;
  bool has_label_above_values = false;
  bool has_label_above_words = false;
};

/// What the rows that have a value hold in each column.
class ColumnContents {
 public:
  explicit ColumnContents(size_t width) : columns_(width) {}

  void add(const CsvRecord& row) {
    if (!row.fits(columns_.size()) || !has_value(row)) return;
    rows_.push_back(&row);
    for (size_t i = 0; i < columns_.size(); ++i) {
      const CellKind kind = kind_of_cell(row.cells[i]);
      if (is_value(kind)) columns_[i].has_values = true;
      if (kind == CellKind::boolean) columns_[i].has_booleans = true;
      if (kind != CellKind::word) continue;
      columns_[i].words.insert(row.cells[i]);
      ++columns_[i].word_count;
      if (row.cells[i].size() == 1) columns_[i].has_letters = true;
    }
  }

  LineEvidence compare(const CsvRecord& line) const {
    LineEvidence evidence;
    for (size_t i = 0; i < line.cells.size(); ++i) evidence.values += is_value(kind_in_column(line, i)) ? 1 : 0;
    std::set<std::string_view> names;
    std::set<std::string_view> wordlike_marks;
    for (size_t i = 0; i < std::min(line.filled, columns_.size()); ++i) {
      const std::string& cell = line.cells[i];
      const Column& column = columns_[i];
      const CellKind kind = kind_in_column(line, i);
      // A row of units has a dash where there is none.
      if (kind == CellKind::missing && column.has_values && cell != "-") {
        ++evidence.missing;
        if (is_wordlike_mark(cell)) wordlike_marks.insert(cell);
      }
      if (kind != CellKind::word) continue;
      // A header without numbers may well name a column of y and n "y".
      if (column.words.contains(cell) && (evidence.values > 0 || !is_label_name(cell))) {
        ++evidence.repeats;
      } else if (column.has_values && (evidence.values == 0 || column.words.empty())) {
        ++evidence.names;
        names.insert(cell);
        if (is_label_name(cell)) evidence.has_label_above_values = true;
      } else {
        ++evidence.texts;
        if (column.holds_classes()) ++evidence.strangers;
        const bool is_one_more_letter = cell.size() == 1 && column.has_letters;
        if (is_label_name(cell) && !column.words.empty() && !is_one_more_letter) evidence.has_label_above_words = true;
      }
    }
    evidence.distinct_names = names.size();
    evidence.distinct_wordlike_marks = wordlike_marks.size();
    return evidence;
  }

  bool has_values_in(size_t column) const { return column < columns_.size() && columns_[column].has_values; }
  bool is_empty() const { return rows_.empty(); }

  bool holds_for_most_rows(bool (*test)(const CsvRecord&)) const {
    const auto count = std::count_if(rows_.begin(), rows_.end(), [&](const CsvRecord* row) { return test(*row); });
    return 2 * count > std::ssize(rows_);
  }

 private:
  struct Column {
    bool has_values = false;
    bool has_booleans = false;
    bool has_letters = false;
    std::set<std::string_view> words;
    size_t word_count = 0;

    /// Classes are several words that come again, which people's names and remarks seldom do.
    bool holds_classes() const { return words.size() > 1 && 2 * word_count >= 3 * words.size(); }
  };

  /// Above plain numbers, "true" is a name.
  CellKind kind_in_column(const CsvRecord& line, size_t column) const {
    const CellKind kind = kind_of_cell(line.cells[column]);
    return kind == CellKind::boolean && has_values_in(column) && !columns_[column].has_booleans ? CellKind::word : kind;
  }

  std::vector<const CsvRecord*> rows_;
  std::vector<Column> columns_;
};

enum class Verdict { header, likely_header, sample, likely_sample, unclear };

class TopFinder {
 public:
  TopFinder(const CsvPreview& preview, const DataOptions& options)
      : records_(preview.records), preview_(preview), options_(options), columns_(preview.width) {
    for (const CsvRecord& record : records_) {
      if (record.fits(preview.width) && has_value(record)) row_cells_ = record.cells.size();
    }
    while (first_full_ < records_.size() && !is_full(records_[first_full_])) ++first_full_;
    if (first_full_ == records_.size()) fail("every row of numbers is a comment");
    for (size_t i = 0; i < records_.size(); ++i) {
      if (i != first_full_ && !is_comment(records_[i]) && (i > first_full_ || !columns_.is_empty() || is_numeric(i))) {
        columns_.add(records_[i]);
      }
    }
  }

  CsvTop find() {
    CsvTop top;
    const bool is_header = settle(records_[first_full_], top.notes);
    if (!is_header) columns_.add(records_[first_full_]);
    size_t& next = top.first_sample;
    while (next < first_full_ && is_title(next, is_header)) ++next;
    if (next == first_full_ && is_header) {
      ++next;
      while (next < records_.size() && continues_header(records_[next])) ++next;
    }
    if (next == records_.size()) fail("the table has a header, but no samples");
    if (next < first_full_ && options_.header == true && is_header) {
      fail("line {} is shorter than the rows, so it is not their header", records_[next].line);
    }

    for (size_t i = 0; i < next && options_.header != false; ++i) {
      const CsvRecord line = without_comment_mark(records_[i]);
      // A comment gives the names only where no other line does.
      const bool is_short_header = (!is_header || next <= first_full_) && !has_value(line) && spans_the_table(line);
      const bool is_candidate = is_short_header || (i >= first_full_ && is_full(records_[i]));
      if (is_candidate && (!top.header || merit(line) >= merit(*top.header))) top.header = line;
    }
    for (size_t i = 0; i < next; ++i) {
      const CsvRecord& line = records_[i];
      if (top.header && line.line == top.header->line) continue;
      top.notes.push_back(fmt::format("line {} ({}) was skipped as {}", line.line, first_cells(line), skipped_as(i)));
    }
    return top;
  }

 private:
  const char* skipped_as(size_t index) const {
    if (is_comment(records_[index])) return "a comment";
    return index < first_full_ ? "a title" : "another line of names";
  }

  bool is_comment(const CsvRecord& line) const {
    return line.cells[0].starts_with("# ") || (preview_.delimiter == ' ' && line.cells[0] == "#");
  }

  CsvRecord without_comment_mark(CsvRecord line) const {
    if (preview_.delimiter == ' ' && line.cells[0] == "#" && line.filled > 1) {
      line.cells.erase(line.cells.begin());
      --line.filled;
    }
    line.cells[0] = uncommented(line.cells[0]);
    return line;
  }

  /// A header may name empty columns at the end, and may leave some of its own cells empty.
  bool spans_the_table(const CsvRecord& line) const {
    return (line.fits(preview_.width) || line.fits(row_cells_)) && 2 * line.filled > preview_.width;
  }

  bool is_full(const CsvRecord& line) const {
    return line.filled >= preview_.width && spans_the_table(line) && !is_comment(line);
  }

  bool is_numeric(size_t place) const { return 2 * numbers_in(records_[place]).size() > records_[place].filled; }

  /// Whether the line has the names by which the options ask for the label or for the inputs.
  bool has_requested_names(const CsvRecord& line) const {
    std::map<std::string, size_t> places;
    for (size_t i = 0; i < line.filled; ++i) places.emplace(lowered(line.cells[i]), i);
    const std::string& label = options_.label_column;
    const bool is_place = label == "first" || label == "last";
    if (kind_of_cell(label) == CellKind::word && !is_place && places.contains(lowered(label))) return true;
    bool has_name = false;
    for (const std::string& name : options_.columns) {
      const auto found = places.find(lowered(uncommented(name)));
      if (found == places.end()) return false;
      if (!parse_number(name) && columns_.has_values_in(found->second)) has_name = true;
    }
    return has_name;
  }

  Verdict judge(const CsvRecord& line) const {
    const LineEvidence evidence = columns_.compare(line);
    const bool is_mostly_names = evidence.distinct_names > evidence.values + evidence.repeats;
    if (is_mostly_names && evidence.names >= evidence.missing) return Verdict::header;
    if (evidence.repeats == 0 && (evidence.has_label_above_values || has_requested_names(line))) return Verdict::header;
    if (evidence.repeats == 0 && evidence.has_label_above_words && evidence.missing == 0) {
      const bool are_names = counts_from(line, 0) || stands_out(line, is_consecutive) ||
                             (evidence.values >= suggestive_count && stands_out(line, is_monotonic));
      if (are_names) return Verdict::header;
      return evidence.strangers > 0 ? Verdict::likely_header : Verdict::unclear;
    }
    const bool are_marks_names = evidence.missing > 0 && evidence.missing == evidence.distinct_wordlike_marks;
    if (are_marks_names && evidence.values + evidence.repeats == 0 && evidence.names + evidence.texts > 0) {
      return Verdict::likely_header;
    }
    const size_t numbers = numbers_in(line).size();
    if (numbers > 1 && numbers == evidence.values && (counts_from(line, 0) || counts_from(line, 1))) {
      return judge_counting(line, evidence);
    }
    const bool has_odd_label = evidence.strangers == 1 && evidence.texts == 1 && evidence.repeats == 0;
    return evidence.names > 0 || has_odd_label ? Verdict::likely_sample : Verdict::sample;
  }

  /// pandas names columns 0, 1, 2 and so on, and its index not at all. A sample's numbers may run like that too.
  Verdict judge_counting(const CsvRecord& line, const LineEvidence& evidence) const {
    const bool is_from_zero = counts_from(line, 0);
    const bool has_decimals_below = columns_.holds_for_most_rows(has_mostly_decimals);
    if (evidence.values < suggestive_count) {
      if (is_from_zero && line.cells[0].empty() && columns_.has_values_in(0)) return Verdict::header;
      const bool is_odd = is_from_zero || evidence.names + evidence.strangers > 0;
      return is_odd ? Verdict::likely_sample : Verdict::sample;
    }
    const bool is_unlike_rows = has_decimals_below || stands_out(line, is_consecutive);
    if ((evidence.names > 0 && evidence.repeats == 0) || (is_from_zero && line.cells[0].empty())) {
      return Verdict::header;
    }
    if (evidence.values >= convincing_count && is_unlike_rows) return Verdict::header;
    if (is_from_zero && has_decimals_below) return Verdict::unclear;
    return is_from_zero || is_unlike_rows ? Verdict::likely_sample : Verdict::sample;
  }

  bool stands_out(const CsvRecord& line, bool (*test)(const CsvRecord&)) const {
    return test(line) && !columns_.is_empty() && !columns_.holds_for_most_rows(test);
  }

  /// Whether the first full line is the header.
  bool settle(const CsvRecord& line, std::vector<std::string>& notes) const {
    if (options_.header == false) return false;
    const Verdict verdict = judge(line);
    if (verdict == Verdict::header) return true;
    if (const std::optional<CsvRecord> names = names_above()) {
      // A sample must not take the place of a header that is a comment, or is a cell short.
      if (spans_the_table(*names)) return false;
      if (options_.header == true && preview_.delimiter != ' ') {
        fail("the header on line {} has {} cells, but the rows have {}", names->line, names->filled, preview_.width);
      }
    }
    if (options_.header == true) return true;
    const std::string doubt = fmt::format("line {} ({}) could be a header or a sample", line.line, first_cells(line));
    if (verdict == Verdict::unclear) fail("{}; {}", doubt, header_advice);
    const bool is_header = verdict == Verdict::likely_header;
    if (verdict != Verdict::sample) {
      notes.push_back(fmt::format("warning: {}, and was read as {}; to settle it, {}", doubt,
                                  is_header ? "the header" : "a sample", header_advice));
    }
    return is_header;
  }

  /// The last line above the first full one that is nearly a header, if there is one.
  std::optional<CsvRecord> names_above() const {
    for (size_t i = first_full_; i-- > 0;) {
      CsvRecord line = without_comment_mark(records_[i]);
      const bool is_a_cell_short = line.filled > 1 && line.filled + 1 == preview_.width && !is_comment(records_[i]);
      const bool is_nearly_full = is_a_cell_short || spans_the_table(line);
      if (is_nearly_full && !has_value(line) && columns_.compare(line).names > 0) return line;
    }
    return std::nullopt;
  }

  /// For a line above the first full one. Any other is a sample, with empty cells at its end or with too few.
  bool is_title(size_t place, bool has_header_below) const {
    const CsvRecord& line = records_[place];
    if (is_comment(line)) return true;
    if (is_numeric(place)) return false;
    if (has_header_below) return true;
    const LineEvidence evidence = columns_.compare(line);
    const bool could_be_sample = line.fits(preview_.width) && (options_.header == false || evidence.values > 0);
    if (could_be_sample || evidence.repeats > 0) return false;
    return evidence.names > 0 || (evidence.values + evidence.missing == 0 && !spans_the_table(line));
  }

  /// Units below the names, or names below their groups. One word beside a possible label is sooner a damaged sample.
  bool continues_header(const CsvRecord& line) const {
    if (is_comment(line)) return true;
    const LineEvidence evidence = columns_.compare(line);
    const bool could_have_label = evidence.texts > evidence.strangers && !evidence.has_label_above_words;
    return preview_.width > 1 && line.cells.size() >= preview_.width &&
           evidence.values + evidence.repeats + evidence.missing == 0 && evidence.names > (could_have_label ? 1 : 0);
  }

  /// Of several lines of names, the header is the one that says most.
  std::tuple<bool, bool, size_t> merit(const CsvRecord& line) const {
    std::set<std::string_view> distinct(line.cells.begin(), line.cells.end());
    distinct.erase("");
    return {has_requested_names(line), std::any_of(line.cells.begin(), line.cells.end(), is_label_name),
            distinct.size()};
  }

  const std::vector<CsvRecord>& records_;
  const CsvPreview& preview_;
  const DataOptions& options_;
  size_t row_cells_ = 0;   ///< With the empty ones at a row's end.
  size_t first_full_ = 0;  ///< The place of the first line that has the table's last column filled.
  ColumnContents columns_;
};

}  // namespace

std::string first_cells(const CsvRecord& record) {
  constexpr size_t most_cells = 6;
  std::string text;
  for (size_t i = 0; i < std::min(record.filled, most_cells); ++i) {
    text += (i > 0 ? ", " : "") + abridged(record.cells[i]);
  }
  std::replace_if(
      text.begin(), text.end(), [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  return record.filled > most_cells ? text + ", ..." : text;
}

std::string uncommented(const std::string& name) { return name.starts_with("# ") ? name.substr(2) : name; }

CsvTop find_csv_top(const CsvPreview& preview, const DataOptions& options) {
  return TopFinder(preview, options).find();
}

}  // namespace tarn
