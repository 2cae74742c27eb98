#pragma once

// Turns JSON as people save it into what the parser accepts, keeping every line and column in place.

#include <string>

namespace tarn {

inline constexpr size_t most_config_bytes = size_t{64} << 20;
inline constexpr size_t most_layers = 100'000;
[[noreturn]] void report_too_many_layers();

/// Numbers that stand for Python's NaN and Infinity. No other number keeps a capital E.
inline constexpr std::string_view nan_token = "0E0";
inline constexpr std::string_view infinity_token = "0E000000";

/// From UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark.
std::string decoded_json(std::string_view bytes);
/// Blanks trailing commas, and writes NaN and Infinity as their tokens. It counts layers on its way, since parsing too
/// many would take seconds and a gigabyte.
///
///     [1E3, NaN, -Infinity,]  becomes  [1e3, 0E0, -0E000000 ]
void make_strict(std::string& text);

}  // namespace tarn
