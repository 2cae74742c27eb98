// Convolution with one filter per channel, vectorised across channels.

#include "backends/cpu/conv/algorithms.hpp"
#include "backends/cpu/conv/stencils.hpp"
#include "backends/cpu/runtime/lookahead.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// For each row r and channel c: result[targets[r] + c] (+)= the sum over k of a[rows[r] + depth[k] + c] *
/// b[b_depth[k] + c]. The gradient of the weights is the same with pixels and taps swapped.
struct ChannelProduct {
  const float* a;
  std::span<const int64_t> rows;
  std::span<const int64_t> depth;
  const float* b;
  const int64_t* b_depth;
  float* result;
  const int64_t* targets;
  int64_t channels;
  const float* bias = nullptr;
  bool relu = false;
  float cap = no_cap;
};

/// A register tile of `Rows` rows from `first`, and `Vectors` vectors of channels from c.
template <int Rows, int Vectors, bool Adds>
HWY_INLINE void channel_tile(const ChannelProduct& p, int64_t first, int64_t c, Prefetcher prefetcher) {
  const float* starts[Rows];
  Vec sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    starts[r] = p.a + c + p.rows[first + r] + (p.depth.empty() ? -p.rows[first + r] : p.depth[0]);
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) sums[r][v] = !Adds && p.bias != nullptr ? load(p.bias + c + v * lanes) : zero();
  }
  for (size_t k = 0; k < p.depth.size(); ++k) {
    prefetcher.fetch_line();
    const int64_t offset = p.depth[k] - p.depth[0];
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) {
      const Vec factor = load(p.b + p.b_depth[k] + c + v * lanes);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) sums[r][v] = hn::MulAdd(load(starts[r] + offset + v * lanes), factor, sums[r][v]);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    float* target = p.result + p.targets[first + r] + c;
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) {
      const Vec value = Adds     ? sums[r][v] + load(target + v * lanes)
                        : p.relu ? at_most(splat(p.cap), relu(sums[r][v]))
                                 : sums[r][v];
      store(value, target + v * lanes, Vectors > 1 ? lanes : p.channels - c);
    }
  }
}

template <int Rows, bool Adds>
HWY_INLINE void channel_rows(const ChannelProduct& p, int64_t first, Lookahead& ahead) {
  int64_t c = 0;
  for (; c + 2 * lanes <= p.channels; c += 2 * lanes)
    channel_tile<Rows, 2, Adds>(p, first, c, ahead.take(std::ssize(p.depth)));
  for (; c < p.channels; c += lanes) channel_tile<Rows, 1, Adds>(p, first, c, ahead.take(std::ssize(p.depth)));
}

/// By value, so that no store can seem to change it.
template <bool Adds>
HWY_NOINLINE void channel_products(const ChannelProduct p) {  // NOLINT(performance-unnecessary-value-param)
  const int64_t count = std::ssize(p.rows);
  Lookahead& ahead = lookahead();
  int64_t row = 0;
  // Tiles of five rows, but a rest of six goes as 3 + 3, since a tile of one row would wait on its own sums.
  for (; row + 5 <= count && count - row != 6; row += 5) channel_rows<5, Adds>(p, row, ahead);
  if (count - row == 4) {
    channel_rows<4, Adds>(p, row, ahead);
    return;
  }
  for (; row + 3 <= count; row += 3) channel_rows<3, Adds>(p, row, ahead);
  for (; row < count; ++row) channel_rows<1, Adds>(p, row, ahead);
}

class DepthwiseConv final : public ConvPlan {
 public:
  DepthwiseConv(const ConvGeometry& g, bool is_backward) : g_(g), stencils_(g, is_backward) {}

  std::string algorithm() const override { return "depthwise"; }
  bool takes_cap() const override { return true; }

  void run(const ConvCall& call) const override {
    parallel_for(call.batch * stencils_.rows(), g_.axes[2].output * g_.kernel_size() / 2, [&](Share rows) {
      Finisher finisher(call, rows.begin * stencils_.row_size());
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        stencils_.for_each_class(
            row, [&](int64_t source, int64_t target, const Stencils::Pixels& pixels, const Stencils::Taps& taps) {
              channel_products<false>({call.x + source, pixels.sources, taps.shifts, call.packed, taps.weights.data(),
                                       call.y + target, pixels.targets.data(), g_.channels, call.bias, call.relu,
                                       call.cap});
            });
        finisher.reach((row + 1) * stencils_.row_size(), row + 1 == rows.end);
      }
    });
  }

 private:
  ConvGeometry g_;
  Stencils stencils_;
};

class DepthwiseFilterGradient final : public ItemwiseFilterPlan {
 public:
  explicit DepthwiseFilterGradient(const ConvGeometry& g) : g_(g), stencils_(g, false) {}

  std::string algorithm() const override { return "depthwise"; }
  int64_t sums_size() const override { return g_.kernel_size(); }
  int64_t items() const override { return stencils_.rows(); }
  int64_t item_cost() const override { return g_.axes[2].output * sums_size() / 2; }

  void add(Share rows, const float* x, const float* dy, float* sums) const override {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      stencils_.for_each_class(
          row, [&](int64_t source, int64_t target, const Stencils::Pixels& pixels, const Stencils::Taps& taps) {
            channel_products<true>({x + source, taps.shifts, pixels.sources, dy + target, pixels.targets.data(), sums,
                                    taps.weights.data(), g_.channels});
          });
    }
  }

 private:
  ConvGeometry g_;
  Stencils stencils_;
};

std::unique_ptr<ConvPlan> depthwise_conv(const ConvGeometry& g, bool is_backward) {
  return std::make_unique<DepthwiseConv>(g, is_backward);
}
std::unique_ptr<FilterPlan> depthwise_filter_gradient(const ConvGeometry& g) {
  return std::make_unique<DepthwiseFilterGradient>(g);
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(depthwise_conv);
HWY_EXPORT(depthwise_filter_gradient);

std::unique_ptr<ConvPlan> depthwise_conv(const ConvGeometry& g, bool is_backward) {
  return HWY_DYNAMIC_DISPATCH(depthwise_conv)(g, is_backward);
}
std::unique_ptr<FilterPlan> depthwise_filter_gradient(const ConvGeometry& g) {
  return HWY_DYNAMIC_DISPATCH(depthwise_filter_gradient)(g);
}

}  // namespace tarn::cpu
#endif
