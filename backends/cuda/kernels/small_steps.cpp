#include "backends/cuda/kernels/small_steps.hpp"

#include <utility>

namespace tarn::cuda {
namespace {

struct SmallStep {
  SmallKernel kernel = EachItem<SetAll>{{0, Out()}, 0};
  int blocks = 0;
};

struct SmallSteps {
  static constexpr int capacity = (most_argument_bytes - sizeof(int64_t)) / sizeof(SmallStep);
  std::array<SmallStep, capacity> steps;
  int count = 0;

  TARN_DEVICE void operator()(int64_t /*block*/) const {
    for (int number = 0; number < count; ++number) {
      const SmallStep& step = steps[number];
      for (int block = 0; block < step.blocks; ++block) {
        run(step.kernel, block, std::make_index_sequence<std::variant_size_v<SmallKernel>>());
      }
      barrier();
    }
  }

  /// In the place of std::visit, which can throw and so does not compile for a GPU.
  template <size_t... Index>
  TARN_DEVICE static void run(const SmallKernel& kernel, int block, std::index_sequence<Index...> /*all*/) {
    (run_if_present(std::get_if<Index>(&kernel), block), ...);
  }

  template <class Block>
  TARN_DEVICE static void run_if_present(const Block* body, int block) {
    if (body != nullptr) (*body)(block);
  }
};

struct DeferredSteps final : DeferredWork {
  SmallSteps run;

  void launch(Context& context) const override { launch_blocks(context, 1, run); }
};

}  // namespace

void defer(Context& context, int64_t blocks, const SmallKernel& kernel) {
  const Context::Session session(context);
  if (!context.deferred()) context.deferred() = std::make_unique<DeferredSteps>();
  SmallSteps& run = static_cast<DeferredSteps&>(*context.deferred()).run;
  run.steps[run.count++] = {kernel, static_cast<int>(blocks)};
  if (run.count == SmallSteps::capacity || !context.is_recording()) context.launch_deferred();
}

}  // namespace tarn::cuda
