#include <tarn/callbacks.hpp>

#include <filesystem>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/reporting/text.hpp"

namespace tarn {
namespace {

/// A file is written whole each epoch, so that neither a crash nor a resumed checkpoint can leave a row twice, and so
/// that it catches up after a failure. A stream gets the header and then the rows of this run's epochs.
class CSVWriter final : public Callback {
 public:
  explicit CSVWriter(CSVLoggerOptions options) : options_(std::move(options)) {}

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
    if (options_.append && std::filesystem::is_regular_file(options_.filename)) {
      text_ = in_context(options_.filename, [&] { return read_start(options_.filename, INT64_MAX); });
    }
  }

  void on_epoch_end(Training& training, Logs& logs) override {
    if (!training.is_chief) return;
    std::string header = "epoch";
    std::string row = std::to_string(training.epoch);
    for (const auto& [name, value] : std::map<std::string, double>(logs.begin(), logs.end())) {
      header += options_.separator + csv_cell(name, options_.separator);
      row += fmt::format("{}{}", options_.separator, value);
    }
    header += "\n";
    row += "\n";
    if (text_.empty()) text_ = header;
    text_ += row;
    try {
      if (!is_stream_) {
        write_file(options_.filename, [&](const ByteSink& write) { write(text_); });
      } else if (stream_) {
        stream_->append(has_streamed_header_ ? row : header + row);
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
  std::string text_;  ///< The whole file.
  bool is_stream_ = false;
  std::optional<AppendedFile> stream_;
  bool has_streamed_header_ = false;
};

}  // namespace

CallbackPtr CSVLogger(const CSVLoggerOptions& options) { return std::make_shared<CSVWriter>(options); }

}  // namespace tarn
