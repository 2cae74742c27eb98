// TensorBoard's event files: a record for each Event message.

#include <unistd.h>

#include <protozero/pbf_writer.hpp>
#include <tarn/callbacks.hpp>

#include <atomic>
#include <chrono>

#include "backends/support/fail.hpp"
#include "backends/support/files/output.hpp"
#include "framework/reporting/text.hpp"
#include "framework/reporting/tfrecord.hpp"

namespace tarn {
namespace {

enum EventField { wall_time = 1, step = 2, file_version = 3, summary = 5 };
enum ValueField { tag = 1, simple_value = 2 };
constexpr int summary_value = 1;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string new_event_path(const std::string& folder) {
  static std::atomic<int> count{0};
  make_folder(folder);
  return fmt::format("{}/events.out.tfevents.{:.0f}.tarn.{}.{}", folder, seconds_now(), getpid(), count++);
}

class EventFile {
 public:
  EventFile(const std::string& folder, Training& training) : file_(new_event_path(folder)) {
    add(training, [](protozero::pbf_writer& event) { event.add_string(file_version, "brain.Event:2"); });
  }

  void add_scalar(Training& training, const std::string& name, double number) {
    add(training, [&](protozero::pbf_writer& event) {
      event.add_int64(step, training.epoch);
      protozero::pbf_writer values(event, summary);
      protozero::pbf_writer value(values, summary_value);
      value.add_string(tag, name);
      value.add_float(simple_value, static_cast<float>(number));
    });
  }

 private:
  void add(Training& training, const std::function<void(protozero::pbf_writer&)>& fill) {
    if (has_failed_) return;  // TensorBoard reads nothing past half a record.
    std::string message;
    protozero::pbf_writer event(message);
    event.add_double(wall_time, seconds_now());
    fill(event);
    try {
      file_.append(tfrecord(message));
    } catch (const Error& error) {
      has_failed_ = true;
      training.warn(fmt::format("{}; training continues without this log", error.what()));
    }
  }

  AppendedFile file_;
  bool has_failed_ = false;
};

class EventLogger final : public Callback {
 public:
  explicit EventLogger(std::string folder) : folder_(std::move(folder)) {}

  std::string name() const override { return "TensorBoard"; }

  void on_train_begin(Training& training) override {
    if (training.is_chief) training_.emplace(folder_ + "/train", training);
    if (training.is_chief && training.validation) validation_.emplace(folder_ + "/validation", training);
  }

  void on_epoch_end(Training& training, Logs& logs) override {
    if (!training.is_chief) return;
    for (const auto& [name, value] : logs) {
      const bool is_validation = validation_ && name.starts_with("val_");
      EventFile& file = is_validation ? *validation_ : *training_;
      file.add_scalar(training, "epoch_" + (is_validation ? without_validation_prefix(name) : name), value);
    }
    if (!logs.contains("learning_rate")) {
      training_->add_scalar(training, "epoch_learning_rate",
                            training.model.compile_options()->optimizer.learning_rate());
    }
  }

  void on_train_end(Training& /*training*/) override {
    training_.reset();
    validation_.reset();
  }

 private:
  std::string folder_;
  std::optional<EventFile> training_;
  std::optional<EventFile> validation_;
};

}  // namespace

CallbackPtr TensorBoard(const LogOptions& options) { return std::make_shared<EventLogger>(options.log_dir); }

}  // namespace tarn
