#include "layers/config/json_text.hpp"

#include <bitset>

#include "backends/support/encoding.hpp"
#include "backends/support/fail.hpp"

namespace tarn {
namespace {

/// The position of the last character of the string or comment that starts at `start`.
size_t end_of_string_or_comment(std::string_view text, size_t start) {
  if (text[start] == '"') {
    size_t i = start + 1;
    while (i < text.size() && text[i] != '"') i += text[i] == '\\' ? 2 : 1;
    return i;
  }
  const bool is_block = text.substr(start, 2) == "/*";
  const size_t end = is_block ? text.find("*/", start + 2) : text.find_first_of("\r\n", start);
  return end == std::string_view::npos ? text.size() : end + (is_block ? 1 : 0);
}

/// Counts the commas in lists under the key "layers".
class LayerCount {
 public:
  void note_string(std::string_view quoted) { follows_key_ = quoted == "\"layers\""; }

  void note(char letter) {
    // After a trailing comma there is no layer.
    if (commas_ >= most_layers && is_layer_list_[depth_] && letter != ']') report_too_many_layers();
    if (letter == '[' || letter == '{') {
      ++depth_;
      is_layer_list_[depth_] = letter == '[' && follows_key_;
    }
    if (letter == ']' || letter == '}') --depth_;
    if (letter == ',' && is_layer_list_[depth_]) ++commas_;
    follows_key_ = follows_key_ && letter == ':';
  }

 private:
  std::bitset<256> is_layer_list_;
  uint8_t depth_ = 0;  ///< It wraps only in text that the parser will refuse.
  size_t commas_ = 0;
  bool follows_key_ = false;
};

}  // namespace

void report_too_many_layers() { fail("the model has more than {} layers, which is the limit", most_layers); }

std::string decoded_json(std::string_view bytes) {
  // JSON starts with an ASCII character, so a zero byte beside it gives UTF-16 away.
  const bool is_little = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[0] != 0 && bytes[1] == 0);
  const bool is_big = bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == 0 && bytes[1] != 0);
  std::string text = is_little || is_big ? as_utf8(bytes, is_big ? "UTF-16BE" : "UTF-16LE") : as_utf8(bytes);
  if (text.starts_with(utf8_byte_order_mark)) text.erase(0, utf8_byte_order_mark.size());
  return text;
}

void make_strict(std::string& text) {
  LayerCount layers;
  size_t last = 0;  // The last character that was neither space nor comment.
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n') continue;
    if (letter == '/') {
      i = end_of_string_or_comment(text, i);
      continue;
    }
    if ((letter == ']' || letter == '}') && text[last] == ',') text[last] = ' ';
    last = i;
    if (letter == '"') {
      i = end_of_string_or_comment(text, i);
      layers.note_string(std::string_view(text).substr(last, i + 1 - last));
      continue;
    }
    layers.note(letter);
    if (letter == 'E') text[i] = 'e';
    const std::string_view word = letter == 'N' ? "NaN" : "Infinity";
    if ((letter == 'N' || letter == 'I') && text.compare(i, word.size(), word) == 0) {
      text.replace(i, word.size(), letter == 'N' ? nan_token : infinity_token);
      i += word.size() - 1;
    }
  }
}

}  // namespace tarn
