#include "autograd/core/op_kernel.hpp"

#include "autograd/ops/builtin_op.hpp"

namespace tarn {

double OpKernel::flops(std::span<const In> inputs, std::span<const Out> outputs) const {
  const auto* builtin = dynamic_cast<const BuiltinOp*>(op_.get());
  const std::optional<double> own = builtin != nullptr ? builtin->flops(inputs, outputs) : std::nullopt;
  return own ? *own : Kernel::flops(inputs, outputs);
}

}  // namespace tarn
