// The threads that help a caller with the parts of a kernel.
#pragma once

#include "backends/support/parallel.hpp"

namespace tarn {

/// Calls run_part(0) to run_part(parts - 1), each once, and returns when all have ended. `run_part` must not throw.
///
/// Each part is offered to one helper, always the same, so that its data stays in that core's cache. The caller takes
/// back any part whose helper has not started it, and all of them if another caller has the team. So nothing ever
/// waits for a thread that the system is not running, which is what makes barriers slow on a shared machine.
void run_on_team(int parts, FunctionRef<int> run_part);

}  // namespace tarn
