// A user's layer may read members that tarn cannot watch. So it is traced again, and if it gives the same ops as
// before, the plan that was compiled from those still serves.
#pragma once

#include "autograd/capture/recording.hpp"

namespace tarn::capture {

/// The attributes of a user's own op cannot be compared, so the plan runs the newer op in the place of the older.
struct Replacement {
  const ir::Kernel* older;
  ir::KernelPtr newer;
};
using Replacements = std::vector<Replacement>;

/// Nothing if the two steps differ. Neither may have been through a pass.
std::optional<Replacements> compare_recordings(const Recording& older, const Recording& newer);

/// The same, by tracing only the calls of users' layers again, which costs far less than the whole step. Nothing if
/// one differs, or if they cannot be repeated alone.
std::optional<Replacements> compare_user_calls(const Recording& recording);

/// Whether two tensors have the same type and bytes.
bool have_same_bytes(const Tensor& a, const Tensor& b);

}  // namespace tarn::capture
