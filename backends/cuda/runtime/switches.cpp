#include "backends/cuda/runtime/switches.hpp"

#include <algorithm>
#include <cstdlib>

#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

/// The place of a variable's value among the choices, of which the first is the default.
size_t choice_of(const char* variable, const std::vector<std::string>& choices) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return 0;
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) fail("{} is '{}'; expected one of {}", variable, value, comma_separated(choices));
  return found - choices.begin();
}

}  // namespace

Switches Switches::from_environment() {
  const char* tf32 = std::getenv("TARN_TF32");
  return {
      .starts_with_tf32 = tf32 != nullptr && std::string_view(tf32) == "1",
      .filter_gradient = static_cast<FilterGradient>(choice_of("TARN_CUDA_FILTER_GRADIENT", {"auto", "own", "cudnn"})),
      .has_side_branch = choice_of("TARN_CUDA_BRANCHES", {"2", "1"}) == 0,
      .packs_kernels = choice_of("TARN_CUDA_KERNEL_LAYOUT", {"cudnn", "keras"}) == 0};
}

}  // namespace tarn::cuda
