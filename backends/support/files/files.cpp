#include "backends/support/files/files.hpp"

#include <algorithm>
#include <filesystem>

#include "backends/support/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_for_truncation(std::string_view what, int64_t needed, int64_t found) {
  fail("the file is cut off: {} needs {} bytes, but only {} are there", what, needed, found);
}

}  // namespace

InputFile::InputFile(const std::string& path) : path_(path) {
  std::error_code error;
  if (fs::is_directory(path, error)) fail("the path is a folder; expected a file");
  if (fs::is_regular_file(path, error)) stored_size_ = static_cast<int64_t>(fs::file_size(path, error));
  file_.emplace(path);
}

bool InputFile::is_gzipped() const { return file_ && file_->is_gzipped(); }
std::string InputFile::plain_path() const { return stored_size_ >= 0 && !is_gzipped() ? path_ : ""; }

int64_t InputFile::read_some(void* data, int64_t bytes) {
  const int64_t count = file_ ? file_->read(data, bytes, position_) : source_(data, bytes);
  position_ += count;
  return count;
}

void InputFile::read(void* data, int64_t bytes, std::string_view what) {
  const int64_t count = read_some(data, bytes);
  if (count < bytes) fail_for_truncation(what, bytes, count);
}

void InputFile::expect_room(int64_t bytes, std::string_view what) {
  if (stored_size_ < 0) return;
  if (!is_gzipped() && bytes > stored_size_ - position_) fail_for_truncation(what, bytes, stored_size_ - position_);
  if (bytes / best_deflate_ratio > stored_size_) {
    fail("the file is cut off: {} needs {} bytes, which {} gzipped bytes cannot hold", what, bytes, stored_size_);
  }
}

void InputFile::expect_end(std::string_view what) {
  char extra = 0;
  if (read_some(&extra, 1) > 0) {
    fail("the file goes on past {}, so its header is wrong or it holds more than one array", what);
  }
  if (file_ && file_->is_cut_off()) fail("the file is cut off: its gzip checksum is missing");
}

std::string read_start(const std::string& path, int64_t limit) {
  constexpr int64_t chunk_bytes = 1 << 16;
  InputFile file(path);
  std::string bytes;
  for (int64_t count = chunk_bytes; count == chunk_bytes && std::ssize(bytes) < limit;) {
    const int64_t start = std::ssize(bytes);
    bytes.resize(start + std::min(chunk_bytes, limit - start));
    count = file.read_some(&bytes[start], std::ssize(bytes) - start);
    bytes.resize(start + count);
  }
  return bytes;
}

std::vector<fs::path> sorted_entries(const std::string& folder) {
  std::error_code error;
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  if (error) fail("{}: cannot list the folder: {}", folder, error.message());
  std::sort(entries.begin(), entries.end(),
            [](const fs::path& a, const fs::path& b) { return a.native() < b.native(); });
  return entries;
}

}  // namespace tarn
