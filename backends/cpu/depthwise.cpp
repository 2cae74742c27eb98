#include "backends/cpu/depthwise.hpp"

#include "backends/cpu/padded_sample.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// For `Rows` rows and every channel c: finish(row, c, sum over k of a[rows[row] + depth[k] + c] * b[k * channels +
/// c]).
template <int Rows, class Finish>
HWY_INLINE void channel_products(const float* a, const int64_t* rows, int64_t first, std::span<const int64_t> depth,
                                 const float* b, int64_t channels, const Finish& finish) {
  for (int64_t c = 0; c < channels; c += lanes) {
    const float* starts[Rows];
    Vec sums[Rows];
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) starts[r] = a + rows[first + r] + c, sums[r] = zero();
    const float* factors = b + c;
    for (const int64_t offset : depth) {
      const Vec factor = load(factors);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) sums[r] = hn::MulAdd(load(starts[r] + offset), factor, sums[r]);
      factors += channels;
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) finish(first + r, c, sums[r]);
  }
}

template <class Finish>
HWY_INLINE void all_channel_products(const float* a, std::span<const int64_t> rows, std::span<const int64_t> depth,
                                     const float* b, int64_t channels, const Finish& finish) {
  const int64_t count = std::ssize(rows);
  int64_t row = 0;
  for (; row + 8 <= count && count - row != 9; row += 8) {
    channel_products<8>(a, rows.data(), row, depth, b, channels, finish);
  }
  for (; row + 3 <= count; row += 3) channel_products<3>(a, rows.data(), row, depth, b, channels, finish);
  for (; row < count; ++row) channel_products<1>(a, rows.data(), row, depth, b, channels, finish);
}

void depthwise_conv(const ConvGeometry& g, bool with_relu, const float* x, const float* kernel, const float* bias,
                    float* y) {
  const PaddedLayout layout(g);
  const std::vector<int64_t> outputs = layout.output_offsets();
  const std::vector<int64_t> taps = layout.tap_offsets();
  const int64_t channels = g.channels;
  parallel_for(g.batch * g.output_cells(), channels * g.taps() / 2, [&](Share share) {
    PaddedSample padded(layout);
    for_each_sample(share.begin, share.end, g.output_cells(), [&](int64_t sample, int64_t first, int64_t count) {
      float* result = y + (sample * g.output_cells() + first) * channels;
      all_channel_products(padded.holding(x + sample * g.input_cells() * channels),
                           std::span(outputs).subspan(first, count), taps, kernel, channels,
                           [=](int64_t pixel, int64_t c, Vec sum) {
                             if (bias != nullptr) sum = sum + load(bias + c);
                             store(with_relu ? relu(sum) : sum, result + pixel * channels + c, channels - c);
                           });
    });
  });
}

void depthwise_input_gradient(const ConvGeometry& g, const float* dy, const float* kernel, float* dx) {
  const PaddedLayout layout(g);
  const std::vector<int64_t> outputs = layout.output_offsets();
  const std::vector<int64_t> taps = layout.tap_offsets();
  parallel_for(g.batch, g.output_cells() * g.channels * g.taps(), [&](Share share) {
    PaddedSample padded(layout);
    for (int64_t sample = share.begin; sample < share.end; ++sample) {
      padded.accumulate_into(dx + sample * g.input_cells() * g.channels, [&](float* sums) {
        const int64_t channels = g.channels;
        const float* upstream = dy + sample * g.output_cells() * channels;
        for (const int64_t output : outputs) {
          for (int64_t c = 0; c < channels; c += lanes) {
            const Vec gradient = load(upstream + c);
            const float* weights = kernel + c;
            for (const int64_t tap : taps) {
              float* cell = sums + output + tap + c;
              store(hn::MulAdd(gradient, load(weights), load(cell)), cell, channels - c);
              weights += channels;
            }
          }
          upstream += channels;
        }
      });
    }
  });
}

void depthwise_filter_gradient(const ConvGeometry& g, const float* x, const float* dy, float* dkernel) {
  const PaddedLayout layout(g);
  const std::vector<int64_t> outputs = layout.output_offsets();
  const std::vector<int64_t> taps = layout.tap_offsets();
  const int64_t channels = g.channels;
  const int64_t block = std::max<int64_t>(16, 2048 / channels);  // Pixels whose data stay in L1.
  parallel_sum(
      g.batch * g.output_cells(), channels * g.taps() / 2, dkernel, g.kernel_size(), [&](Share share, float* sums) {
        PaddedSample padded(layout);
        for_each_sample(share.begin, share.end, g.output_cells(), [&](int64_t sample, int64_t first, int64_t count) {
          const float* input = padded.holding(x + sample * g.input_cells() * channels);
          for (int64_t pixel = first; pixel < first + count; pixel += block) {
            all_channel_products(input, taps, std::span(outputs).subspan(pixel, std::min(block, first + count - pixel)),
                                 dy + (sample * g.output_cells() + pixel) * channels, channels,
                                 [=](int64_t tap, int64_t c, Vec sum) {
                                   float* total = sums + tap * channels + c;
                                   store(sum + load(total), total, channels - c);
                                 });
          }
        });
      });
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(depthwise_conv);
HWY_EXPORT(depthwise_input_gradient);
HWY_EXPORT(depthwise_filter_gradient);

void depthwise_conv(const ConvGeometry& g, bool with_relu, const float* x, const float* kernel, const float* bias,
                    float* y) {
  HWY_DYNAMIC_DISPATCH(depthwise_conv)(g, with_relu, x, kernel, bias, y);
}

void depthwise_input_gradient(const ConvGeometry& g, const float* dy, const float* kernel, float* dx) {
  HWY_DYNAMIC_DISPATCH(depthwise_input_gradient)(g, dy, kernel, dx);
}

void depthwise_filter_gradient(const ConvGeometry& g, const float* x, const float* dy, float* dkernel) {
  HWY_DYNAMIC_DISPATCH(depthwise_filter_gradient)(g, x, dy, dkernel);
}

}  // namespace tarn::cpu
#endif
