// What a recording must know besides its ops: the settings that the step's C++ code read, and whether that code did
// something that a replay could not repeat.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace tarn {

/// One setting, and the value that a recording saw.
struct Dependency {
  std::shared_ptr<const std::atomic<int64_t>> setting;
  int64_t value = 0;
  bool may_return = false;  ///< Whether the setting can have that value again once it has changed.

  bool holds() const { return *setting == value; }
};

/// A switch such as `trainable`. A recording that has read it serves only while it is as it was then.
class Flag {
 public:
  explicit Flag(bool is_set) : cell_(std::make_shared<std::atomic<int64_t>>(is_set ? 1 : 0)) {}

  bool get() const;
  void set(bool is_set);

 private:
  std::shared_ptr<std::atomic<int64_t>> cell_;
};

/// Counts the changes to something, such as a layer's type. A change ends every recording that depends on it.
class Revision {
 public:
  void depend() const;
  void advance() { ++*cell_; }

 private:
  std::shared_ptr<std::atomic<int64_t>> cell_ = std::make_shared<std::atomic<int64_t>>(0);
};

/// While it lives, it takes the notes of this thread's recording.
class RecordingNotes {
 public:
  RecordingNotes();
  RecordingNotes(const RecordingNotes&) = delete;
  RecordingNotes& operator=(const RecordingNotes&) = delete;
  ~RecordingNotes();

  /// Null if the thread is not recording.
  static RecordingNotes* current();

  std::vector<Dependency> dependencies() const;

  /// Why the step cannot be recorded. It is noted as well as thrown, since code in between may catch the error.
  std::string refusal;
  int64_t seeds_drawn = 0;
  bool has_made_variable = false;

 private:
  friend class Flag;
  friend class Revision;

  /// Only the first use of a setting counts. If that was a write, the entry has no setting: the step chose the value.
  std::unordered_map<std::shared_ptr<const std::atomic<int64_t>>, Dependency> settings_;
  RecordingNotes* outer_;
};

/// Fails with `reason`, and tells the thread's recording, if there is one, that its step must run op by op.
[[noreturn]] void refuse_capture(const std::string& reason);

}  // namespace tarn
