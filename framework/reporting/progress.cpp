#include "framework/reporting/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "backends/support/files/output.hpp"
#include "framework/reporting/text.hpp"

namespace tarn {
namespace {

std::string duration_text(double seconds) {
  if (seconds < 60) return fmt::format("{:.{}f}s", seconds, seconds < 10 ? 1 : 0);
  const auto whole = static_cast<int64_t>(seconds);
  return whole < 3600 ? fmt::format("{}m{:02}s", whole / 60, whole % 60)
                      : fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

int64_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

EpochProgress::EpochProgress(bool is_shown, int64_t epoch, int64_t epochs, int64_t sample_count, int64_t samples_done)
    : is_shown_(is_shown),
      is_live_(is_shown && isatty(STDERR_FILENO) == 1),
      title_(fmt::format("Epoch {}/{}", epoch + 1, epochs)),
      sample_count_(sample_count),
      epochs_after_(epochs - epoch - 1),
      done_before_(samples_done) {}

EpochProgress::~EpochProgress() { clear(); }

void EpochProgress::clear() {
  if (drawn_at_ >= 0) write_standard_error("\r\x1b[K");
  drawn_at_ = -1;
}

void EpochProgress::measure_rate(int64_t samples_done) {
  samples_per_second_ = static_cast<double>(samples_done - done_before_) / std::max(seconds(), 1e-9);
}

void EpochProgress::advance(int64_t samples_done, const std::function<Logs()>& logs) {
  const double now = seconds();
  constexpr double seconds_between_redraws = 0.1;
  if (!is_live_ || (now - drawn_at_ < seconds_between_redraws && samples_done < sample_count_)) return;
  drawn_at_ = now;
  const Logs logs_so_far = logs();  // Waits for the device.
  measure_rate(samples_done);
  const double samples_left =
      (static_cast<double>(epochs_after_) + 1) * static_cast<double>(sample_count_) - static_cast<double>(samples_done);
  const std::string figures =
      fmt::format("{}  {} samples/s  {} left", logs_text(logs_so_far), with_commas(std::llround(samples_per_second_)),
                  duration_text(samples_left / samples_per_second_));
  // A line that wraps could not be redrawn.
  const int64_t width = terminal_width() - 1;
  const int64_t bar_width = std::clamp<int64_t>(width - std::ssize(title_) - std::ssize(figures) - 4, 5, 30);
  const int64_t filled = bar_width * samples_done / sample_count_;
  const std::string line =
      fmt::format("{} [{}{}] {}", title_, std::string(filled, '='), std::string(bar_width - filled, ' '), figures);
  write_standard_error("\r" + line.substr(0, width) + "\x1b[K");
}

void EpochProgress::finish(const Logs& logs) {
  clear();
  if (!is_shown_) return;
  write_standard_error(fmt::format("{}  {}  {} samples/s  {}\n", title_, logs_text(logs),
                                   with_commas(std::llround(samples_per_second_)), duration_text(seconds())));
}

}  // namespace tarn
