// Convolution with very few filters, such as the last layer of a generator or of a segmenter. Vectors across the
// filters would be nearly empty, so they run along a patch, and each output is a dot product.

#include "backends/cpu/conv/algorithms.hpp"
#include "backends/cpu/conv/padded_sample.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/narrow_conv.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// The pixels or the vectors of a patch that are summed at once, each in a register of its own.
constexpr int narrow_tile = 8;

/// A patch as whole vectors. Adjacent taps are one run of memory, and a run's last vector reaches beyond it.
struct NarrowTables : ConvTables {
  explicit NarrowTables(const ConvGeometry& geometry) : ConvTables(geometry) {
    const int64_t taps_per_run = g.axes[2].dilation == 1 ? g.axes[2].kernel : 1;
    const int64_t run = taps_per_run * g.channels;
    for (int64_t tap = 0; tap < g.taps(); tap += taps_per_run) {
      for (int64_t i = 0; i < run; i += lanes)
        vectors.push_back({taps[tap] + i, tap * g.channels + i, std::min(lanes, run - i)});
    }
  }

  /// Of the weights as (filters, vectors, lanes).
  int64_t weights_size() const { return g.filters * std::ssize(vectors) * lanes; }

  struct Vector {
    int64_t offset;       ///< From the patch's start in the padded sample.
    int64_t first_entry;  ///< In the kernel's order.
    int64_t count;
  };
  std::vector<Vector> vectors;
};

class NarrowConv final : public ConvPlan, NarrowTables {
 public:
  explicit NarrowConv(const ConvRequest& request) : NarrowTables(request.g), request_(request) {}

  std::string algorithm() const override { return "along channels"; }
  int64_t packed_size() const override { return weights_size(); }
  std::string packing() const override {
    return fmt::format("patch vectors at dilation {}{}", g.axes[2].dilation, request_.is_flipped ? ", flipped" : "");
  }

  void pack(const float* kernel, float* packed) const override {
    for (int64_t filter = 0; filter < g.filters; ++filter) {
      for (const Vector& vector : vectors) {
        for (int64_t lane = 0; lane < lanes; ++lane) {
          const int64_t entry = vector.first_entry + lane;
          *packed++ =
              lane < vector.count ? *request_.tap(kernel, entry / g.channels).from(entry % g.channels, filter).data : 0;
        }
      }
    }
  }

  void run(const ConvCall& call) const override {
    parallel_for(call.batch * g.output_cells(), weights_size() / 2, [&](Share share) {
      for_each_block(share, call.x, narrow_tile,
                     [&](const float* input, std::span<const int64_t> pixels, int64_t output) {
                       for (int64_t filter = 0; filter < g.filters; ++filter)
                         run_tile(call, input, pixels, filter, call.y + output + filter);
                     });
      call.finish(share.begin * g.filters, share.end * g.filters);
    });
  }

 private:
  HWY_INLINE void run_tile(const ConvCall& call, const float* input, std::span<const int64_t> pixels, int64_t filter,
                           float* y) const {
    const float* patches[narrow_tile];
    Vec sums[narrow_tile];
#pragma GCC unroll 8
    for (int r = 0; r < narrow_tile; ++r) {
      patches[r] = input + pixels[std::min<size_t>(r, pixels.size() - 1)];
      sums[r] = zero();
    }
    const float* weights = call.packed + filter * std::ssize(vectors) * lanes;
    for (const Vector& vector : vectors) {
      const Vec weight = load(weights);
      weights += lanes;
      // What lies beyond the run may be infinite, so a weight of zero would not hide it.
      const Mask is_used = first_lanes(vector.count);
#pragma GCC unroll 8
      for (int r = 0; r < narrow_tile; ++r)
        sums[r] = hn::MulAdd(hn::IfThenElseZero(is_used, load(patches[r] + vector.offset)), weight, sums[r]);
    }
    const float bias = call.bias != nullptr ? call.bias[filter] : 0;
#pragma GCC unroll 8
    for (int r = 0; r < narrow_tile; ++r) {
      const float total = lane_sum(sums[r]) + bias;
      if (r < std::ssize(pixels)) y[r * g.filters] = call.relu && total < 0 ? 0 : total;
    }
  }

  ConvRequest request_;
};

class NarrowFilterGradient final : public ItemwiseFilterPlan, NarrowTables {
 public:
  explicit NarrowFilterGradient(const ConvGeometry& geometry) : NarrowTables(geometry) {}

  std::string algorithm() const override { return "along channels"; }
  int64_t sums_size() const override { return weights_size(); }
  bool sums_are_final() const override { return false; }

  void finish(const float* sums, float* dkernel) const override {
    for (int64_t filter = 0; filter < g.filters; ++filter) {
      for (const Vector& vector : vectors) {
        for (int64_t lane = 0; lane < vector.count; ++lane)
          dkernel[(vector.first_entry + lane) * g.filters + filter] = sums[lane];
        sums += lanes;
      }
    }
  }

 private:
  int64_t items() const override { return g.output_cells(); }
  int64_t item_cost() const override { return weights_size() / 2; }

  void add(Share items, const float* x, const float* dy, float* sums) const override {
    constexpr int64_t pixels_in_cache = 64;
    const int64_t count = std::ssize(vectors);
    for_each_block(items, x, pixels_in_cache, [&](const float* input, std::span<const int64_t> pixels, int64_t output) {
      for (int64_t filter = 0; filter < g.filters; ++filter) {
        for (int64_t first = 0; first < count; first += narrow_tile)
          add_tile(input, pixels, dy + output + filter, first, sums + (filter * count + first) * lanes);
      }
    });
  }

  HWY_INLINE void add_tile(const float* input, std::span<const int64_t> pixels, const float* dy, int64_t first,
                           float* totals) const {
    const int64_t used = std::min<int64_t>(narrow_tile, std::ssize(vectors) - first);
    const float* entries[narrow_tile];
    Vec sums[narrow_tile];
#pragma GCC unroll 8
    for (int r = 0; r < narrow_tile; ++r) {
      entries[r] = input + vectors[first + std::min<int64_t>(r, used - 1)].offset;
      sums[r] = zero();
    }
    for (const int64_t pixel : pixels) {
      const Vec upstream = splat(*dy);
      dy += g.filters;
#pragma GCC unroll 8
      for (int r = 0; r < narrow_tile; ++r) sums[r] = hn::MulAdd(load(entries[r] + pixel), upstream, sums[r]);
    }
#pragma GCC unroll 8
    for (int r = 0; r < narrow_tile; ++r) {
      if (r < used) store(load(totals + r * lanes) + sums[r], totals + r * lanes);
    }
  }
};

std::unique_ptr<ConvPlan> narrow_conv(const ConvRequest& request) { return std::make_unique<NarrowConv>(request); }
std::unique_ptr<FilterPlan> narrow_filter_gradient(const ConvGeometry& g) {
  return std::make_unique<NarrowFilterGradient>(g);
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(narrow_conv);
HWY_EXPORT(narrow_filter_gradient);

std::unique_ptr<ConvPlan> narrow_conv(const ConvRequest& request) { return HWY_DYNAMIC_DISPATCH(narrow_conv)(request); }
std::unique_ptr<FilterPlan> narrow_filter_gradient(const ConvGeometry& g) {
  return HWY_DYNAMIC_DISPATCH(narrow_filter_gradient)(g);
}

}  // namespace tarn::cpu
#endif
