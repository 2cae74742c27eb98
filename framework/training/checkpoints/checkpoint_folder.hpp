#pragma once

#include "backends/support/files/output.hpp"
#include "framework/training/checkpoints/checkpoint.hpp"

namespace tarn {

/// The latest checkpoint of one run, the one before it, and the lock that keeps other runs out.
class CheckpointFolder {
 public:
  static constexpr const char* latest_name = "checkpoint.tarn";
  static constexpr const char* previous_name = "checkpoint.previous.tarn";
  static constexpr const char* lock_name = "checkpoint.lock";

  /// Makes and locks the folder. Fails now if another run uses it, or if it could not be written later.
  CheckpointFolder(const std::string& folder, Training& training);
  CheckpointFolder(const CheckpointFolder&) = delete;
  CheckpointFolder& operator=(const CheckpointFolder&) = delete;
  ~CheckpointFolder();

  const std::string& path() const { return latest_; }
  bool has_latest() const;

  /// From the latest checkpoint, or with a warning from the previous one if the latest is damaged or missing.
  /// False if there is neither.
  bool restore(FitState& state);
  void save(const FitState& state);

 private:
  void lock(const std::string& folder, Training& training);

  std::string latest_;
  std::string previous_;
  std::string lock_path_;
  std::optional<Descriptor> lock_;
  /// Whether each file is whole and of this run. Only such a file is worth keeping to fall back on.
  bool is_latest_good_ = false;
  bool is_previous_good_ = false;
};

}  // namespace tarn
