#include "backends/core/settings.hpp"

#include <omp.h>

#include <tarn/backend.hpp>
#include <tarn/device.hpp>

#include <atomic>
#include <cstdlib>

#include "backends/support/cpu_quota.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/team.hpp"

namespace tarn {
namespace {

std::atomic<int64_t> settings_version{0};
std::atomic<int> chosen_threads{0};
std::atomic<bool> uses_winograd{true};

}  // namespace

int64_t backend_settings_version() { return settings_version; }

void set_thread_count(int count) {
  check_thread_count(count);
  if (chosen_threads.exchange(count) != count) ++settings_version;
}

bool is_thread_count_chosen() { return chosen_threads > 0; }

int thread_count() {
  if (const std::optional<int> own = OwnTeam::size_in_scope()) return *own;
  const int chosen = chosen_threads;
  if (chosen > 0) return chosen;
  // OpenMP counts the cores that the process may run on, and not how much of their time it may have.
  static const std::optional<int> quota = std::getenv("OMP_NUM_THREADS") == nullptr ? cpu_quota() : std::nullopt;
  return std::min(omp_get_max_threads(), quota.value_or(omp_get_max_threads()));
}

void set_winograd_enabled(bool enabled) {
  if (uses_winograd.exchange(enabled) != enabled) ++settings_version;
}

MatmulPrecision Device::precision() const { return backend_->precision(); }

void Device::set_precision(MatmulPrecision precision) const {
  if (precision == backend_->precision()) return;
  backend_->set_precision(precision);
  ++settings_version;
}

bool is_winograd_enabled() { return uses_winograd; }

}  // namespace tarn
