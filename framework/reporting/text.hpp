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

/// "loss 0.3121  accuracy 0.8862".
inline std::string logs_text(const Logs& logs) {
  std::string text;
  for (const auto& [name, value] : logs) {
    const bool is_plain = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e5);
    text +=
        (text.empty() ? "" : "  ") + name + (is_plain ? fmt::format(" {:.4f}", value) : fmt::format(" {:.3e}", value));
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

/// Columns with a rule under the first row. Those from `first_number` on are set right.
inline std::string table_text(const std::vector<std::vector<std::string>>& rows, size_t first_number) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      text += (i == 0 ? "" : "  ") + (i >= first_number ? gap + row[i] : i + 1 == row.size() ? row[i] : row[i] + gap);
    }
    text += '\n';
    if (&row != &rows.front()) continue;
    for (size_t i = 0; i < widths.size(); ++i) text.append(i == 0 ? "" : "  ").append(widths[i], '-');
    text += '\n';
  }
  return text;
}

}  // namespace tarn
