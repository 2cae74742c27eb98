#pragma once

// Numbers and tables for people.

#include <fmt/core.h>

#include <tarn/training.hpp>

#include <algorithm>
#include <cmath>

namespace tarn {

/// 1,234,567, whatever the locale.
inline std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  for (int64_t place = std::ssize(text) - 3; place > (number < 0 ? 1 : 0); place -= 3) text.insert(place, ",");
  return text;
}

/// "loss" for "val_loss", and any other name as it is.
inline std::string without_validation_prefix(const std::string& name) {
  constexpr std::string_view prefix = "val_";
  return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
}

/// "loss 0.3121  accuracy 0.8862".
inline std::string logs_text(const Logs& logs) {
  std::string text;
  for (const auto& [name, value] : logs) {
    const bool suits_four_decimals = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e5);
    if (!text.empty()) text += "  ";
    text += suits_four_decimals ? fmt::format("{} {:.4f}", name, value) : fmt::format("{} {:.3e}", name, value);
  }
  return text;
}

/// Text as one cell of a CSV file. An apostrophe keeps a spreadsheet from running it as a formula.
inline std::string csv_cell(std::string text, const std::string& separator) {
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(separator + "\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

/// Columns with a rule under the first row. Those from `first_number` up to `end_of_numbers` are set right.
inline std::string table_text(const std::vector<std::vector<std::string>>& rows, size_t first_number,
                              size_t end_of_numbers = SIZE_MAX) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  const auto line_of = [&](const std::vector<std::string>& row) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const bool is_number = i >= first_number && i < end_of_numbers;
      const bool is_last = i + 1 == row.size();
      if (is_last && row[i].empty()) break;
      if (i > 0) line += "  ";
      if (is_number) line.append(widths[i] - row[i].size(), ' ');
      line += row[i];
      if (!is_number && !is_last) line.append(widths[i] - row[i].size(), ' ');
    }
    return line + '\n';
  };
  std::vector<std::string> rule;
  for (const size_t width : widths) rule.emplace_back(width, '-');
  std::string text = line_of(rows.front()) + line_of(rule);
  for (size_t i = 1; i < rows.size(); ++i) text += line_of(rows[i]);
  return text;
}

}  // namespace tarn
