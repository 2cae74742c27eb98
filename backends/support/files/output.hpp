#pragma once

// Writing files. Every error names the path.
//
// A path is either a file, which is replaced whole, or a stream, which is written in place and never truncated. Links
// are followed, also dangling ones, and stay as they are. A file that has no write permission is refused, even to root.

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace tarn {

/// Whether `path` is a pipe, a device, or a name for an open descriptor such as /dev/stdout, wherever that leads.
bool is_stream(const std::string& path);

/// The absolute path, without links, of what writing to `path` would make or change.
std::filesystem::path written_path(const std::string& path);

/// With its parents, unless it exists.
void make_folder(const std::string& folder);

/// Fails now if `write_file` could not write `path` later.
void check_writable(const std::string& path);

using ByteSink = std::function<void(std::string_view)>;

/// A file is written under a temporary name, synced and renamed, so that a crash or a full disk leaves any earlier one
/// whole.
void write_file(const std::string& path, const std::function<void(const ByteSink&)>& produce);

/// Progress and messages. A standard error that is closed, full or a broken pipe loses them, and stops nothing.
void write_standard_error(std::string_view text);

/// Owns a file descriptor.
class Descriptor {
 public:
  /// Takes the result of a call such as `open`, and fails with errno's message if that is negative.
  explicit Descriptor(int opened);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_ = -1;
};

/// A stream or a file that stays open and grows, as a log does. Opening a pipe waits for its reader.
class AppendedFile {
 public:
  explicit AppendedFile(const std::string& path);

  void append(std::string_view bytes) const;

 private:
  std::string path_;
  Descriptor descriptor_;
};

}  // namespace tarn
