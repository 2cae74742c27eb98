#pragma once

#include "backends/cpu/compile/splitting.hpp"
#include "backends/cpu/conv/conv_plan.hpp"

namespace tarn::cpu {

/// A lowered convolution or product, which can apply an expression to its outputs as it finishes them.
class EpilogueHost : public SplittableKernel {
 public:
  virtual void run_with(const Epilogue* epilogue, std::span<const In> inputs, Out output) const = 0;
};

}  // namespace tarn::cpu
