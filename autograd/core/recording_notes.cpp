#include "autograd/core/recording_notes.hpp"

#include <tarn/error.hpp>

#include <utility>

namespace tarn {
namespace {

thread_local RecordingNotes* innermost_notes = nullptr;

}  // namespace

bool Flag::get() const {
  const int64_t value = *cell_;
  if (innermost_notes != nullptr) innermost_notes->settings_.try_emplace(cell_, Dependency{cell_, value, true});
  return value != 0;
}

void Flag::set(bool is_set) {
  if (innermost_notes != nullptr) innermost_notes->settings_.try_emplace(cell_);
  *cell_ = is_set ? 1 : 0;
}

void Revision::depend() const {
  if (innermost_notes != nullptr) innermost_notes->settings_.try_emplace(cell_, Dependency{cell_, *cell_, false});
}

RecordingNotes::RecordingNotes() : outer_(std::exchange(innermost_notes, this)) {}
RecordingNotes::~RecordingNotes() { innermost_notes = outer_; }
RecordingNotes* RecordingNotes::current() { return innermost_notes; }

std::vector<Dependency> RecordingNotes::dependencies() const {
  std::vector<Dependency> found;
  for (const auto& [setting, dependency] : settings_) {
    if (dependency.setting) found.push_back(dependency);
  }
  return found;
}

void refuse_capture(const std::string& reason) {
  if (innermost_notes != nullptr && innermost_notes->refusal.empty()) innermost_notes->refusal = reason;
  throw Error(reason);
}

}  // namespace tarn
