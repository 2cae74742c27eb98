// A file's bytes in order. zlib decompresses them if the file is gzipped; a build without it refuses such a file.
#pragma once

#include <cstdint>
#include <string>

namespace tarn {

class ByteStream {
 public:
  explicit ByteStream(const std::string& path);
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  ~ByteStream();

  /// Fewer bytes than asked for only at the end. `position` is that of the first, for messages.
  int64_t read(void* data, int64_t bytes, int64_t position);
  bool is_gzipped() const;
  /// Whether the end came before gzip's checksum.
  bool is_cut_off() const;

 private:
  void* file_;
};

}  // namespace tarn
