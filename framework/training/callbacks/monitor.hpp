#pragma once

#include <tarn/callbacks.hpp>

namespace tarn {

/// The direction that a name such as "val_f1" or "dice_loss" suggests. Lower is better unless it names a known score.
bool sounds_like_a_score(const std::string& log_name);

/// The best value that one of the logs has had.
class Monitor {
 public:
  /// `callback` is the owner's name, for messages. `mode` is "min", "max" or "auto".
  Monitor(std::string callback, std::string log_name, const std::string& mode, double min_delta);

  /// Settles the direction, with a warning if that takes a guess. Fails now, and not after an epoch, if there will be
  /// nothing to monitor.
  void begin(Training& training);
  void reset() { best_.reset(); }

  bool beats(double value, double other) const;
  /// Whether the logs are the best so far. A value that is not finite never is, and gets a warning.
  bool improves(Training& training, const Logs& logs);
  const std::optional<double>& best() const { return best_; }

  /// An object, to which the owner may add its own state.
  Config state() const;
  /// Fails if the state is that of another log or direction, whose best value would mean nothing here.
  void restore(const Config& state);

 private:
  std::string mode_name() const { return is_higher_better_ ? "max" : "min"; }

  std::string callback_;
  std::string log_name_;
  double min_delta_;
  bool is_automatic_;
  bool is_higher_better_;
  std::optional<double> best_;
};

}  // namespace tarn
