#include "backends/support/files/byte_stream.hpp"

#if TARN_WITH_ZLIB
#include <zlib.h>
#endif

#include <cstdio>
#include <system_error>

#include "backends/support/fail.hpp"

namespace tarn {

#if TARN_WITH_ZLIB

ByteStream::ByteStream(const std::string& path) : file_(gzopen(path.c_str(), "rbe")) {
  constexpr unsigned buffer_bytes = 1U << 17;
  if (file_ == nullptr) fail("cannot open: {}", std::generic_category().message(errno));
  gzbuffer(static_cast<gzFile>(file_), buffer_bytes);
}

ByteStream::~ByteStream() { gzclose(static_cast<gzFile>(file_)); }

int64_t ByteStream::read(void* data, int64_t bytes, int64_t position) {
  const auto count = static_cast<int64_t>(gzfread(data, 1, bytes, static_cast<gzFile>(file_)));
  int code = Z_OK;
  const std::string_view message = gzerror(static_cast<gzFile>(file_), &code);
  if (code != Z_OK && code != Z_BUF_ERROR) {
    fail("cannot read past byte {}: {}", position + count, message.substr(message.rfind(": ") + 2));
  }
  return count;
}

bool ByteStream::is_gzipped() const { return gzdirect(static_cast<gzFile>(file_)) == 0; }

bool ByteStream::is_cut_off() const {
  int code = Z_OK;
  gzerror(static_cast<gzFile>(file_), &code);
  return code == Z_BUF_ERROR;
}

#else

ByteStream::ByteStream(const std::string& path) : file_(std::fopen(path.c_str(), "rbe")) {
  if (file_ == nullptr) fail("cannot open: {}", std::generic_category().message(errno));
}

ByteStream::~ByteStream() { std::fclose(static_cast<FILE*>(file_)); }

int64_t ByteStream::read(void* data, int64_t bytes, int64_t position) {
  const size_t count = std::fread(data, 1, bytes, static_cast<FILE*>(file_));
  if (std::ferror(static_cast<FILE*>(file_)) != 0) {
    fail("cannot read past byte {}: {}", position + count, std::generic_category().message(errno));
  }
  if (position == 0 && std::string_view(static_cast<const char*>(data), count).starts_with("\x1F\x8B")) {
    fail("the file is gzipped, and this tarn was built with TARN_WITH_ZLIB off");
  }
  return static_cast<int64_t>(count);
}

bool ByteStream::is_gzipped() const { return false; }
bool ByteStream::is_cut_off() const { return false; }

#endif

}  // namespace tarn
