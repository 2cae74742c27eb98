#include "backends/support/parallel.hpp"

#include <omp.h>
#include <tarn/device.hpp>

#include <algorithm>
#include <exception>
#include <thread>

#include "backends/support/arithmetic.hpp"
#include "backends/support/float_mode.hpp"

namespace tarn {
namespace {

/// Waking a thread costs about as much as touching this many floats.
constexpr double least_part_cost = 16384;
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
  std::vector<std::exception_ptr> errors(parts);
  const uint64_t callers_mode = FloatMode::current();
  const auto run_part = [&](int part) {
    const FloatMode mode(callers_mode);
    const SerialScope serial;
    try {
      work({count * part / parts, count * (part + 1) / parts, part});
    } catch (...) {
      errors[part] = std::current_exception();
    }
  };
#ifdef __SANITIZE_THREAD__
  // ThreadSanitizer cannot see how GCC's OpenMP library synchronises, and would report every region.
  std::vector<std::jthread> threads;
  for (int part = 0; part < parts; ++part) threads.emplace_back(run_part, part);
  threads.clear();
#else
#pragma omp parallel for num_threads(parts) schedule(static, 1)
  for (int part = 0; part < parts; ++part) run_part(part);
#endif
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace tarn
