// Chooses a convolution's algorithm from its shapes, and never from timing, so that results repeat.

#include "backends/core/settings.hpp"
#include "backends/cpu/conv/conv_plan.hpp"
#include "backends/cpu/runtime/allocator.hpp"
#include "backends/cpu/runtime/cpu_backend.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::cpu {
namespace {

bool is_depthwise(const ConvGeometry& g) { return g.groups > 1 && g.groups == g.channels && g.groups == g.filters; }

// The cost model counts multiply-adds of `model_lanes` lanes, whatever the instruction set.
constexpr int64_t model_lanes = 8;
/// Moving one vector of packed weights.
constexpr double packing_cost = 5;
/// Winograd's transforms of one vector at one point of a tile.
constexpr double input_transform_cost = 7;
constexpr double output_transform_cost = 5;
/// A multiply-add in Winograd's products, relative to one in direct convolution.
constexpr double winograd_product_cost = 1.1;
/// Loading and storing one vector of sums in the direct input gradient.
constexpr int64_t scatter_cost = 6;

double vectors(int64_t floats) { return static_cast<double>(ceil_divide(floats, model_lanes)); }

/// The side of the cheapest Winograd tile, or 0 if direct convolution is cheaper. `weight_cost` is that of moving one
/// vector of transformed weights, which small batches cannot repay.
int winograd_tile(const ConvGeometry& g, double weight_cost) {
  const auto fits = [](const ConvAxis& axis) { return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1; };
  const ConvAxis& depth = g.axes[0];
  const bool is_flat = depth.kernel == 1 && depth.stride == 1 && depth.input == depth.output;
  const bool is_3x3 = is_flat && fits(g.axes[1]) && fits(g.axes[2]) && g.groups == 1;
  const bool fills_vectors = std::min(g.channels, g.filters) >= model_lanes;
  if (!is_winograd_enabled() || !is_3x3 || !fills_vectors) return 0;

  constexpr int taps = 3 * 3;
  const double product = static_cast<double>(g.channels) * vectors(g.filters);
  double least = taps * product * (static_cast<double>(g.batch * g.output_cells()) + weight_cost);
  int best = 0;
  for (const int tile : {2, 4}) {
    const auto tiles = static_cast<double>(g.batch * depth.output * ceil_divide(g.axes[1].output, tile) *
                                           ceil_divide(g.axes[2].output, tile));
    const double transforms = input_transform_cost * vectors(g.channels) + output_transform_cost * vectors(g.filters);
    const int points = (tile + 2) * (tile + 2);
    const double cost = points * (tiles * (winograd_product_cost * product + transforms) + weight_cost * product);
    if (cost < least) {
      least = cost;
      best = tile;
    }
  }
  return best;
}

/// At stride 1, the input gradient is a convolution of the upstream gradient with the flipped kernel: its taps are
/// reversed, and its channels and filters swapped. So it can use any forward algorithm.
class FlippedKernelConv final : public ConvPlan {
 public:
  explicit FlippedKernelConv(const ConvGeometry& g) : g_(g), inner_(plan_conv(geometry(g))) {}

  static bool applies(const ConvGeometry& g) {
    const auto fits = [](const ConvAxis& axis) {
      return axis.stride == 1 && axis.pad <= (axis.kernel - 1) * axis.dilation;
    };
    return std::all_of(g.axes.begin(), g.axes.end(), fits) && g.groups == 1;
  }

  static ConvGeometry geometry(ConvGeometry g) {
    std::swap(g.channels, g.filters);
    for (ConvAxis& axis : g.axes) {
      std::swap(axis.input, axis.output);
      axis.pad = (axis.kernel - 1) * axis.dilation - axis.pad;
    }
    return g;
  }

  std::string_view algorithm() const override { return inner_->algorithm(); }
  std::string packing() const override { return "flipped, " + inner_->packing(); }
  int64_t packed_size() const override { return inner_->packed_size(); }
  void run(const ConvCall& call) const override { inner_->run(call); }

  void pack(const float* kernel, float* packed) const override {
    const int64_t rows = g_.group_channels();
    const int64_t columns = g_.filters;
    const Scratch<float> flipped(g_.kernel_size());
    parallel_for(g_.taps(), 4 * rows * columns, [&](Share taps) {
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        const float* from = kernel + tap * rows * columns;
        float* to = &flipped[(g_.taps() - 1 - tap) * rows * columns];
        for (int64_t strip = 0; strip < rows; strip += cache_line_floats) {
          for (int64_t j = 0, end = std::min(rows, strip + cache_line_floats); j < columns; ++j) {
            for (int64_t i = strip; i < end; ++i) to[j * rows + i] = from[i * columns + j];
          }
        }
      }
    });
    inner_->pack(flipped.data(), packed);
  }

 private:
  ConvGeometry g_;
  std::unique_ptr<ConvPlan> inner_;
};

/// Calls pass(set, offset in the input, offset in the kernel, offset in the output) for each set of weights.
template <class Pass>
void for_each_set(const ConvGeometry& g, const Pass& pass) {
  parallel_for(g.sets, g.batch * g.output_cells() * (g.filters + g.kernel_size() / 8), [&](Share share) {
    for (int64_t set = share.begin; set < share.end; ++set) {
      pass(set, set * g.batch * g.input_cells() * g.channels, set * g.kernel_size(),
           set * g.batch * g.output_cells() * g.filters);
    }
  });
}

void pack_and_run(const ConvPlan& plan, const float* kernel, ConvCall call) {
  const Scratch<float> packed(plan.packed_size());
  plan.pack(kernel, packed.data());
  call.packed = packed.data();
  plan.run(call);
}

}  // namespace

std::unique_ptr<ConvPlan> plan_conv(const ConvGeometry& g) {
  if (is_depthwise(g)) return depthwise_conv(g, false);
  const int tile = winograd_tile(g, packing_cost);
  return tile > 0 ? winograd_conv(g, tile) : direct_conv(g);
}

std::unique_ptr<ConvPlan> plan_input_gradient(const ConvGeometry& g) {
  if (is_depthwise(g)) return depthwise_conv(g, true);
  // Scattering fills its vectors from a whole row of taps and skips the padding, but loads and stores each sum.
  const int64_t row = g.axes[2].kernel;
  const double scattering =
      static_cast<double>(g.output_cells() * (g.filters + scatter_cost)) * vectors(row * g.channels);
  const double flipping = static_cast<double>(g.input_cells() * g.filters * row) * vectors(g.channels);
  const bool flips = FlippedKernelConv::applies(g) &&
                     (flipping < scattering || winograd_tile(FlippedKernelConv::geometry(g), packing_cost) > 0);
  return flips ? std::make_unique<FlippedKernelConv>(g) : direct_input_gradient(g);
}

std::unique_ptr<FilterPlan> plan_filter_gradient(const ConvGeometry& g) {
  if (is_depthwise(g)) return depthwise_filter_gradient(g);
  const int tile = winograd_tile(g, 2 * packing_cost);
  return tile > 0 ? winograd_filter_gradient(g, tile) : direct_filter_gradient(g);
}

void CpuBackend::conv(const ConvGeometry& g, bool relu, In x, In kernel, In bias, Out y) {
  if (x.dtype != DType::float32) {
    Backend::conv(g, relu, x, kernel, bias, y);
    return;
  }
  const std::unique_ptr<ConvPlan> plan = plan_conv(g);
  for_each_set(g, [&](int64_t set, int64_t in, int64_t at, int64_t out) {
    pack_and_run(*plan, kernel.as<float>() + at,
                 {g.batch, x.as<float>() + in, nullptr, y.as<float>() + out,
                  bias ? bias.as<float>() + set * g.filters : nullptr, relu});
  });
}

void CpuBackend::conv_input_gradient(const ConvGeometry& g, In dy, In kernel, Out dx) {
  if (dy.dtype != DType::float32) {
    Backend::conv_input_gradient(g, dy, kernel, dx);
    return;
  }
  const std::unique_ptr<ConvPlan> plan = plan_input_gradient(g);
  for_each_set(g, [&](int64_t /*set*/, int64_t in, int64_t at, int64_t out) {
    pack_and_run(*plan, kernel.as<float>() + at, {g.batch, dy.as<float>() + out, nullptr, dx.as<float>() + in});
  });
}

void CpuBackend::conv_filter_gradient(const ConvGeometry& g, In x, In dy, Out dkernel) {
  if (x.dtype != DType::float32) {
    Backend::conv_filter_gradient(g, x, dy, dkernel);
    return;
  }
  const std::unique_ptr<FilterPlan> plan = plan_filter_gradient(g);
  for_each_set(g, [&](int64_t /*set*/, int64_t in, int64_t at, int64_t out) {
    float* gradient = dkernel.as<float>() + at;
    const Scratch<float> sums(plan->sums_are_final() ? 0 : plan->sums_size());
    plan->sum(g.batch, x.as<float>() + in, dy.as<float>() + out, plan->sums_are_final() ? gradient : sums.data());
    if (!plan->sums_are_final()) plan->finish(sums.data(), gradient);
  });
}

}  // namespace tarn::cpu
