#include "backends/support/fork.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <vector>

namespace tarn {
namespace {

struct ForkState {
  std::mutex entrance;  ///< Held for the length of a fork, so that no new barrier rises. It guards `mutexes`.
  std::atomic<int> barriers = 0;
  std::vector<std::mutex*> mutexes;
};

/// Of this thread. Only the outermost one counts in ForkState.
thread_local int barrier_depth = 0;

ForkState& fork_state();

void before_fork() {
  ForkState& state = fork_state();
  state.entrance.lock();
  const int own = barrier_depth > 0 ? 1 : 0;
  for (int count = state.barriers; count > own; count = state.barriers) state.barriers.wait(count);
  // The next parallel region, in either process, starts a new pool.
  omp_pause_resource(omp_pause_soft, omp_get_initial_device());
  for (std::mutex* mutex : state.mutexes) mutex->lock();
}

void after_fork() {
  ForkState& state = fork_state();
  for (std::mutex* mutex : state.mutexes) mutex->unlock();
  state.entrance.unlock();
}

/// Never destroyed, since a program may fork while it exits.
ForkState& fork_state() {
  static ForkState* const state = [] {
    auto* fresh = new ForkState;
    pthread_atfork(before_fork, after_fork, after_fork);
    return fresh;
  }();
  return *state;
}

}  // namespace

ForkBarrier::ForkBarrier() {
  ++barrier_depth;
  if (barrier_depth > 1) return;
  ForkState& state = fork_state();
  const std::lock_guard lock(state.entrance);
  ++state.barriers;
}

ForkBarrier::~ForkBarrier() {
  --barrier_depth;
  if (barrier_depth > 0) return;
  --fork_state().barriers;
  fork_state().barriers.notify_all();
}

void hold_across_fork(std::mutex& mutex) {
  ForkState& state = fork_state();
  const std::lock_guard lock(state.entrance);
  state.mutexes.push_back(&mutex);
}

}  // namespace tarn
