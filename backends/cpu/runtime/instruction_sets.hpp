// Which of the kernels' instruction sets runs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tarn::cpu {

struct InstructionSet {
  int64_t target = 0;  ///< Highway's number for it.
  std::string name{};
  bool has_vectors = true;
};

/// Those that were compiled and that this processor has, the best first.
std::vector<InstructionSet> usable_instruction_sets();

/// For tests, while no kernel runs. Plans that were made for another set must not run after it.
void use_instruction_set(const InstructionSet& chosen);

}  // namespace tarn::cpu
