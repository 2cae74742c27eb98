#include "backends/support/encoding.hpp"

#include <cerrno>
#include <cstdint>

#include "backends/support/fail.hpp"

namespace tarn {
namespace {

bool decode_whole(std::string_view bytes, const std::string& encoding, std::string& text) {
  Decoder decoder(encoding);
  return decoder.decode(bytes, text) && decoder.decode({}, text);
}

}  // namespace

Decoder::Decoder(const std::string& encoding) : converter_(iconv_open("UTF-8", encoding.c_str())) {
  if (reinterpret_cast<intptr_t>(converter_) == -1) {
    fail("this system has no encoding named '{}'; `iconv -l` lists those that it has", encoding);
  }
}

Decoder::~Decoder() { iconv_close(converter_); }

bool Decoder::decode(std::string_view bytes, std::string& text) {
  constexpr size_t chunk_bytes = 1 << 15;
  if (bytes.empty() && !pending_.empty()) return false;
  pending_.append(bytes);
  char* in = pending_.data();
  size_t in_left = pending_.size();
  int error = E2BIG;
  while (error == E2BIG) {
    std::array<char, chunk_bytes> chunk;
    char* out = chunk.data();
    size_t out_left = chunk.size();
    // Without input, iconv writes out a letter that was still waiting for its accent.
    const size_t result = iconv(converter_, bytes.empty() ? nullptr : &in, &in_left, &out, &out_left);
    error = result == static_cast<size_t>(-1) ? errno : 0;
    text.append(chunk.data(), out);
  }
  pending_.erase(0, pending_.size() - in_left);
  return error != EILSEQ;
}

std::string as_utf8(std::string_view bytes) {
  for (const char* encoding : unmarked_encodings) {
    std::string text;
    if (decode_whole(bytes, encoding, text)) return text;
  }
  fail("the text is neither UTF-8 nor Windows-1252");
}

std::string as_utf8(std::string_view bytes, const std::string& encoding) {
  std::string text;
  if (!decode_whole(bytes, encoding, text)) fail("the text starts as {} does, but is not in that encoding", encoding);
  return text;
}

}  // namespace tarn
