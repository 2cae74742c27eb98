// OpenMP supplies and places the threads, so OMP_PLACES and its kin apply. They stay inside one parallel region, which
// a thread of tarn's own has opened, so the host program's regions and settings are never touched.

#include "backends/support/team.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "backends/support/fail.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace tarn {
namespace {

using Clock = std::chrono::steady_clock;

/// A waiting thread first spins, for about as long as the serial work between two kernels takes. Then it offers its
/// core to other threads between looks. A helper that has done so for this long goes to sleep.
constexpr int spins_before_yielding = 400;
constexpr std::chrono::microseconds time_before_sleeping{2000};

void pause_core() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Whether `is_ready` came true before `patience` ran out.
template <class Condition>
bool wait_actively(const Condition& is_ready, Clock::duration patience) {
  for (int spin = 0; spin < spins_before_yielding; ++spin) {
    if (is_ready()) return true;
    pause_core();
  }
  for (const Clock::time_point start = Clock::now(); Clock::now() - start < patience;) {
    if (is_ready()) return true;
    std::this_thread::yield();
  }
  return false;
}

/// What a caller and one helper share. It fills two cache lines, which some cores fetch as a pair.
class alignas(128) Mailbox {
 public:
  void offer(const FunctionRef<int>& work) {
    work_ = &work;
    post(offered);
  }

  /// Whether the helper had not started yet, and now never will.
  bool take_back() {
    int expected = offered;
    return state_.compare_exchange_strong(expected, idle);
  }

  bool starts_within(Clock::duration patience) {
    return wait_actively([&] { return state_.load() != offered; }, patience);
  }

  void wait_until_done() {
    wait_actively([&] { return state_.load(std::memory_order_acquire) != running; }, Clock::duration::max());
  }

  void dismiss() { post(dismissed); }

  /// The helper's whole life.
  void serve(int part) {
    while (true) {
      if (!wait_actively([&] { return state_.load(std::memory_order_relaxed) != idle; }, time_before_sleeping)) {
        is_asleep_ = true;
        state_.wait(idle);
        is_asleep_ = false;
      }
      int seen = offered;
      if (state_.compare_exchange_strong(seen, running)) {
        (*work_)(part);
        state_.store(idle, std::memory_order_release);
      } else if (seen == dismissed) {
        return;
      }
    }
  }

 private:
  enum State : int { idle, offered, running, dismissed };

  void post(State state) {
    state_ = state;
    if (is_asleep_) state_.notify_one();
  }

  std::atomic<int> state_ = idle;
  std::atomic<bool> is_asleep_ = false;
  const FunctionRef<int>* work_ = nullptr;
};

/// Mailbox i is for part i. The caller runs part 0, so that one stays empty.
using Mailboxes = std::vector<Mailbox>;

/// The thread that opens the region is its number 0, and stands for the caller: it takes the caller's place and does no
/// work. If OpenMP grants fewer threads, the caller simply takes their parts back.
std::shared_ptr<Mailboxes> start_helpers(int parts) {
  auto mailboxes = std::make_shared<Mailboxes>(parts);
  const auto open_region = [mailboxes, parts] {
#ifdef __SANITIZE_THREAD__
    // ThreadSanitizer cannot see how GCC's OpenMP library starts its threads.
    std::vector<std::jthread> threads;
    for (int part = 1; part < parts; ++part) threads.emplace_back([&, part] { (*mailboxes)[part].serve(part); });
#else
#pragma omp parallel num_threads(parts)
    if (const int part = omp_get_thread_num(); part > 0) (*mailboxes)[part].serve(part);
#endif
  };
  std::thread(open_region).detach();
  return mailboxes;
}

struct Team {
  std::atomic<bool> is_taken = false;
  std::shared_ptr<Mailboxes> mailboxes = std::make_shared<Mailboxes>();

  void grow_to(int parts) {
    if (std::ssize(*mailboxes) >= parts) return;
    std::shared_ptr<Mailboxes> larger = start_helpers(parts);
    for (Mailbox& mailbox : *mailboxes) mailbox.dismiss();
    mailboxes = std::move(larger);
  }
};

/// Never destroyed, since its helpers outlive main.
Team& team() {
  static Team* const instance = [] {
    // A forked child has none of the helpers, nor the caller that may have had the team. The old state is abandoned.
    pthread_atfork(nullptr, nullptr, [] { new (&team()) Team; });
    return new Team;
  }();
  return *instance;
}

thread_local OwnTeam* team_in_scope = nullptr;

}  // namespace

struct OwnTeam::Helpers {
  Team team;
};

void check_thread_count(int threads) {
  constexpr int most = 4096;
  if (threads < 1 || threads > most) fail("the thread count must be from 1 to {}, got {}", most, threads);
}

OwnTeam::OwnTeam(int threads) : threads_(threads), helpers_(std::make_unique<Helpers>()) {
  check_thread_count(threads);
}

OwnTeam::~OwnTeam() {
  for (Mailbox& mailbox : *helpers_->team.mailboxes) mailbox.dismiss();
}

OwnTeam::Scope::Scope(OwnTeam& team, Sharing sharing) : outer_(std::exchange(team_in_scope, &team)) {
  team.sharing_ = sharing;
}
OwnTeam::Scope::~Scope() { team_in_scope = outer_; }

std::optional<int> OwnTeam::size_in_scope() {
  return team_in_scope != nullptr ? std::optional(team_in_scope->threads_) : std::nullopt;
}

void run_on_team(int parts, FunctionRef<int> run_part) {
  // OpenMP may have granted fewer threads than were asked for.
  constexpr std::chrono::milliseconds patience_for_a_helper{200};
  using enum OwnTeam::Sharing;
  OwnTeam* const scoped = team_in_scope;
  const OwnTeam::Sharing sharing = scoped != nullptr ? scoped->sharing_ : whoever_is_ready;
  Team& own = scoped != nullptr ? scoped->helpers_->team : team();
  if (sharing == only_the_caller || own.is_taken.exchange(true, std::memory_order_acquire)) {
    for (int part = 0; part < parts; ++part) run_part(part);
    return;
  }
  const auto release = [](Team* taken) { taken->is_taken.store(false, std::memory_order_release); };
  const std::unique_ptr<Team, decltype(release)> lease(&own, release);
  own.grow_to(parts);
  Mailboxes& mailboxes = *own.mailboxes;
  for (int part = 1; part < parts; ++part) mailboxes[part].offer(run_part);
  run_part(0);
  for (int part = 1; part < parts; ++part) {
    if (scoped != nullptr && scoped->sharing_ == only_the_helpers &&
        !mailboxes[part].starts_within(patience_for_a_helper)) {
      scoped->sharing_ = whoever_is_ready;
    }
    if (mailboxes[part].take_back()) run_part(part);
  }
  for (int part = 1; part < parts; ++part) mailboxes[part].wait_until_done();
}

}  // namespace tarn
