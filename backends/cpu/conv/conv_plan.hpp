// A convolution's algorithm and tables, chosen once from its shapes. A plan serves one set of weights, and any number
// of samples, so a captured step keeps it, and packs the weights only when they change.
#pragma once

#include <tarn/geometry.hpp>

#include <algorithm>
#include <memory>
#include <string>

#include "backends/cpu/runtime/parallel_sum.hpp"

namespace tarn::cpu {

/// The operands of one run of a plan. `packed` is what its `pack` wrote.
struct ConvCall {
  int64_t batch = 0;
  const float* x = nullptr;
  const float* packed = nullptr;
  float* y = nullptr;
  const float* bias = nullptr;  ///< These two are for the forward pass only.
  bool relu = false;
};

/// The forward pass, or the input gradient, where x is the upstream and y the gradient.
class ConvPlan {
 public:
  virtual ~ConvPlan() = default;
  virtual std::string_view algorithm() const = 0;
  /// Names the layout of the packed weights. With the kernel's shape and the groups, it settles what `pack` gives.
  virtual std::string packing() const { return std::string(algorithm()); }
  /// In floats.
  virtual int64_t packed_size() const = 0;
  /// Rearranges a kernel of (taps..., channels / groups, filters) into the layout that `run` reads.
  virtual void pack(const float* kernel, float* packed) const = 0;
  virtual void run(const ConvCall& call) const = 0;
};

/// The filter gradient, as sums over samples in a layout of the plan's own.
class FilterPlan {
 public:
  virtual ~FilterPlan() = default;
  virtual std::string_view algorithm() const = 0;
  virtual int64_t sums_size() const = 0;
  /// The pixels, rows or tiles of one sample, and what one costs in floats touched.
  virtual int64_t items() const = 0;
  virtual int64_t item_cost() const { return 8 + sums_size() / 8; }
  /// Adds the terms of those items, which count over the whole batch.
  virtual void add(Share items, const float* x, const float* dy, float* sums) const = 0;
  /// Whether the sums are the gradient already.
  virtual bool sums_are_final() const { return true; }
  /// From the sums to the gradient, in the layout of the kernel.
  virtual void finish(const float* sums, float* dkernel) const { std::copy_n(sums, sums_size(), dkernel); }

  /// Sets `sums` to those of a whole batch, in parallel.
  void sum(int64_t batch, const float* x, const float* dy, float* sums) const {
    parallel_sum(batch * items(), item_cost(), sums, sums_size(),
                 [&](Share share, float* own) { add(share, x, dy, own); });
  }
};

std::unique_ptr<ConvPlan> plan_conv(const ConvGeometry& g);
std::unique_ptr<ConvPlan> plan_input_gradient(const ConvGeometry& g);
std::unique_ptr<FilterPlan> plan_filter_gradient(const ConvGeometry& g);

// The algorithms that those three choose from.
std::unique_ptr<ConvPlan> direct_conv(const ConvGeometry& g);
std::unique_ptr<ConvPlan> direct_input_gradient(const ConvGeometry& g);
std::unique_ptr<FilterPlan> direct_filter_gradient(const ConvGeometry& g);
/// For one filter per channel.
std::unique_ptr<ConvPlan> depthwise_conv(const ConvGeometry& g, bool is_backward);
std::unique_ptr<FilterPlan> depthwise_filter_gradient(const ConvGeometry& g);
/// For 3x3 at stride 1 in one group. `tile` is 2 or 4.
std::unique_ptr<ConvPlan> winograd_conv(const ConvGeometry& g, int tile);
std::unique_ptr<FilterPlan> winograd_filter_gradient(const ConvGeometry& g, int tile);

}  // namespace tarn::cpu
