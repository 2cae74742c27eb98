#include "backends/cpu/kernels/integers.hpp"

#include "backends/core/layouts.hpp"
#include "backends/core/scalar_math.hpp"
#include "backends/core/strided_loop.hpp"
#include "backends/cpu/runtime/allocator.hpp"

namespace tarn::cpu {
namespace {

/// Choosing the type and the function anew for each element costs about as much as touching this many floats.
constexpr int64_t integer_cost = 8;

int64_t integer_at(In view, int64_t index) {
  int64_t value = 0;
  with_element_type(view.dtype, [&]<class T>(T) { value = convert_element<int64_t>(view.as<T>()[index]); });
  return value;
}

void store_integer(Out view, int64_t index, int64_t value) {
  with_element_type(view.dtype, [&]<class T>(T) { view.as<T>()[index] = convert_element<T>(value); });
}

/// y = function(operands...), with the operands broadcast.
template <class Function, class... Views>
void map_integers(const Function& function, Out y, Views... operands) {
  constexpr size_t count = sizeof...(Views);
  if (y.size() == 0) return;
  const StridedLoop<count + 1, ScratchAllocator> loop(y.shape(), *Broadcasting(operands.shape(), y.shape())...,
                                                      *RowMajor(y.shape()));
  const std::array<In, count> views{operands...};
  const auto& steps = loop.inner_strides();
  loop.for_each_run(integer_cost, [&](const auto& at, int64_t length) {
    for (int64_t i = 0; i < length; ++i) {
      std::array<int64_t, count> values{};
      for (size_t n = 0; n < count; ++n) values[n] = integer_at(views[n], at[n] + i * steps[n]);
      store_integer(y, at[count] + i, std::apply(function, values));
    }
  });
}

}  // namespace

void integer_unary(Unary code, In x, Out y) {
  map_integers([code](int64_t value) { return evaluate(code, value); }, y, x);
}

void integer_binary(Binary code, In a, In b, Out y) {
  const auto combine = [code](int64_t left, int64_t right) {
    if (divides_by_zero(code, right)) fail("integer division of {} by zero", left);
    return evaluate(code, left, right);
  };
  map_integers(combine, y, a, b);
}

void integer_select(In condition, In a, In b, Out y) {
  map_integers([](int64_t holds, int64_t left, int64_t right) { return holds != 0 ? left : right; }, y, condition, a,
               b);
}

void integer_reduce(Reduction code, AxisSplit split, In x, Out y) {
  parallel_for(split.outer * split.inner, integer_cost * split.size, [&](Share share) {
    for (int64_t result = share.begin; result < share.end; ++result) {
      const int64_t first = result / split.inner * split.size * split.inner + result % split.inner;
      int64_t total = integer_at(x, first);
      for (int64_t j = 1; j < split.size; ++j)
        total = evaluate(step_of(code), total, integer_at(x, first + j * split.inner));
      store_integer(y, result, total);
    }
  });
}

}  // namespace tarn::cpu
