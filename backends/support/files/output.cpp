#include "backends/support/files/output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <optional>

#include "backends/support/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr mode_t new_file_mode = 0666;

void check_written(bool succeeded) {
  if (!succeeded) fail("cannot write: {}", std::generic_category().message(errno));
}

/// Writing to a broken pipe, or past the limit on a file's size, raises a signal that ends the process. While this
/// object lives, such a write by this thread only fails. The program's handlers are not touched.
class WriteSignalsBlocked {
 public:
  WriteSignalsBlocked() {
    pthread_sigmask(SIG_BLOCK, nullptr, &earlier_);
    sigemptyset(&blocked_);
    for (const int number : {SIGPIPE, SIGXFSZ}) {
      if (sigismember(&earlier_, number) == 0) sigaddset(&blocked_, number);
    }
    pthread_sigmask(SIG_BLOCK, &blocked_, nullptr);
  }
  WriteSignalsBlocked(const WriteSignalsBlocked&) = delete;
  WriteSignalsBlocked& operator=(const WriteSignalsBlocked&) = delete;
  ~WriteSignalsBlocked() {
    const timespec at_once{};
    while (sigtimedwait(&blocked_, nullptr, &at_once) > 0) {
      // Each turn discards one signal, which would arrive as soon as it is unblocked.
    }
    pthread_sigmask(SIG_SETMASK, &earlier_, nullptr);
  }

 private:
  sigset_t earlier_{};
  sigset_t blocked_{};
};

void write_all(const Descriptor& file, std::string_view bytes) {
  const WriteSignalsBlocked blocked;
  while (!bytes.empty()) {
    const ssize_t written = write(file.number(), bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {  // An inherited pipe may be non-blocking.
      pollfd waiting{file.number(), POLLOUT, 0};
      poll(&waiting, 1, -1);
    } else {
      check_written(errno == EINTR);
    }
  }
}

/// Where a path leads.
struct Destination {
  fs::path path;  ///< After all links, apart from a last one in /proc.
  bool is_stream = false;
  std::optional<int> descriptor{};  ///< Of this process, for a path such as /dev/stdout.
};

/// /dev/stdout and /dev/fd/1 both lead to /proc/PID/fd/1. That looks like a link to a file if the shell has redirected
/// the stream, but replacing that file would lose what it holds, and all that the stream gets later.
std::optional<Destination> as_open_descriptor(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(path.parent_path(), error);
  if (!folder.native().starts_with("/proc/") || folder.filename() != "fd") return std::nullopt;
  const std::string name = path.filename();
  int number = -1;
  std::from_chars(name.data(), name.data() + name.size(), number);
  const bool is_own = folder == fs::weakly_canonical("/proc/self/fd", error);
  return Destination{path, true, is_own ? std::optional(number) : std::nullopt};
}

Destination destination_of(const std::string& given) {
  constexpr int most_links = 40;  // As in Linux.
  if (given.empty()) fail("cannot write: the path is empty");
  std::error_code error;
  fs::path path = fs::absolute(given, error);
  for (int links = 0; links <= most_links; ++links) {
    if (const std::optional<Destination> open = as_open_descriptor(path)) return *open;
    const fs::file_status status = fs::symlink_status(path, error);
    if (!fs::is_symlink(status)) return {path, fs::is_other(status)};
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  fail("cannot write: its links form a loop");
}

/// Renaming over a file takes no permission on it, so the system would not refuse.
void check_permission(const Destination& destination) {
  if (destination.descriptor) {
    const int flags = fcntl(*destination.descriptor, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) fail("cannot write: the stream is not open for writing");
    return;
  }
  struct stat status {};
  if (stat(destination.path.c_str(), &status) != 0) {
    check_written(errno == ENOENT);
    return;
  }
  if (S_ISDIR(status.st_mode)) fail("cannot write: the path is a folder");
  if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0) fail("cannot write: the file is read-only");
  check_written(faccessat(AT_FDCWD, destination.path.c_str(), W_OK, AT_EACCESS) == 0);
}

Descriptor open_in_place(const Destination& destination) {
  check_permission(destination);
  if (!destination.descriptor) {
    return Descriptor(open(destination.path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, new_file_mode));
  }
  if (destination.descriptor == STDOUT_FILENO) {
    const WriteSignalsBlocked blocked;
    std::fflush(stdout);  // What was printed earlier comes first.
  }
  // A duplicate shares its position with the stream, so that neither overwrites what the other wrote.
  return Descriptor(fcntl(*destination.descriptor, F_DUPFD_CLOEXEC, 0));
}

/// A file that takes the place of another at `commit`, and vanishes otherwise.
class Replacement {
 public:
  explicit Replacement(const Destination& destination)
      : target_(destination.path), temporary_(temporary_beside(target_)), file_(create(destination, temporary_)) {
    struct stat earlier {};
    if (stat(target_.c_str(), &earlier) == 0) fchmod(file_.number(), earlier.st_mode & ALLPERMS);
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  const Descriptor& file() const { return file_; }

  void commit() {
    check_written(fsync(file_.number()) == 0 && rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
    const int folder = open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
  }

 private:
  static fs::path temporary_beside(const fs::path& target) {
    constexpr size_t longest_stem = 200;  // A name has at most 255 bytes.
    static std::atomic<int> count{0};
    const std::string stem = target.filename().string().substr(0, longest_stem);
    return target.parent_path() / fmt::format("{}.{}-{}.tmp", stem, getpid(), count++);
  }

  static Descriptor create(const Destination& destination, const fs::path& temporary) {
    check_permission(destination);
    return Descriptor(open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, new_file_mode));
  }

  fs::path target_;
  fs::path temporary_;
  Descriptor file_;
};

}  // namespace

Descriptor::Descriptor(int opened) : number_(opened) {
  check_written(opened >= 0);
  if (opened > STDERR_FILENO) return;
  // A standard stream is closed. Under its number, this file would receive all that is printed.
  number_ = fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(opened);
  check_written(number_ >= 0);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

AppendedFile::AppendedFile(const std::string& path)
    : path_(path), descriptor_(in_context(path, [&] { return open_in_place(destination_of(path)); })) {}

void AppendedFile::append(std::string_view bytes) const {
  in_context(path_, [&] { write_all(descriptor_, bytes); });
}

bool is_stream(const std::string& path) {
  return in_context(path, [&] { return destination_of(path).is_stream; });
}

fs::path written_path(const std::string& path) {
  fs::path resolved;
  std::error_code error;
  // Part by part, since `weakly_canonical` stops at a dangling link.
  for (const fs::path& part : fs::absolute(path, error)) {
    if (part.empty()) continue;
    const fs::path target = in_context(path, [&] { return destination_of(resolved / part).path; });
    resolved = fs::weakly_canonical(target, error);
    if (error) resolved = target.lexically_normal();
  }
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

void make_folder(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fs::create_directories(written_path(folder), error);  // A dangling link is in the way.
  if (error) fail("{}: cannot make the folder: {}", folder, error.message());
}

void check_writable(const std::string& path) {
  in_context(path, [&] {
    const Destination destination = destination_of(path);
    std::error_code error;
    if (!destination.is_stream) {
      const Replacement trial(destination);
    } else if (fs::is_fifo(destination.path, error)) {
      check_permission(destination);  // Opening and closing a pipe would end it for its reader.
    } else {
      open_in_place(destination);
    }
  });
}

void write_file(const std::string& path, const std::function<void(const ByteSink&)>& produce) {
  in_context(path, [&] {
    const Destination destination = destination_of(path);
    if (destination.is_stream) {
      const Descriptor stream = open_in_place(destination);
      produce([&](std::string_view bytes) { write_all(stream, bytes); });
      return;
    }
    Replacement replacement(destination);
    produce([&](std::string_view bytes) { write_all(replacement.file(), bytes); });
    replacement.commit();
  });
}

void write_standard_error(std::string_view text) {
  const WriteSignalsBlocked blocked;
  std::fwrite(text.data(), 1, text.size(), stderr);
  std::fflush(stderr);
}

}  // namespace tarn
