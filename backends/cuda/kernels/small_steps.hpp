// Most ops of a training step are tiny: batch normalization's statistics, the loss, the metrics, the rates. Each would
// cost a launch. In a graph, a run of them is instead one kernel of one block, which takes them in order with a barrier
// after each. Outside a graph the same kernel runs each at once, so both give the same bits.
#pragma once

#include <variant>

#include "backends/cuda/kernels/elementwise.hpp"
#include "backends/cuda/kernels/movement.hpp"
#include "backends/cuda/kernels/reduce.hpp"
#include "backends/cuda/kernels/small_limit.hpp"
#include "backends/cuda/kernels/softmax.hpp"

namespace tarn::cuda {

/// Each axis takes room in the kernel's arguments, which is what limits the length of a run.
inline constexpr int most_small_axes = 2;

template <class... Computed>
struct SmallKernelsOf {
  template <class... Words>
  using And = std::variant<EachItem<SetAll>, EachItem<Draw>, EachItem<Scatter>, FoldBlock<SoftmaxRows>,
                           EachItem<Convert<Computed>>..., EachItem<MapOne<Computed>>...,
                           EachItem<MapTwo<Computed, most_small_axes>>..., FoldBlock<ReduceLines<Computed>>...,
                           FoldBlock<FindExtreme<Computed>>..., EachItem<Choose<Words, most_small_axes>>...,
                           EachItem<StridedCopy<Words, most_small_axes>>..., EachItem<Pick<Words>>...>;
};
using SmallKernel = SmallKernelsOf<float, double, int64_t>::And<uint8_t, uint32_t, uint64_t>;

void defer(Context& context, int64_t blocks, const SmallKernel& kernel);

template <class Body>
void launch_or_defer(Context& context, int64_t count, const Body& body) {
  if (count <= most_small_elements) {
    defer(context, pieces(count, block_threads), EachItem<Body>{body, count});
  } else {
    launch(context, count, body);
  }
}

/// make_body(offsets) gives the body.
template <size_t N, class MakeBody>
void launch_or_defer_strided(Context& context, int64_t count, const StridedLoop<N>& loop, const MakeBody& make_body) {
  if (count <= most_small_elements && loop.axes.size() <= most_small_axes) {
    const auto body = make_body(Offsets<N, most_small_axes>(loop));
    defer(context, pieces(count, block_threads), EachItem<std::remove_const_t<decltype(body)>>{body, count});
  } else {
    launch(context, count, make_body(Offsets<N, most_strided_axes>(loop)));
  }
}

template <class Fold>
void launch_or_defer_fold(Context& context, FoldShape shape, const Fold& fold) {
  if (shape.results * shape.terms <= most_small_elements) {
    const FoldBlock<Fold> block = unsplit_fold(shape, fold);
    defer(context, block.groups(), block);
  } else {
    launch_fold(context, shape, fold);
  }
}

}  // namespace tarn::cuda
