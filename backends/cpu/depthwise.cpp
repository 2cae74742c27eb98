// Convolution with one filter per channel, vectorised across channels.

#include "backends/cpu/conv_plan.hpp"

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
#pragma GCC unroll 9
    for (int r = 0; r < Rows; ++r) starts[r] = a + rows[first + r] + c, sums[r] = zero();
    const float* factors = b + c;
    for (const int64_t offset : depth) {
      const Vec factor = load(factors);
#pragma GCC unroll 9
      for (int r = 0; r < Rows; ++r) sums[r] = hn::MulAdd(load(starts[r] + offset), factor, sums[r]);
      factors += channels;
    }
#pragma GCC unroll 9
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
  if (count - row == 9) return channel_products<9>(a, rows.data(), row, depth, b, channels, finish);
  for (; row + 3 <= count; row += 3) channel_products<3>(a, rows.data(), row, depth, b, channels, finish);
  for (; row < count; ++row) channel_products<1>(a, rows.data(), row, depth, b, channels, finish);
}

class DepthwisePass : public ConvPlan, protected ConvTables {
 public:
  using ConvTables::ConvTables;

  std::string_view algorithm() const override { return "depthwise"; }
  int64_t packed_size() const override { return g.kernel_size(); }
  void pack(const float* kernel, float* packed) const override { std::copy_n(kernel, packed_size(), packed); }
};

class DepthwiseConv final : public DepthwisePass {
 public:
  using DepthwisePass::DepthwisePass;

  void run(const ConvCall& call) const override {
    const int64_t channels = g.channels;
    parallel_for(call.batch * g.output_cells(), channels * g.taps() / 2, [&](Share share) {
      for_each_block(
          share, call.x, g.output_cells(), [&](const float* input, std::span<const int64_t> pixels, int64_t output) {
            all_channel_products(input, pixels, taps, call.packed, channels,
                                 [channels, bias = call.bias, with_relu = call.relu, y = call.y + output](
                                     int64_t pixel, int64_t c, Vec sum) {
                                   if (bias != nullptr) sum = sum + load(bias + c);
                                   store(with_relu ? relu(sum) : sum, y + pixel * channels + c, channels - c);
                                 });
          });
    });
  }
};

class DepthwiseInputGradient final : public DepthwisePass {
 public:
  using DepthwisePass::DepthwisePass;

  void run(const ConvCall& call) const override {
    parallel_for(call.batch, g.output_cells() * g.channels * g.taps(), [&](Share share) {
      PaddedSample padded(layout);
      for (int64_t sample = share.begin; sample < share.end; ++sample) {
        padded.accumulate_into(call.y + sample * g.input_cells() * g.channels, [&](float* sums) {
          add_sample(call.x + sample * g.output_cells() * g.channels, call.packed, sums);
        });
      }
    });
  }

 private:
  void add_sample(const float* upstream, const float* kernel, float* sums) const {
    const int64_t channels = g.channels;
    const std::span offsets(taps);
    for (const int64_t output : outputs) {
      for (int64_t c = 0; c < channels; c += lanes) {
        const Vec gradient = load(upstream + c);
        const float* weights = kernel + c;
        for (const int64_t tap : offsets) {
          float* cell = sums + output + tap + c;
          store(hn::MulAdd(gradient, load(weights), load(cell)), cell, channels - c);
          weights += channels;
        }
      }
      upstream += channels;
    }
  }
};

class DepthwiseFilterGradient final : public FilterPlan, ConvTables {
 public:
  using ConvTables::ConvTables;

  std::string_view algorithm() const override { return "depthwise"; }
  int64_t sums_size() const override { return g.kernel_size(); }
  int64_t items() const override { return g.output_cells(); }

  void add(Share items, const float* x, const float* dy, float* sums) const override {
    const int64_t channels = g.channels;
    const int64_t block = std::max<int64_t>(16, 2048 / channels);  // Pixels whose data stay in L1.
    for_each_block(items, x, block, [&](const float* input, std::span<const int64_t> pixels, int64_t output) {
      all_channel_products(input, taps, pixels, dy + output, channels, [=](int64_t tap, int64_t c, Vec sum) {
        float* total = sums + tap * channels + c;
        store(sum + load(total), total, channels - c);
      });
    });
  }
};

std::unique_ptr<ConvPlan> depthwise_conv(const ConvGeometry& g) { return std::make_unique<DepthwiseConv>(g); }
std::unique_ptr<ConvPlan> depthwise_input_gradient(const ConvGeometry& g) {
  return std::make_unique<DepthwiseInputGradient>(g);
}
std::unique_ptr<FilterPlan> depthwise_filter_gradient(const ConvGeometry& g) {
  return std::make_unique<DepthwiseFilterGradient>(g);
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(depthwise_conv);
HWY_EXPORT(depthwise_input_gradient);
HWY_EXPORT(depthwise_filter_gradient);

std::unique_ptr<ConvPlan> depthwise_conv(const ConvGeometry& g) { return HWY_DYNAMIC_DISPATCH(depthwise_conv)(g); }
std::unique_ptr<ConvPlan> depthwise_input_gradient(const ConvGeometry& g) {
  return HWY_DYNAMIC_DISPATCH(depthwise_input_gradient)(g);
}
std::unique_ptr<FilterPlan> depthwise_filter_gradient(const ConvGeometry& g) {
  return HWY_DYNAMIC_DISPATCH(depthwise_filter_gradient)(g);
}

}  // namespace tarn::cpu
#endif
