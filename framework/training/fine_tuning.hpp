// `FitOptions::freeze_epochs`.
#pragma once

#include <tarn/callbacks.hpp>

namespace tarn {

/// While it lives, all of a model's layers train, batch normalization keeps its statistics, and the compiled optimizer
/// has a tenth of its rate. The first epochs train a second model, of only the head's layers, on the features that the
/// rest gives. So no flag changes from one stage to the next, and one checkpoint serves both. It is a callback so that
/// checkpoints keep that model's optimizer.
class FineTuning final : public Callback {
 public:
  explicit FineTuning(const Model& model);
  FineTuning(const FineTuning&) = delete;
  FineTuning& operator=(const FineTuning&) = delete;
  ~FineTuning() override;

  /// One epoch of the head. The logs include the validation's.
  Logs train_head(const Training& training, const FitOptions& options);

  std::string name() const override { return "FineTuning"; }
  CallbackState state() const override;
  void restore(const CallbackState& state) override;

 private:
  Variables optimizer_variables() const;
  void fix_statistics(bool are_fixed) const;
  Dataset features_of(const Dataset& data, bool is_training, int64_t batch_size) const;

  Model model_;
  Layer first_of_head_;
  Model head_;
  Optimizer whole_optimizer_;
  double whole_rate_ = 0;
  std::optional<Dataset> features_;
  std::optional<Dataset> validation_features_;
};

}  // namespace tarn
