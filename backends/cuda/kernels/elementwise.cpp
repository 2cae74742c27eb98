#include "backends/cuda/kernels/small_steps.hpp"

namespace tarn::cuda {
namespace {

template <class... Views>
StridedLoop<sizeof...(Views)> broadcasting(Out y, Views... operands) {
  return {y.shape(), broadcast_layout(operands.shape(), y.shape())...};
}

}  // namespace

void CudaBackend::fill(double value, Out y) { launch_or_defer(context_, y.size(), SetAll{value, y}); }

void CudaBackend::cast(In x, Out y) {
  with_computed_type(x.dtype, [&](auto zero) { launch_or_defer(context_, x.size(), Convert<decltype(zero)>{x, y}); });
}

void CudaBackend::unary(Unary code, In x, Out y) {
  with_computed_type(x.dtype, [&](auto zero) {
    launch_or_defer(context_, x.size(), MapOne<decltype(zero)>{code, x, y});
  });
}

void CudaBackend::binary(Binary code, In a, In b, Out y) {
  const Context::Session session(context_);
  const bool may_fault = !is_floating(a.dtype) && divides_by_zero(code, 0);
  Fault* const fault = may_fault ? context_.fault() : nullptr;
  with_computed_type(a.dtype, [&]<class T>(T) {
    launch_or_defer_strided(context_, y.size(), broadcasting(y, a, b), [&]<int Axes>(const Offsets<2, Axes>& offsets) {
      return MapTwo<T, Axes>{code, offsets, a, b, y, fault};
    });
  });
  if (may_fault) context_.report_faults();
}

void CudaBackend::select(In condition, In a, In b, Out y) {
  const StridedLoop<3> loop = broadcasting(y, condition, a, b);
  with_word(a.dtype, [&]<class Word>(Word) {
    launch_or_defer_strided(context_, y.size(), loop, [&]<int Axes>(const Offsets<3, Axes>& offsets) {
      return Choose<Word, Axes>{offsets, condition.as<uint8_t>(), a.as<Word>(), b.as<Word>(), y.as<Word>()};
    });
  });
}

void CudaBackend::random(Distribution distribution, int64_t sample_size, In key, Out y) {
  if (y.dtype != DType::float32) {
    Backend::random(distribution, sample_size, key, y);
    return;
  }
  launch_or_defer(context_, y.size(), Draw{distribution, sample_size, key.as<int64_t>(), y.as<float>()});
}

}  // namespace tarn::cuda
