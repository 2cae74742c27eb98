#pragma once

#include <iconv.h>

#include <array>
#include <string>

namespace tarn {

inline constexpr std::string_view utf8_byte_order_mark = "\xEF\xBB\xBF";

/// Text that names no encoding is in the first of these that fits. Latin-1 has the five bytes that Windows-1252 lacks.
inline constexpr std::array<const char*, 3> unmarked_encodings{"UTF-8", "WINDOWS-1252", "ISO-8859-1"};

/// Converts text to UTF-8, a chunk at a time.
class Decoder {
 public:
  /// Takes any name that iconv knows.
  explicit Decoder(const std::string& encoding);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder();

  /// Appends to `text`, and keeps a character that `bytes` ends within for the next call. No bytes end the text.
  /// Gives false at the first bytes that are not text in the encoding.
  bool decode(std::string_view bytes, std::string& text);

 private:
  iconv_t converter_;
  std::string pending_;
};

/// The bytes as they are if they are UTF-8, and otherwise read as Windows-1252.
std::string as_utf8(std::string_view bytes);
std::string as_utf8(std::string_view bytes, const std::string& encoding);

}  // namespace tarn
