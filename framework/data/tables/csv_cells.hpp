// What the text of a table's cell stands for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tarn {

inline constexpr std::string_view no_break_space = "\xC2\xA0";

/// A number as people write it: with a decimal point or comma, and perhaps with its thousands grouped.
struct WrittenNumber {
  double value = 0;
  char decimal_mark = 0;  ///< The one that the number has or implies: '.', ',' or none.
  /// Whether the mark might group thousands, as in "1,234".
  bool is_ambiguous = false;
};

/// With a `decimal` mark, the other one can only group thousands.
std::optional<WrittenNumber> parse_number(std::string_view text, std::optional<char> decimal = {});

/// True or False, in any case.
std::optional<bool> parse_boolean(const std::string& cell);

enum class CellKind { number, boolean, empty, missing, word };

/// `missing` is what programs and people write for no value, such as NA or a question mark.
CellKind kind_of_cell(const std::string& cell);

inline bool is_value(CellKind kind) { return kind == CellKind::number || kind == CellKind::boolean; }

/// Classes may have names such as "none", so fewer marks count than among inputs.
bool is_missing_label(const std::string& cell);

/// Whether a column of this name holds the labels. That includes "y".
bool is_label_name(const std::string& cell);

/// The start of a long cell, for a message.
std::string abridged(const std::string& cell);

/// Reads the numbers of one file, which has one decimal mark. With the other one in use too, "1,234" could be off by a
/// factor of a thousand.
class NumberParser {
 public:
  explicit NumberParser(std::optional<char> decimal) : decimal_(decimal) {}

  std::optional<double> parse(const std::string& cell, int64_t line);
  /// Fails if the numbers left their mark in doubt. Semicolons go with decimal commas, and other delimiters with
  /// decimal points.
  void finish(char delimiter) const;

 private:
  struct Use {
    std::string text;
    int64_t line = 0;
    bool is_certain = false;
  };

  std::optional<char> decimal_;
  Use point_;
  Use comma_;
};

}  // namespace tarn
