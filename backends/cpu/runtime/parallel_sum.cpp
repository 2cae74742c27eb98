#include "backends/cpu/runtime/parallel_sum.hpp"

#include <algorithm>

#include "backends/cpu/runtime/allocator.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::cpu {

void parallel_sum(int64_t count, int64_t cost, float* total, int64_t size, bool adds, FunctionRef<Share, float*> work) {
  const int parts = part_count(count, cost);
  // Whole cache lines, and room for a last vector to be read.
  const int64_t pitch = round_up(size, cache_line_floats) + cache_line_floats;
  const Scratch<float> partial((parts - 1) * pitch);
  parallel_parts(parts, count, [&](Share share) {
    float* sums = share.part == 0 ? total : &partial[(share.part - 1) * pitch];
    if (!adds || share.part > 0) std::fill_n(sums, size, 0.0F);
    work(share, sums);
  });
  parallel_for(size, parts - 1, [&](Share share) {
    for (int part = 1; part < parts; ++part) {
      const float* sums = &partial[(part - 1) * pitch];
      for (int64_t i = share.begin; i < share.end; ++i) total[i] += sums[i];
    }
  });
}

}  // namespace tarn::cpu
