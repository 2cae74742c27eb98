#include "backends/core/scalar_math.hpp"
#include "backends/cuda/kernels/fused_kernels.hpp"
#include "backends/cuda/kernels/launch.hpp"

namespace tarn::cuda {
namespace {

/// Each block searches a share of one tensor. In the last block to finish, each thread then joins one tensor's shares.
struct SearchMagnitudes {
  static constexpr size_t capacity = 192;
  static_assert(capacity <= block_threads);
  static constexpr int64_t most_blocks_per_tensor = 128;
  static constexpr int64_t least_block_elements = 4 * wide_lanes * block_threads;
  struct Array {
    const float* values;
    int64_t size;
  };
  BlockList<Array, capacity> list;
  float* partials = nullptr;  ///< By block.
  unsigned* counter = nullptr;
  float* largest = nullptr;

  TARN_HOST_DEVICE static float join(float a, float b) { return evaluate(Binary::maximum, a, b); }

  TARN_DEVICE void operator()(int64_t block) const {
    const auto found = list.find(block);
    const Array& array = found.entry;
    const int64_t blocks = list.first_block(found.number + 1) - list.first_block(found.number);
    PerThread<float> own;
    each_thread_alone([&](int thread) {
      own[thread] = 0;
      const int64_t first = (found.block * block_threads + thread) * wide_lanes;
      for (int64_t i = first; i < array.size; i += blocks * block_threads * wide_lanes) {
        const Floats<wide_lanes> values = load_within(array.values, i, array.size);
        TARN_UNROLL
        for (int lane = 0; lane < wide_lanes; ++lane) own[thread] = join(own[thread], std::abs(values[lane]));
      }
    });
    join_threads(*this, own, 1, block_threads);
    each_thread_alone([&](int thread) {
      if (thread == 0) partials[block] = own[thread];
    });
    if (!is_last_to_arrive(counter, list.block_count())) return;
    each_thread_alone([&](int tensor) {
      if (tensor >= list.size()) return;
      float total = 0;
      for (int i = list.first_block(tensor); i < list.first_block(tensor + 1); ++i) total = join(total, partials[i]);
      largest[tensor] = total;
    });
  }
};

}  // namespace

void run_fused(Context& context, const ir::LargestMagnitudes& /*kind*/, std::span<const In> in,
               std::span<const Out> out) {
  using Search = SearchMagnitudes;
  Search search{.list = {}, .counter = context.counters(), .largest = out[0].as<float>()};
  for (const In& x : in) {
    search.list.add({x.as<float>(), x.size()},
                    std::min(pieces(x.size(), Search::least_block_elements), int64_t{Search::most_blocks_per_tensor}));
    if (!search.list.is_full() && &x != &in.back()) continue;
    search.partials = static_cast<float*>(context.workspace({search.list.block_count() * int64_t{sizeof(float)}})[0]);
    launch_blocks(context, search.list.block_count(), search);
    search.largest += search.list.size();
    search.list.clear();
  }
}

}  // namespace tarn::cuda
