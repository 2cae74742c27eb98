#pragma once

#include <tarn/training.hpp>

#include <chrono>

namespace tarn {

/// Reports one epoch on standard error: a live bar on a terminal, and in any case a line at the end.
class EpochProgress {
 public:
  /// `epoch` counts from 0. A resumed one starts with some samples done.
  EpochProgress(bool is_shown, int64_t epoch, int64_t epochs, int64_t sample_count, int64_t samples_done);
  EpochProgress(const EpochProgress&) = delete;
  EpochProgress& operator=(const EpochProgress&) = delete;
  /// Clears the bar, so that an error starts on its own line.
  ~EpochProgress();

  /// Calls `logs` only when the bar is redrawn.
  void advance(int64_t samples_done, const std::function<Logs()>& logs);
  /// Sets the rate that `finish` shows. A GPU lags behind `advance`, and must have caught up by now.
  void measure_rate(int64_t samples_done);
  void finish(const Logs& logs);

 private:
  using Clock = std::chrono::steady_clock;
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void clear();

  bool is_shown_;
  bool is_live_;
  std::string title_;
  int64_t sample_count_;
  int64_t epochs_after_;
  int64_t done_before_;
  Clock::time_point start_ = Clock::now();
  double drawn_at_ = -1;
  double samples_per_second_ = 0;
};

}  // namespace tarn
