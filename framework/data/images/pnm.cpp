// PBM, PGM and PPM, as text (P1 to P3) or as bytes (P4 to P6). stb reads two of the six, ignores the largest value
// that the header gives, and swaps the bytes of 16-bit values.

#include <charconv>

#include "backends/support/fail.hpp"
#include "framework/data/images/decode.hpp"

namespace tarn {
namespace {

class PnmCursor {
 public:
  explicit PnmCursor(std::string_view rest) : rest_(rest) {}

  /// The next decimal number, behind any blanks and comments. Bits need no blanks between them.
  int64_t number(size_t most_digits = 9) {
    while (!rest_.empty() &&
           (rest_[0] == '#' || std::string_view(" \t\r\n").find(rest_[0]) != std::string_view::npos)) {
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find_first_of("\r\n"), rest_.size()) : 1);
    }
    if (rest_.empty()) fail("the PNM file is cut off");
    uint32_t value = 0;
    const auto [end, status] = std::from_chars(rest_.data(), rest_.data() + std::min(most_digits, rest_.size()), value);
    if (status != std::errc()) fail("the PNM file has text where a number belongs");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  int64_t byte() {
    if (rest_.empty()) fail("the PNM file is cut off");
    const auto value = static_cast<uint8_t>(rest_[0]);
    rest_.remove_prefix(1);
    return value;
  }

 private:
  std::string_view rest_;
};

/// A set bit is black.
void read_pnm_bits(PnmCursor& cursor, bool is_text, StoredImage& image) {
  int64_t eight_bits = 0;
  for (int64_t i = 0; i < std::ssize(image.pixels); ++i) {
    const int64_t place = i % image.width % 8;
    if (!is_text && place == 0) eight_bits = cursor.byte();
    const int64_t bit = is_text ? cursor.number(1) : eight_bits >> (7 - place) & 1;
    image.pixels[i] = bit != 0 ? 0 : UINT8_MAX;
  }
}

/// As in Pillow, `largest` becomes the largest value of the type.
template <class Value>
void read_pnm_values(PnmCursor& cursor, bool is_text, int64_t largest, std::vector<Value>& values) {
  for (Value& value : values) {
    int64_t stored = is_text ? cursor.number() : cursor.byte();
    if (!is_text && sizeof(Value) == 2) stored = stored << 8 | cursor.byte();
    if (stored > largest) fail("the PNM file holds {}, but says that no value is above {}", stored, largest);
    value = static_cast<Value>((stored * std::numeric_limits<Value>::max() + largest / 2) / largest);
  }
}

}  // namespace

StoredImage decode_pnm(std::string_view bytes) {
  const char kind = bytes[1];
  const bool is_text = kind <= '3';
  const bool has_bits = kind == '1' || kind == '4';
  PnmCursor cursor(bytes.substr(2));
  const int64_t width = cursor.number();
  const int64_t height = cursor.number();
  const int64_t largest = has_bits ? 1 : cursor.number();
  if (largest < 1 || largest > UINT16_MAX) fail("the PNM file's largest value is {}; expected 1 to 65535", largest);
  if (!is_text) cursor.byte();
  StoredImage image{height, width, kind == '3' || kind == '6' ? 3 : 1, largest > UINT8_MAX ? 16 : 8};
  image.check_fits(bytes.size());
  image.allocate();
  if (has_bits) {
    read_pnm_bits(cursor, is_text, image);
  } else if (image.depth == 8) {
    read_pnm_values(cursor, is_text, largest, image.pixels);
  } else {
    read_pnm_values(cursor, is_text, largest, image.deep_pixels);
  }
  return image;
}

}  // namespace tarn
