#include "backends/cuda/kernels/direct_conv.hpp"

#include "backends/cuda/kernels/conv_geometry.hpp"
#include "backends/cuda/kernels/fold.hpp"

namespace tarn::cuda {
namespace {

/// The forward pass, with a thread for each output, or the input gradient, with one for each input. Several lanes
/// are for channels that each have one filter of their own.
template <bool IsForward, int Lanes>
struct Correlate {
  Geometry g;
  bool relu;
  const float *source, *kernel, *bias;
  float* target;

  TARN_HOST_DEVICE int other(int axis, int own, int tap) const {
    return IsForward ? g.input_read_by(axis, own, tap) : g.output_reading(axis, own, tap);
  }

  TARN_HOST_DEVICE void operator()(int64_t pack) const {
    int64_t position = pack * Lanes;
    const int64_t own = (IsForward ? g.filters : g.channels).divmod(position);
    const Position at = Geometry::position(IsForward ? g.outputs : g.inputs, position);
    int64_t group = own;
    const int64_t member = (IsForward ? g.group_filters : g.group_channels).divmod(group);
    const int64_t set = g.batch.quotient(at.sample);
    const int64_t filters = g.filters.value();
    const int64_t depth = (IsForward ? g.group_channels : g.group_filters).value();
    const float* weights = kernel + set * g.kernel_size + (IsForward ? own : member * filters + group * depth);

    Floats<Lanes> total = bias != nullptr ? load<Lanes>(bias + set * filters + own) : splat<Lanes>(0);
    for (int i = 0; i < g.axes[0].kernel; ++i) {
      const int z = other(0, at.z, i);
      for (int j = 0; z >= 0 && j < g.axes[1].kernel; ++j) {
        const int y = other(1, at.y, j);
        if (y < 0) continue;
        const int64_t pixel = IsForward ? g.channels.value() : filters;
        const float* row =
            source + Geometry::flat(IsForward ? g.inputs : g.outputs, {at.sample, z, y, 0}) * pixel + group * depth;
        const int64_t tap_size = g.group_channels.value() * filters;
        const float* tap = weights + Geometry::flat(g.taps, {0, i, j, 0}) * tap_size;
        for (int k = 0; k < g.axes[2].kernel; ++k, tap += tap_size) {
          const int x = other(2, at.x, k);
          if (x < 0) continue;
          const float* values = row + x * pixel;
          total = total + load<Lanes>(values) * load<Lanes>(tap);
          for (int64_t d = 1; Lanes == 1 && d < depth; ++d) total[0] += values[d] * tap[IsForward ? d * filters : d];
        }
      }
    }
    store(relu ? rectified(total) : total, target + pack * Lanes);
  }
};

/// A term is one row of one sample's output, which spreads the cost of finding it.
template <int Lanes>
struct FilterSums : LaneSums<Lanes> {
  Geometry g;
  const float *x, *dy;
  float* dkernel;

  struct Terms {
    const FilterSums& sums;
    Position tap;  ///< Its `sample` is the set.
    int64_t channel;
    int64_t filter;

    TARN_HOST_DEVICE Floats<Lanes> operator()(int64_t row) const {
      const Geometry& g = sums.g;
      const auto y = static_cast<int>(g.outputs[1].divmod(row));
      const auto z = static_cast<int>(g.outputs[0].divmod(row));
      const Position from{tap.sample * g.batch.value() + row, g.input_read_by(0, z, tap.z),
                          g.input_read_by(1, y, tap.y), 0};
      if (from.z < 0 || from.y < 0) return splat<Lanes>(0);
      const float* inputs = sums.x + Geometry::flat(g.inputs, from) * g.channels.value() + channel;
      const float* upstream = sums.dy + Geometry::flat(g.outputs, {from.sample, z, y, 0}) * g.filters.value() + filter;
      Floats<Lanes> total = splat<Lanes>(0);
      for (int output = 0; output < g.axes[2].output; ++output) {
        const int input = g.input_read_by(2, output, tap.x);
        if (input < 0) continue;
        total = total +
                load<Lanes>(inputs + input * g.channels.value()) * load<Lanes>(upstream + output * g.filters.value());
      }
      return total;
    }
  };

  TARN_HOST_DEVICE Terms terms(int64_t pack) const {
    int64_t weight = pack * Lanes;
    const int64_t filter = g.filters.divmod(weight);
    const int64_t member = g.group_channels.divmod(weight);
    return {*this, Geometry::position(g.taps, weight),
            g.group_filters.quotient(filter) * g.group_channels.value() + member, filter};
  }
  TARN_HOST_DEVICE void finish(int64_t pack, const Floats<Lanes>& total) const { store(total, dkernel + pack * Lanes); }
};

template <int Lanes>
struct AddBias {
  Divisor filters;
  const float* bias;
  bool relu;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t pack) const {
    int64_t pixel = pack * Lanes;
    Floats<Lanes> value = load<Lanes>(y + pixel);
    if (bias != nullptr) value = value + load<Lanes>(bias + filters.divmod(pixel));
    store(relu ? rectified(value) : value, y + pack * Lanes);
  }
};

/// The channels that neighbouring lanes may take.
int64_t depthwise_channels(const ConvGeometry& g) {
  return g.groups == g.channels && g.groups == g.filters ? g.channels : 1;
}

}  // namespace

void direct_conv(Context& context, const ConvGeometry& g, bool relu, const float* x, const float* kernel,
                 const float* bias, float* y) {
  with_lanes(depthwise_channels(g), [&]<int Lanes>() {
    launch(context, g.sets * g.batch * g.output_cells() * g.filters / Lanes,
           Correlate<true, Lanes>{Geometry(g), relu, x, kernel, bias, y});
  });
}

void direct_input_gradient(Context& context, const ConvGeometry& g, const float* dy, const float* kernel, float* dx) {
  with_lanes(depthwise_channels(g), [&]<int Lanes>() {
    launch(context, g.sets * g.batch * g.input_cells() * g.channels / Lanes,
           Correlate<false, Lanes>{Geometry(g), false, dy, kernel, nullptr, dx});
  });
}

void direct_filter_gradient(Context& context, const ConvGeometry& g, const float* x, const float* dy, float* dkernel) {
  with_lanes(depthwise_channels(g), [&]<int Lanes>() {
    const FoldShape shape{g.sets * g.kernel_size() / Lanes, g.batch * g.axes[0].output * g.axes[1].output,
                          g.filters / Lanes, g.axes[2].output};
    launch_fold(context, shape, FilterSums<Lanes>{{}, Geometry(g), x, dy, dkernel});
  });
}

void add_bias(Context& context, int64_t count, int64_t filters, const float* bias, bool relu, float* y) {
  if (bias == nullptr && !relu) return;
  with_lanes(filters, [&]<int Lanes>() { launch(context, count / Lanes, AddBias<Lanes>{filters, bias, relu, y}); });
}

}  // namespace tarn::cuda
