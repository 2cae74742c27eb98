#pragma once

// Reading files. Errors give the cause; the caller adds the path. output.hpp writes them.

#include <tarn/dtype.hpp>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backends/support/files/byte_stream.hpp"
#include "backends/support/files/output.hpp"

namespace tarn {

/// The most bytes that deflate packs into one.
inline constexpr int64_t best_deflate_ratio = 1032;

/// A file that is read in order, and decompressed on the way if it is gzipped.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  /// Bytes from elsewhere, such as a member of an archive. `source` works as `read_some` does.
  InputFile(std::function<int64_t(void*, int64_t)> source, int64_t size)
      : source_(std::move(source)), stored_size_(size) {}
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  /// Fewer bytes than asked for only at the end.
  int64_t read_some(void* data, int64_t bytes);
  /// Too few bytes are an error about `what`.
  void read(void* data, int64_t bytes, std::string_view what);
  /// Fails, before the caller allocates them, if the rest of the file cannot hold that many bytes.
  void expect_room(int64_t bytes, std::string_view what);
  /// Also makes gzip check its checksum.
  void expect_end(std::string_view what);

  /// The path, if the file is not compressed and can be opened again; otherwise empty.
  std::string plain_path() const;
  int64_t position() const { return position_; }
  int64_t stored_size() const { return stored_size_; }

 private:
  bool is_gzipped() const;

  std::string path_;
  std::function<int64_t(void*, int64_t)> source_;
  std::optional<ByteStream> file_;
  int64_t stored_size_ = -1;  ///< -1 for a pipe.
  int64_t position_ = 0;
};

/// At most the first `limit` bytes.
std::string read_start(const std::string& path, int64_t limit);

/// What a folder holds, by name. Its errors name the path.
std::vector<std::filesystem::path> sorted_entries(const std::string& folder);

/// The lowest `bytes` bytes of the number, least significant first.
inline std::string little_endian(uint64_t number, int bytes) {
  std::string digits;
  for (int i = 0; i < bytes; ++i) digits += static_cast<char>(number >> 8 * i);
  return digits;
}

}  // namespace tarn
