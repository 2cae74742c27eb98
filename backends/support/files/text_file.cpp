#include "backends/support/files/text_file.hpp"

namespace tarn {
namespace {

bool is_in_encoding(const std::string& path, const std::string& encoding) {
  TextFile file(path, encoding);
  for (std::string text; file.read(text);) {
    if (text.empty()) return true;
  }
  return false;
}

}  // namespace

bool TextFile::read(std::string& text) {
  constexpr size_t chunk_bytes = 1 << 16;
  text.clear();
  while (text.empty() && !has_ended_) {
    const bool is_start = file_.position() == 0;
    bytes_.resize(chunk_bytes);
    bytes_.resize(file_.read_some(bytes_.data(), std::ssize(bytes_)));
    has_ended_ = bytes_.empty();
    // A gzipped file that is cut off would otherwise just have fewer lines.
    if (has_ended_) file_.expect_end("its text");
    // UTF-8's mark also stands before text that was later edited in another encoding.
    if (is_start && bytes_.starts_with(utf8_byte_order_mark)) bytes_.erase(0, utf8_byte_order_mark.size());
    if (!decoder_.decode(bytes_, text)) return false;
    if (is_start && text.starts_with(utf8_byte_order_mark)) text.erase(0, utf8_byte_order_mark.size());
  }
  return true;
}

std::string encoding_of_file(const std::string& path) {
  const std::string start = read_start(path, 2);
  if (start == "\xFF\xFE") return "UTF-16LE";
  if (start == "\xFE\xFF") return "UTF-16BE";
  for (const char* encoding : unmarked_encodings) {
    if (is_in_encoding(path, encoding)) return encoding;
  }
  return unmarked_encodings.front();
}

}  // namespace tarn
