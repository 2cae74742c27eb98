#pragma once

#include <tarn/dtype.hpp>

#include <memory>
#include <string>
#include <vector>

#include "backends/support/files/files.hpp"

struct zip;

namespace tarn {

class ZipReader {
 public:
  explicit ZipReader(const std::string& path);
  /// They must outlive the reader.
  static ZipReader from_bytes(std::string_view bytes);

  bool has(const std::string& member) const;
  std::vector<std::string> names() const;

  /// For reading a member piece by piece, while the archive is open.
  std::unique_ptr<InputFile> open(const std::string& member, int64_t limit = INT64_MAX) const;
  /// A declared size above `limit`, or above what the file could hold, is refused before anything is allocated.
  std::string read(const std::string& member, int64_t limit) const;

 private:
  ZipReader(zip* archive, int64_t file_size);

  std::unique_ptr<zip, void (*)(zip*)> archive_;
  int64_t file_size_ = 0;
};

/// The bytes of an archive of these names and contents, uncompressed.
std::string zip_bytes(const std::vector<std::pair<std::string, std::string_view>>& members);

}  // namespace tarn
