#pragma once

#include <string>
#include <string_view>

namespace tarn {

/// Text that stays text in HTML and SVG, inside an element or a quoted attribute. A character that XML forbids becomes
/// the replacement character.
std::string escaped_markup(std::string_view text);

}  // namespace tarn
