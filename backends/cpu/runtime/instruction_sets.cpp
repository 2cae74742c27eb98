// Highway's headers need two functions of its library to choose a kernel. They are defined here, and the build renames
// them, so that tarn links without that library and leaves a program's own use of Highway alone.

#include "backends/cpu/runtime/instruction_sets.hpp"

#include <hwy/targets.h>

namespace hwy {

int64_t SupportedTargets() {
  int64_t targets = HWY_STATIC_TARGET | HWY_EMU128 | HWY_SCALAR;
#if HWY_ARCH_X86
  // These also ask whether the system saves the registers.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("aes") || !__builtin_cpu_supports("pclmul"))
    return targets;
  targets |= HWY_SSE4;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return targets;
  targets |= HWY_AVX2;
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
    targets |= HWY_AVX3;
#endif
  return targets;
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

}  // namespace hwy

namespace tarn::cpu {

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
  for (int64_t rest = hwy::SupportedTargets() & HWY_TARGETS; rest != 0; rest &= rest - 1) {
    const int64_t target = rest & -rest;
    sets.push_back({target, hwy::TargetName(target), target != HWY_SCALAR && target != HWY_EMU128});
  }
  return sets;
}

void use_instruction_set(const InstructionSet& chosen) { hwy::GetChosenTarget().Update(chosen.target); }

}  // namespace tarn::cpu
