// TensorBoard's event files: records of a length, an Event message, and a checksum of each.

#include <unistd.h>

#include <protozero/pbf_writer.hpp>
#include <tarn/callbacks.hpp>

#include <atomic>
#include <chrono>
#include <fstream>

#include "backends/fail.hpp"
#include "framework/data/files.hpp"

namespace tarn {
namespace {

enum EventField { wall_time = 1, step = 2, file_version = 3, summary = 5 };
enum ValueField { tag = 1, simple_value = 2 };
constexpr int summary_value = 1;

/// CRC-32C, rotated and offset as the format asks.
uint32_t masked_checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0x82F63B78U : 0);
  }
  return (~crc >> 15 | ~crc << 17) + 0xA282EAD8U;
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

class EventFile {
 public:
  explicit EventFile(const std::string& folder) {
    static std::atomic<int> count{0};
    make_folder(folder);
    path_ = fmt::format("{}/events.out.tfevents.{:.0f}.tarn.{}.{}", folder, seconds_now(), getpid(), count++);
    file_.open(path_, std::ios::binary);
    add([](protozero::pbf_writer& event) { event.add_string(file_version, "brain.Event:2"); });
  }

  void add_scalar(const std::string& name, int64_t epoch, double number) {
    add([&](protozero::pbf_writer& event) {
      event.add_int64(step, epoch);
      protozero::pbf_writer values(event, summary);
      protozero::pbf_writer value(values, summary_value);
      value.add_string(tag, name);
      value.add_float(simple_value, static_cast<float>(number));
    });
  }

 private:
  void add(const std::function<void(protozero::pbf_writer&)>& fill) {
    std::string message;
    protozero::pbf_writer event(message);
    event.add_double(wall_time, seconds_now());
    fill(event);
    for (const std::string& part : {little_endian(message.size(), 8), message})
      file_ << part << little_endian(masked_checksum(part), 4);
    if (!file_.flush()) fail("{}: cannot write: {}", path_, std::generic_category().message(errno));
  }

  std::string path_;
  std::ofstream file_;
};

class EventLogger final : public Callback {
 public:
  explicit EventLogger(std::string folder) : folder_(std::move(folder)) {}

  std::string name() const override { return "TensorBoard"; }

  void on_train_begin(Training& training) override {
    if (training.is_chief) training_.emplace(folder_ + "/train");
    if (training.is_chief && training.validation) validation_.emplace(folder_ + "/validation");
  }

  void on_epoch_end(Training& training, Logs& logs) override {
    if (!training.is_chief) return;
    for (const auto& [name, value] : logs) {
      const bool is_validation = validation_ && name.starts_with("val_");
      (is_validation ? validation_ : training_)
          ->add_scalar("epoch_" + name.substr(is_validation ? 4 : 0), training.epoch, value);
    }
    if (!logs.contains("learning_rate"))
      training_->add_scalar("epoch_learning_rate", training.epoch,
                            training.model.compile_options()->optimizer.learning_rate());
  }

  void on_train_end(Training& /*training*/) override { training_.reset(), validation_.reset(); }

 private:
  std::string folder_;
  std::optional<EventFile> training_;
  std::optional<EventFile> validation_;
};

}  // namespace

CallbackPtr TensorBoard(const LogOptions& options) { return std::make_shared<EventLogger>(options.log_dir); }

}  // namespace tarn
