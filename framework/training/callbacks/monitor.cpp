#include "framework/training/callbacks/monitor.hpp"

#include <algorithm>
#include <cmath>

#include "framework/training/log_names.hpp"
#include "layers/config/names.hpp"

namespace tarn {

bool sounds_like_a_score(const std::string& log_name) {
  // Each word stands between underscores, so that a short one such as "_acc_" is not found inside another.
  std::string name = "_" + lowered(log_name) + "_";
  const auto is_separator = [](char letter) { return std::string_view(" -./:@").find(letter) != std::string::npos; };
  std::replace_if(name.begin(), name.end(), is_separator, '_');
  const auto holds_any = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
  };
  // These come first, for names such as "dice_loss" and "brier_score".
  if (holds_any({"loss_", "error", "_err_", "distance", "divergence", "entropy", "perplexity", "brier", "_mse_",
                 "_mae_", "_rmse_", "_fid_"})) {
    return false;
  }
  return holds_any({"accuracy",  "_acc_",    "auc_",        "_auc",        "auroc",      "auprc",       "precision",
                    "recall",    "score",    "_f1",         "f1_",         "_f2_",       "fbeta",       "f_beta",
                    "f_measure", "fmeasure", "iou_",        "dice",        "jaccard",    "_r2",         "r_squared",
                    "_map_",     "_ap_",     "sensitivity", "specificity", "similarity", "correlation", "pearson",
                    "spearman",  "kappa",    "_mcc_",       "psnr",        "ssim",       "bleu",        "rouge",
                    "ndcg",      "_mrr_",    "reward"});
}

Monitor::Monitor(std::string callback, std::string log_name, const std::string& mode, double min_delta)
    : callback_(std::move(callback)), log_name_(std::move(log_name)), min_delta_(std::abs(min_delta)) {
  enum Mode { automatic, min, max };
  const int choice = choice_of("mode", mode, {"auto", "min", "max"});
  is_automatic_ = choice == automatic;
  is_higher_better_ = choice == max;
}

void Monitor::begin(Training& training) {
  if (log_name_.starts_with("val_") && !training.validation) {
    fail("{} monitors '{}', but there is no validation data", callback_, log_name_);
  }
  if (!is_automatic_) return;
  const std::optional<bool> known = is_higher_better(training.model, log_name_);
  is_higher_better_ = known.value_or(sounds_like_a_score(log_name_));
  if (known) return;
  training.warn(
      fmt::format("{} guesses from the name that a {} '{}' is better; settle that with mode, or --monitor-mode",
                  callback_, is_higher_better_ ? "higher" : "lower", log_name_));
}

bool Monitor::beats(double value, double other) const {
  return is_higher_better_ ? value > other + min_delta_ : value < other - min_delta_;
}

bool Monitor::improves(Training& training, const Logs& logs) {
  const double value = logs[log_name_];
  if (!std::isfinite(value)) {
    training.warn(fmt::format("'{}' is NaN or infinite, and such an epoch never counts as the best", log_name_));
    return false;
  }
  if (best_ && !beats(value, *best_)) return false;
  best_ = value;
  return true;
}

Config Monitor::state() const {
  return Config::object({{"monitor", log_name_}, {"mode", mode_name()}, {"best", best_ ? Config(*best_) : Config()}});
}

void Monitor::restore(const Config& state) {
  // Release 0.1.0 kept only the best value, which is infinite until there is one.
  if (state.contains("monitor") && (state["monitor"] != log_name_ || state["mode"] != mode_name())) {
    fail(
        "the checkpoint belongs to another run: its {} looks for the {} of '{}', where this one looks for the {} of "
        "'{}'",
        callback_, state["mode"].as_string(), state["monitor"].as_string(), mode_name(), log_name_);
  }
  const Config& best = state.is_object() ? state["best"] : state;
  best_.reset();
  if (!best.is_null() && std::isfinite(best.as_number())) best_ = best.as_number();
}

}  // namespace tarn
