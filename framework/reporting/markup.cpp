#include "framework/reporting/markup.hpp"

#include "backends/support/encoding.hpp"
#include "backends/support/fail.hpp"

namespace tarn {

std::string escaped_markup(std::string_view text) {
  constexpr std::string_view special = "<>&\"'";
  constexpr std::string_view replacement = "\uFFFD";
  std::string safe;
  for (const char letter : as_utf8(text)) {
    const bool is_white_space = letter == '\t' || letter == '\n' || letter == '\r';
    if (static_cast<unsigned char>(letter) < ' ' && !is_white_space) {
      safe += replacement;
    } else if (special.find(letter) != std::string_view::npos) {
      safe += fmt::format("&#{};", int{letter});
    } else {
      safe += letter;
    }
    // U+FFFE and U+FFFF.
    if (safe.ends_with("\xEF\xBF\xBE") || safe.ends_with("\xEF\xBF\xBF")) {
      safe.replace(safe.size() - replacement.size(), replacement.size(), replacement);
    }
  }
  return safe;
}

}  // namespace tarn
