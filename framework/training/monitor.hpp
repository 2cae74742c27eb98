#pragma once

#include <tarn/callbacks.hpp>

#include <cmath>

#include "layers/config/names.hpp"

namespace tarn {

/// The best value that one of the logs has had.
class Monitor {
 public:
  Monitor(std::string name, const std::string& mode, double min_delta)
      : name_(std::move(name)), min_delta_(std::abs(min_delta)) {
    const auto holds = [&](const char* word) {
      return fmt::format("_{}_", name_).find(fmt::format("_{}_", word)) != std::string::npos;
    };
    const bool is_score = !name_.ends_with("loss") &&
                          (holds("acc") || holds("accuracy") || holds("auc") || holds("precision") || holds("recall"));
    const int choice = choice_of("mode", mode, {"auto", "min", "max"});
    sign_ = choice == 2 || (choice == 0 && is_score) ? -1 : 1;
    reset();
  }

  void reset() { best = sign_ * INFINITY; }

  /// Says now, and not after an epoch, that there will be nothing to monitor.
  void check(const char* callback, const Training& training) const {
    if (name_.starts_with("val_") && !training.validation)
      fail("{} monitors '{}', but there is no validation data", callback, name_);
  }

  double value(const Logs& logs) const { return logs[name_]; }
  bool beats(double value, double other) const { return sign_ * value < sign_ * other - min_delta_; }

  /// Whether the logs are the best so far.
  bool improves(const Logs& logs) {
    const bool is_better = beats(value(logs), best);
    if (is_better) best = value(logs);
    return is_better;
  }

  double best = 0;

 private:
  std::string name_;
  double min_delta_;
  double sign_ = 1;
};

}  // namespace tarn
