#include "backends/support/parallel.hpp"

#include <tarn/device.hpp>

#include <algorithm>
#include <exception>
#include <mutex>

#include "backends/support/arithmetic.hpp"
#include "backends/support/float_mode.hpp"
#include "backends/support/team.hpp"

namespace tarn {
namespace {

/// Waking a thread costs about as much as touching this many floats.
constexpr int64_t least_part_cost = 2048;
thread_local bool inside_part = false;

}  // namespace

SerialScope::SerialScope() : previous_(inside_part) { inside_part = true; }
SerialScope::~SerialScope() { inside_part = previous_; }

int part_count(int64_t count, int64_t cost) {
  const double worthwhile = static_cast<double>(count) * static_cast<double>(cost) / least_part_cost;
  if (inside_part || worthwhile < 2) return 1;
  return static_cast<int>(std::min({worthwhile, static_cast<double>(count), static_cast<double>(thread_count())}));
}

void parallel_parts(int parts, int64_t count, FunctionRef<Share> work) {
  if (parts == 1) {
    work({0, count, 0});
    return;
  }
  // The error of the first part that fails, whichever fails soonest.
  std::mutex error_mutex;
  std::exception_ptr error;
  int failed_part = parts;
  const uint64_t callers_mode = FloatMode::current();
  const auto run_part = [&](int part) {
    const FloatMode mode(callers_mode);
    const SerialScope serial;
    try {
      work({count * part / parts, count * (part + 1) / parts, part});
    } catch (...) {
      const std::lock_guard lock(error_mutex);
      if (part > failed_part) return;
      failed_part = part;
      error = std::current_exception();
    }
  };
  run_on_team(parts, run_part);
  if (error) std::rethrow_exception(error);
}

}  // namespace tarn
