#include "backends/cpu/runtime/parallel.hpp"

#include <omp.h>
#include <tarn/device.hpp>

#include <exception>
#include <thread>

#include "backends/cpu/runtime/allocator.hpp"
#include "backends/support/arithmetic.hpp"
#include "backends/support/float_mode.hpp"

namespace tarn::cpu {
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

void parallel_parts(int parts, int64_t count, Callback<Share> work) {
  if (parts == 1) return work({0, count, 0});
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

void parallel_sum(int64_t count, int64_t cost, float* total, int64_t size, Callback<Share, float*> work) {
  const int parts = part_count(count, cost);
  const int64_t pitch = round_up(size, 16) + 16;  // Whole cache lines, and room for a last vector to be read.
  const Scratch<float> partial((parts - 1) * pitch);
  parallel_parts(parts, count, [&](Share share) {
    float* sums = share.part == 0 ? total : &partial[(share.part - 1) * pitch];
    std::fill_n(sums, size, 0.0F);
    work(share, sums);
  });
  parallel_for(size, parts - 1, [&](Share share) {
    for (int part = 1; part < parts; ++part) {
      const float* sums = &partial[(part - 1) * pitch];
      for (int64_t i = share.begin; i < share.end; ++i) total[i] += sums[i];
    }
  });
}

}  // namespace tarn::cpu
