#include <algorithm>
#include <filesystem>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/reporting/text.hpp"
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
    const bool improves = monitor_.improves(training, logs);
    if (improves && options_.restore_best_weights) best_weights_ = training.model.get_weights();
    if (improves && (!options_.baseline || monitor_.beats(*monitor_.best(), *options_.baseline))) waited_ = 0;
    if (!improves && waited_ >= options_.patience && training.epoch > 0) training.stop = true;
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
  int64_t waited_ = 0;
  Tensors best_weights_;
};

/// The model's optimizer; an error if its rate is a schedule.
const Optimizer& adjustable_optimizer(const char* callback, const Training& training) {
  const Optimizer& optimizer = training.model.compile_options()->optimizer;
  if (optimizer.config()["config"]["learning_rate"].is_object())
    fail("{} sets the learning rate, but the optimizer's is a schedule; give it a number", callback);
  return optimizer;
}

class PlateauReducer final : public Callback {
 public:
  explicit PlateauReducer(const ReduceLROnPlateauOptions& options)
      : options_(options), monitor_("ReduceLROnPlateau", options.monitor, options.mode, options.min_delta) {
    if (!(options.factor > 0 && options.factor < 1))
      fail("ReduceLROnPlateau: factor must be between 0 and 1, got {}", options.factor);
  }

  std::string name() const override { return "ReduceLROnPlateau"; }

  void on_train_begin(Training& training) override {
    monitor_.begin(training);
    adjustable_optimizer("ReduceLROnPlateau", training);
    monitor_.reset();
    waited_ = cooling_ = 0;
  }

  void on_epoch_end(Training& training, Logs& logs) override {
    const Optimizer& optimizer = adjustable_optimizer("ReduceLROnPlateau", training);
    const double rate = logs.entry("learning_rate") = optimizer.learning_rate();
    if (cooling_ > 0) {
      --cooling_;
      waited_ = 0;
    }
    if (monitor_.improves(training, logs)) {
      waited_ = 0;
    } else if (cooling_ == 0 && ++waited_ >= options_.patience && rate > static_cast<float>(options_.min_lr)) {
      optimizer.set_learning_rate(std::max(rate * options_.factor, options_.min_lr));
      cooling_ = options_.cooldown;
      waited_ = 0;
    }
  }

  CallbackState state() const override {
    Config values = monitor_.state();
    values.set("waited", waited_);
    values.set("cooling", cooling_);
    return {values};
  }
  void restore(const CallbackState& state) override {
    monitor_.restore(state.values);
    waited_ = state.values["waited"].as_integer();
    cooling_ = state.values["cooling"].as_integer();
  }

 private:
  ReduceLROnPlateauOptions options_;
  Monitor monitor_;
  int64_t waited_ = 0;
  int64_t cooling_ = 0;
};

class Scheduler final : public Callback {
 public:
  explicit Scheduler(std::function<double(int64_t, double)> schedule) : schedule_(std::move(schedule)) {
    if (!schedule_) fail("LearningRateScheduler: the schedule is empty");
  }

  std::string name() const override { return "LearningRateScheduler"; }

  void on_epoch_begin(Training& training) override {
    const Optimizer& optimizer = adjustable_optimizer("LearningRateScheduler", training);
    optimizer.set_learning_rate(schedule_(training.epoch, optimizer.learning_rate()));
  }
  void on_epoch_end(Training& training, Logs& logs) override {
    logs.entry("learning_rate") = training.model.compile_options()->optimizer.learning_rate();
  }

 private:
  std::function<double(int64_t, double)> schedule_;
};

/// A file is written whole each epoch, so that neither a crash nor a resumed checkpoint can leave a row twice, and so
/// that it catches up after a failure. A stream gets the header and then the rows of this run's epochs.
class Logger final : public Callback {
 public:
  explicit Logger(CSVLoggerOptions options) : options_(std::move(options)) {}

  std::string name() const override { return "CSVLogger"; }

  void on_train_begin(Training& training) override {
    if (!training.is_chief) return;
    text_.clear();
    stream_.reset();
    has_streamed_header_ = false;
    is_stream_ = is_stream(options_.filename);
    if (is_stream_) {
      stream_.emplace(options_.filename);
      return;
    }
    check_writable(options_.filename);
    if (options_.append && std::filesystem::is_regular_file(options_.filename))
      text_ = at_place(options_.filename, [&] { return read_start(options_.filename, INT64_MAX); });
  }

  void on_epoch_end(Training& training, Logs& logs) override {
    if (!training.is_chief) return;
    std::string header = "epoch";
    std::string row = std::to_string(training.epoch);
    for (const auto& [name, value] : std::map<std::string, double>(logs.begin(), logs.end())) {
      header += options_.separator + csv_cell(name, options_.separator);
      row += fmt::format("{}{}", options_.separator, value);
    }
    text_ += (text_.empty() ? header + "\n" : "") + row + "\n";
    try {
      if (!is_stream_) {
        write_file(options_.filename, [&](const ByteSink& write) { write(text_); });
      } else if (stream_) {
        stream_->append((has_streamed_header_ ? "" : header + "\n") + row + "\n");
        has_streamed_header_ = true;
      }
    } catch (const Error& error) {
      stream_.reset();  // It may end in half a row.
      training.warn(fmt::format("{}; training continues, and the log may lack epochs", error.what()));
    }
  }

  void on_train_end(Training& /*training*/) override { stream_.reset(); }

  CallbackState state() const override { return {text_}; }
  void restore(const CallbackState& state) override { text_ = state.values.as_string(); }

 private:
  CSVLoggerOptions options_;
  std::string text_;
  bool is_stream_ = false;
  std::optional<AppendedFile> stream_;
  bool has_streamed_header_ = false;
};

}  // namespace

void Training::warn(const std::string& message) {
  if (std::ranges::count(warnings, message) > 0) return;
  warnings.push_back(message);
  std::vector<std::string>& kept = model.impl().state().warnings;
  if (std::ranges::count(kept, message) == 0) kept.push_back(message);
  if (on_warning && is_chief) on_warning(message);
}

CallbackPtr EarlyStopping(const EarlyStoppingOptions& options) { return std::make_shared<EarlyStopper>(options); }
CallbackPtr ReduceLROnPlateau(const ReduceLROnPlateauOptions& options) {
  return std::make_shared<PlateauReducer>(options);
}
CallbackPtr LearningRateScheduler(std::function<double(int64_t, double)> schedule) {
  return std::make_shared<Scheduler>(std::move(schedule));
}
CallbackPtr CSVLogger(const CSVLoggerOptions& options) { return std::make_shared<Logger>(options); }

}  // namespace tarn
