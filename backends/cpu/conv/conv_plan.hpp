// A convolution's algorithm and tables, chosen once from its shapes. A plan serves one set of weights, and any number
// of samples, so a captured step keeps it, and packs the weights only when they change.
#pragma once

#include <tarn/geometry.hpp>

#include <algorithm>
#include <memory>
#include <string>

#include "backends/cpu/kernels/panel.hpp"
#include "backends/cpu/runtime/parallel_sum.hpp"
#include "backends/support/caches.hpp"

namespace tarn::cpu {

struct ConvRequest {
  ConvGeometry g;
  /// As in training. Packing then counts towards each call, and large weights are packed block by block within it.
  bool weights_change = true;
  /// Whether the kernel is that of the convolution whose input gradient this is: flipped, with channels and filters
  /// swapped.
  bool is_flipped = false;

  /// One tap of the kernel as (channels, filters).
  MatrixView tap(const float* kernel, int64_t number) const {
    const int64_t tap_size = g.group_channels() * g.filters;
    if (is_flipped) return {kernel + (g.taps() - 1 - number) * tap_size, 1, g.channels};
    return {kernel + number * tap_size, g.filters, 1};
  }
};

/// Elementwise work that follows a convolution in place, on outputs that are still in the cache.
class Epilogue {
 public:
  virtual ~Epilogue() = default;
  virtual void apply(float* first, int64_t count) const = 0;
};

struct ConvCall {
  int64_t batch = 0;
  const float* x = nullptr;
  const float* packed = nullptr;  ///< The kernel itself, for a plan that does not pack.
  float* y = nullptr;
  const float* bias = nullptr;  ///< These two are for a plan that `takes_bias_and_relu`.
  bool relu = false;
  const Epilogue* epilogue = nullptr;
  float cap = no_cap;  ///< Of the ReLU, for a plan that `takes_cap`.

  /// A plan passes each element of y to one of these, once its value is complete.
  void finish(int64_t begin, int64_t end) const {
    if (epilogue != nullptr && begin < end) epilogue->apply(y + begin, end - begin);
  }
  void finish_in_parallel(int64_t count) const {
    if (epilogue != nullptr) parallel_for(count, 2, [&](Share own) { finish(own.begin, own.end); });
  }
};

/// Gathers one thread's consecutive outputs into runs that repay a call of the epilogue.
class Finisher {
 public:
  Finisher(const ConvCall& call, int64_t begin) : call_(call), finished_(begin) {}

  void reach(int64_t end, bool is_last) {
    constexpr int64_t least_run = 4 << 10;
    if (!is_last && end - finished_ < least_run) return;
    call_.finish(finished_, end);
    finished_ = end;
  }

 private:
  const ConvCall& call_;
  int64_t finished_;
};

class ConvPlanBase {
 public:
  virtual ~ConvPlanBase() = default;
  virtual std::string algorithm() const = 0;
  /// Whether it runs well on a few samples. If not, its weights are the larger part of its data, and its threads share
  /// out channels.
  virtual bool suits_tiles() const { return true; }
};

/// The forward pass, or the input gradient, where x is the upstream and y the gradient.
class ConvPlan : public ConvPlanBase {
 public:
  virtual bool takes_bias_and_relu() const { return true; }
  virtual bool takes_cap() const { return false; }
  /// In floats, or 0 if it reads the kernel as it is.
  virtual int64_t packed_size() const { return 0; }
  /// Names the layout of the packed weights. With the kernel's shape and the groups, it settles what `pack` gives.
  virtual std::string packing() const { return {}; }
  virtual void pack(const float* /*kernel*/, float* /*packed*/) const {}
  virtual void run(const ConvCall& call) const = 0;
};

struct FilterCall {
  int64_t batch = 0;
  const float* x = nullptr;
  const float* dy = nullptr;
  float* sums = nullptr;
  bool adds = false;  ///< To what `sums` hold.
};

/// The filter gradient, as sums over samples in a layout of the plan's own.
class FilterPlan : public ConvPlanBase {
 public:
  virtual int64_t sums_size() const = 0;
  /// Whether the sums are the gradient already.
  virtual bool sums_are_final() const { return true; }
  virtual void finish(const float* sums, float* dkernel) const { std::copy_n(sums, sums_size(), dkernel); }
  virtual void sum(const FilterCall& call) const = 0;
};

/// For small weights: threads share out the batch, and each adds to a copy of the sums.
class ItemwiseFilterPlan : public FilterPlan {
 public:
  void sum(const FilterCall& call) const final {
    parallel_sum(call.batch * items(), item_cost(), call.sums, sums_size(), call.adds,
                 [&](Share share, float* own) { add(share, call.x, call.dy, own); });
  }

 private:
  /// The pixels, rows or tiles of one sample, and what one costs in floats touched.
  virtual int64_t items() const = 0;
  virtual int64_t item_cost() const { return 8 + sums_size() / 8; }
  /// Adds the terms of those items, which count over the whole batch.
  virtual void add(Share items, const float* x, const float* dy, float* sums) const = 0;
};

/// Weights of this many floats take half of a second-level cache, and so cannot stay in it beside a tile of the batch.
inline int64_t large_weights() { return core_cache_bytes() / 2 / int64_t{sizeof(float)}; }

std::unique_ptr<ConvPlan> plan_conv(const ConvRequest& request);
std::unique_ptr<ConvPlan> plan_input_gradient(const ConvRequest& request);
std::unique_ptr<FilterPlan> plan_filter_gradient(const ConvGeometry& g);

}  // namespace tarn::cpu
