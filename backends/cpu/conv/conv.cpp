// Convolution outside a captured step, which plans and packs at each call.

#include "backends/cpu/conv/conv_plan.hpp"
#include "backends/cpu/runtime/allocator.hpp"
#include "backends/cpu/runtime/cpu_backend.hpp"

namespace tarn::cpu {
namespace {

/// Where one set of weights and its samples start in each operand.
struct SetOffsets {
  int64_t input;
  int64_t kernel;
  int64_t output;
  int64_t bias;
};

template <class Pass>
void for_each_set(const ConvGeometry& g, const Pass& pass) {
  parallel_for(g.sets, g.batch * g.output_cells() * (g.filters + g.kernel_size() / 8), [&](Share share) {
    for (int64_t set = share.begin; set < share.end; ++set) {
      pass(SetOffsets{set * g.batch * g.input_cells() * g.channels, set * g.kernel_size(),
                      set * g.batch * g.output_cells() * g.filters, set * g.filters});
    }
  });
}

/// `call` holds the kernel as it is.
void pack_and_run(const ConvPlan& plan, ConvCall call) {
  const Scratch<float> packed(plan.packed_size());
  if (plan.packed_size() > 0) {
    plan.pack(call.packed, packed.data());
    call.packed = packed.data();
  }
  plan.run(call);
}

}  // namespace

void CpuBackend::conv(const ConvGeometry& g, bool relu, In x, In kernel, In bias, Out y) {
  if (x.dtype != DType::float32) {
    Backend::conv(g, relu, x, kernel, bias, y);
    return;
  }
  const std::unique_ptr<ConvPlan> plan = plan_conv({g});
  for_each_set(g, [&](const SetOffsets& at) {
    pack_and_run(*plan, {g.batch, x.as<float>() + at.input, kernel.as<float>() + at.kernel, y.as<float>() + at.output,
                         bias ? bias.as<float>() + at.bias : nullptr, relu});
  });
}

void CpuBackend::conv_input_gradient(const ConvGeometry& g, In dy, In kernel, Out dx) {
  if (dy.dtype != DType::float32) {
    Backend::conv_input_gradient(g, dy, kernel, dx);
    return;
  }
  const std::unique_ptr<ConvPlan> plan = plan_input_gradient({g});
  for_each_set(g, [&](const SetOffsets& at) {
    pack_and_run(*plan,
                 {g.batch, dy.as<float>() + at.output, kernel.as<float>() + at.kernel, dx.as<float>() + at.input});
  });
}

void CpuBackend::conv_filter_gradient(const ConvGeometry& g, In x, In dy, Out dkernel) {
  if (x.dtype != DType::float32) {
    Backend::conv_filter_gradient(g, x, dy, dkernel);
    return;
  }
  const std::unique_ptr<FilterPlan> plan = plan_filter_gradient(g);
  for_each_set(g, [&](const SetOffsets& at) {
    float* gradient = dkernel.as<float>() + at.kernel;
    const Scratch<float> sums(plan->sums_are_final() ? 0 : plan->sums_size());
    plan->sum({g.batch, x.as<float>() + at.input, dy.as<float>() + at.output,
               plan->sums_are_final() ? gradient : sums.data()});
    if (!plan->sums_are_final()) plan->finish(sums.data(), gradient);
  });
}

}  // namespace tarn::cpu
