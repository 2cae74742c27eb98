// The threads that help a caller with the parts of a kernel.
#pragma once

#include <memory>
#include <optional>

#include "backends/support/parallel.hpp"

namespace tarn {

/// Calls run_part(0) to run_part(parts - 1), each once, and returns when all have ended. `run_part` must not throw.
///
/// Each part is offered to one helper, always the same, so that its data stays in that core's cache. The caller takes
/// back any part whose helper has not started it, and all of them if another caller has the team. So nothing ever
/// waits for a thread that the system is not running, which is what makes barriers slow on a shared machine.
void run_on_team(int parts, FunctionRef<int> run_part);

void check_thread_count(int threads);

/// Helpers apart from those that the whole process shares. They end with it.
class OwnTeam {
 public:
  /// Who runs the parts. The last two let each thread meet, in a rehearsal, all the work that it may later get.
  enum class Sharing { whoever_is_ready, only_the_caller, only_the_helpers };

  /// While it lives, this thread's kernels use the team, and `thread_count()` gives its size.
  class Scope {
   public:
    explicit Scope(OwnTeam& team, Sharing sharing = Sharing::whoever_is_ready);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    OwnTeam* outer_;
  };

  explicit OwnTeam(int threads);
  OwnTeam(const OwnTeam&) = delete;
  OwnTeam& operator=(const OwnTeam&) = delete;
  ~OwnTeam();

  /// Of the team in this thread's scope, if there is one.
  static std::optional<int> size_in_scope();

 private:
  friend void run_on_team(int parts, FunctionRef<int> run_part);
  struct Helpers;

  int threads_;
  Sharing sharing_ = Sharing::whoever_is_ready;
  std::unique_ptr<Helpers> helpers_;
};

}  // namespace tarn
