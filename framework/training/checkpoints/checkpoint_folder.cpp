#include "framework/training/checkpoints/checkpoint_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/training/finite_weights.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

bool is_present(const std::string& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool is_file_at(const Descriptor& file, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.number(), &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

/// A process that was killed while saving leaves its temporary files.
void remove_temporary_checkpoints(const std::string& folder) {
  const std::string stem = std::string(CheckpointFolder::latest_name) + ".";
  for (const fs::path& entry : sorted_entries(folder)) {
    std::error_code ignored;
    if (entry.filename().string().starts_with(stem) && entry.extension() == ".tmp") fs::remove(entry, ignored);
  }
}

std::string read_whole_checkpoint(const std::string& path) {
  return in_context(path, [&] {
    std::string bytes = read_start(path, INT64_MAX);
    check_state_is_whole(bytes);
    return bytes;
  });
}

/// Gives a file's bytes a second name, by copying them where the file system has no hard links.
void link_or_copy(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::create_hard_link(from, to, error);
  if (error) fs::copy_file(from, to, error);
  if (error) fail("{}: cannot write: {}", to.string(), error.message());
}

}  // namespace

CheckpointFolder::CheckpointFolder(const std::string& folder, Training& training)
    : latest_(folder + "/" + latest_name),
      previous_(folder + "/" + previous_name),
      lock_path_(folder + "/" + lock_name) {
  make_folder(folder);
  lock(folder, training);
  remove_temporary_checkpoints(folder);
  check_writable(latest_);
  check_writable(previous_);
}

/// The system releases the lock when its process dies, so the file that a killed run leaves keeps nobody out.
void CheckpointFolder::lock(const std::string& folder, Training& training) {
  // A run that ends removes the file, perhaps between this one's `open` and `flock`.
  while (!lock_ || !is_file_at(*lock_, lock_path_)) {
    in_context(lock_path_, [&] { lock_.emplace(open(lock_path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)); });
    if (flock(lock_->number(), LOCK_EX | LOCK_NB) == 0) continue;
    const int cause = errno;
    if (cause == EWOULDBLOCK) {
      fail("{}: another run is using this checkpoint folder; let it end, or choose another folder", folder);
    }
    training.warn(fmt::format("{}: cannot lock the folder ({}), so make sure that no other run uses it", folder,
                              std::generic_category().message(cause)));
    return;
  }
}

CheckpointFolder::~CheckpointFolder() { unlink(lock_path_.c_str()); }

bool CheckpointFolder::has_latest() const { return is_present(latest_); }

bool CheckpointFolder::restore(FitState& state) {
  if (!has_latest() && !is_present(previous_)) return false;
  std::string bytes;
  std::string damage;
  try {
    bytes = read_whole_checkpoint(latest_);
    is_latest_good_ = true;
  } catch (const Error& error) {
    if (!is_present(previous_)) throw;
    damage = error.what();
    bytes = in_context(damage + "; and", [&] { return read_whole_checkpoint(previous_); });
    is_previous_good_ = true;
  }
  const double wanted_rate = state.first_rate;
  in_context(is_latest_good_ ? latest_ : previous_, [&] { restore_state(state, bytes); });
  if (!is_latest_good_) state.training.warn(fmt::format("{}; resuming from {}", damage, previous_));

  // The rate that callbacks have reached holds, unless this run was started with a new one.
  const Optimizer& optimizer = state.training.model.compile_options()->optimizer;
  if (wanted_rate != state.first_rate && wanted_rate != constant_rate(optimizer)) {
    state.first_rate = wanted_rate;
    optimizer.set_learning_rate(wanted_rate);
  }
  return true;
}

void CheckpointFolder::save(const FitState& state) {
  check_finite_before_saving(state.training.model, latest_);
  const std::string bytes = state_bytes(state);
  const auto write_latest = [&] { write_file(latest_, [&](const ByteSink& write) { write(bytes); }); };
  std::error_code error;
  if (!is_latest_good_ || !fs::is_regular_file(latest_, error)) {
    if (!is_previous_good_) fs::remove(written_path(previous_), error);  // It is from a run that was given up.
    write_latest();
    is_latest_good_ = true;
    return;
  }
  // The latest is held under a third name while it is replaced. Wherever a crash falls, both files are then whole.
  const fs::path previous = written_path(previous_);
  const fs::path held = previous.parent_path() / fmt::format("{}.held.tmp", latest_name);
  fs::remove(held, error);
  try {
    link_or_copy(written_path(latest_), held);
    write_latest();
  } catch (const Error&) {
    fs::remove(held, error);
    throw;
  }
  fs::rename(held, previous, error);
  if (error) fail("{}: cannot write: {}", previous_, error.message());
  is_previous_good_ = true;
}

}  // namespace tarn
