#include "framework/training/callbacks/monitor.hpp"

namespace tarn {
namespace {

class EarlyStopper final : public Callback {
 public:
  explicit EarlyStopper(const EarlyStoppingOptions& options)
      : options_(options), monitor_("EarlyStopping", options.monitor, options.mode, options.min_delta) {}

  std::string name() const override { return "EarlyStopping"; }

  void on_train_begin(Training& training) override {
    monitor_.begin(training);
    monitor_.reset();
    waited_ = 0;
    best_weights_.clear();
  }

  void on_epoch_end(Training& training, Logs& logs) override {
    if (training.epoch < options_.start_from_epoch) return;
    ++waited_;
    if (!monitor_.improves(training, logs)) {
      if (waited_ >= options_.patience && training.epoch > 0) training.stop = true;
      return;
    }
    if (options_.restore_best_weights) best_weights_ = training.model.get_weights();
    // As in Keras, a gain that does not reach the baseline leaves the patience running.
    if (!options_.baseline || monitor_.beats(*monitor_.best(), *options_.baseline)) waited_ = 0;
  }

  void on_train_end(Training& training) override {
    if (!best_weights_.empty()) training.model.set_weights(best_weights_);
  }

  CallbackState state() const override {
    Config values = monitor_.state();
    values.set("waited", waited_);
    return {values, best_weights_};
  }

  void restore(const CallbackState& state) override {
    monitor_.restore(state.values);
    waited_ = state.values["waited"].as_integer();
    best_weights_ = monitor_.best() ? state.tensors : Tensors();
  }

 private:
  EarlyStoppingOptions options_;
  Monitor monitor_;
  int64_t waited_ = 0;  ///< Epochs since the last gain.
  Tensors best_weights_;
};

}  // namespace

CallbackPtr EarlyStopping(const EarlyStoppingOptions& options) { return std::make_shared<EarlyStopper>(options); }

}  // namespace tarn
