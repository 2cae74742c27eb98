#include "layers/config/encoding.hpp"

#include <iconv.h>

#include <algorithm>
#include <optional>

#include "backends/fail.hpp"

namespace tarn {
namespace {

/// Nothing if the bytes are not text in that encoding.
std::optional<std::string> converted(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text(3 * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  const bool succeeded = iconv(converter, &in, &in_left, &out, &out_left) != static_cast<size_t>(-1);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return succeeded ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace

std::string as_utf8(std::string_view bytes) {
  if (std::all_of(bytes.begin(), bytes.end(), [](char byte) { return (byte & 0x80) == 0; })) return std::string(bytes);
  // Latin-1 has the five bytes that Windows-1252 lacks.
  for (const char* encoding : {"UTF-8", "CP1252", "ISO-8859-1"}) {
    if (std::optional<std::string> text = converted(bytes, encoding)) return std::move(*text);
  }
  fail("it is not text in UTF-8, and this system cannot convert from Windows-1252");
}

std::string utf16_as_utf8(std::string_view bytes, bool is_big_endian) {
  std::optional<std::string> text = converted(bytes, is_big_endian ? "UTF-16BE" : "UTF-16LE");
  if (!text) fail("it starts as UTF-16 does, but is not text in that encoding");
  return std::move(*text);
}

}  // namespace tarn
