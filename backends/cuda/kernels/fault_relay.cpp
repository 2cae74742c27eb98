#include "backends/cuda/kernels/launch.hpp"
#include "backends/cuda/runtime/faults.hpp"

namespace tarn::cuda {
namespace {

struct PassOnFault {
  Fault* from;
  Fault* to;

  TARN_HOST_DEVICE void operator()(int64_t /*item*/) const {
    if (from->kind == Fault::none) return;
    *to = *from;
    from->kind = Fault::none;
  }
};

}  // namespace

void pass_on_fault(Context& context, Fault* from, Fault* to) { launch(context, 1, PassOnFault{from, to}); }

}  // namespace tarn::cuda
