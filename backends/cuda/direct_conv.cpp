#include "backends/cuda/direct_conv.hpp"

#include "backends/cuda/fold.hpp"

namespace tarn::cuda {
namespace {

struct Axis {
  int input, output, kernel, stride, dilation, pad;
};

struct Position {
  int64_t sample;
  int z, y, x;
};

struct Geometry {
  std::array<Axis, 3> axes{};
  std::array<Divisor, 3> inputs, outputs, taps, strides;
  Divisor batch, channels, filters, group_channels, group_filters;
  int64_t kernel_size;

  explicit Geometry(const ConvGeometry& g)
      : batch(g.batch),
        channels(g.channels),
        filters(g.filters),
        group_channels(g.group_channels()),
        group_filters(g.group_filters()),
        kernel_size(g.kernel_size()) {
    for (int number = 0; number < 3; ++number) {
      const ConvAxis& a = g.axes[number];
      for (const int64_t size : {a.input, a.pad, a.output, a.stride, a.kernel, a.dilation}) {
        narrow(size, "a size of a convolution's axis");
      }
      narrow(a.input + a.pad + a.output * a.stride + a.kernel * a.dilation, "the reach of a convolution's axis");
      const auto small = [](int64_t size) { return static_cast<int>(size); };
      axes[number] = {small(a.input),  small(a.output),   small(a.kernel),
                      small(a.stride), small(a.dilation), small(a.pad)};
      inputs[number] = a.input;
      outputs[number] = a.output;
      taps[number] = a.kernel;
      strides[number] = a.stride;
    }
  }

  TARN_HOST_DEVICE static Position position(const std::array<Divisor, 3>& sizes, int64_t flat) {
    const auto x = static_cast<int>(sizes[2].divmod(flat));
    const auto y = static_cast<int>(sizes[1].divmod(flat));
    const auto z = static_cast<int>(sizes[0].divmod(flat));
    return {flat, z, y, x};
  }
  TARN_HOST_DEVICE static int64_t flat(const std::array<Divisor, 3>& sizes, const Position& at) {
    return ((at.sample * sizes[0].value() + at.z) * sizes[1].value() + at.y) * sizes[2].value() + at.x;
  }
  TARN_HOST_DEVICE static int64_t quotient(int64_t n, const Divisor& divisor) {
    divisor.divmod(n);
    return n;
  }

  /// The input that a tap of an output reads, and the reverse; -1 if there is none.
  TARN_HOST_DEVICE int input_read_by(int number, int output, int tap) const {
    const Axis& axis = axes[number];
    const int input = output * axis.stride + tap * axis.dilation - axis.pad;
    return input < axis.input && input >= 0 ? input : -1;
  }
  TARN_HOST_DEVICE int output_reading(int number, int input, int tap) const {
    const Axis& axis = axes[number];
    int64_t output = input + axis.pad - tap * axis.dilation;
    return output >= 0 && strides[number].divmod(output) == 0 && output < axis.output ? static_cast<int>(output) : -1;
  }
};

/// The forward pass, with a thread for each output, or the input gradient, with one for each input.
template <bool IsForward>
struct Correlate {
  Geometry g;
  bool relu;
  const float *source, *kernel, *bias;
  float* target;

  TARN_HOST_DEVICE int other(int axis, int own, int tap) const {
    return IsForward ? g.input_read_by(axis, own, tap) : g.output_reading(axis, own, tap);
  }

  TARN_HOST_DEVICE void operator()(int64_t element) const {
    int64_t position = element;
    const int64_t own = (IsForward ? g.filters : g.channels).divmod(position);
    const Position at = Geometry::position(IsForward ? g.outputs : g.inputs, position);
    int64_t group = own;
    const int64_t member = (IsForward ? g.group_filters : g.group_channels).divmod(group);
    const int64_t set = Geometry::quotient(at.sample, g.batch);
    const int64_t filters = g.filters.value();
    const int64_t depth = (IsForward ? g.group_channels : g.group_filters).value();
    const float* weights = kernel + set * g.kernel_size + (IsForward ? own : member * filters + group * depth);

    float total = bias != nullptr ? bias[set * filters + own] : 0;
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
          total += values[0] * tap[0];
          for (int64_t d = 1; d < depth; ++d) total += values[d] * tap[IsForward ? d * filters : d];
        }
      }
    }
    target[element] = relu && total < 0 ? 0 : total;
  }
};

/// A term is one row of one sample's output, which spreads the cost of finding it.
struct FilterSums : FloatSum {
  Geometry g;
  const float *x, *dy;
  float* dkernel;

  struct Terms {
    const FilterSums& sums;
    Position tap;  ///< Its `sample` is the set.
    int64_t channel;
    int64_t filter;

    TARN_HOST_DEVICE float operator()(int64_t row) const {
      const Geometry& g = sums.g;
      const auto y = static_cast<int>(g.outputs[1].divmod(row));
      const auto z = static_cast<int>(g.outputs[0].divmod(row));
      const Position from{tap.sample * g.batch.value() + row, g.input_read_by(0, z, tap.z),
                          g.input_read_by(1, y, tap.y), 0};
      if (from.z < 0 || from.y < 0) return 0;
      const float* inputs = sums.x + Geometry::flat(g.inputs, from) * g.channels.value() + channel;
      const float* upstream = sums.dy + Geometry::flat(g.outputs, {from.sample, z, y, 0}) * g.filters.value() + filter;
      float total = 0;
      for (int output = 0; output < g.axes[2].output; ++output) {
        const int input = g.input_read_by(2, output, tap.x);
        total += input < 0 ? 0 : inputs[input * g.channels.value()] * upstream[output * g.filters.value()];
      }
      return total;
    }
  };

  TARN_HOST_DEVICE Terms terms(int64_t weight) const {
    const int64_t filter = g.filters.divmod(weight);
    const int64_t member = g.group_channels.divmod(weight);
    return {*this, Geometry::position(g.taps, weight),
            Geometry::quotient(filter, g.group_filters) * g.group_channels.value() + member, filter};
  }
  TARN_HOST_DEVICE void finish(int64_t weight, float total) const { dkernel[weight] = total; }
};

struct AddBias {
  Divisor filters;
  const float* bias;
  bool relu;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t i) const {
    int64_t pixel = i;
    const float value = y[i] + (bias != nullptr ? bias[filters.divmod(pixel)] : 0);
    y[i] = relu && value < 0 ? 0 : value;
  }
};

}  // namespace

void direct_conv(Context& context, const ConvGeometry& g, bool relu, const float* x, const float* kernel,
                 const float* bias, float* y) {
  launch(context, g.sets * g.batch * g.output_cells() * g.filters,
         Correlate<true>{Geometry(g), relu, x, kernel, bias, y});
}

void direct_input_gradient(Context& context, const ConvGeometry& g, const float* dy, const float* kernel, float* dx) {
  launch(context, g.sets * g.batch * g.input_cells() * g.channels,
         Correlate<false>{Geometry(g), false, dy, kernel, nullptr, dx});
}

void direct_filter_gradient(Context& context, const ConvGeometry& g, const float* x, const float* dy, float* dkernel) {
  const FoldShape shape{g.sets * g.kernel_size(), g.batch * g.axes[0].output * g.axes[1].output, g.filters,
                        g.axes[2].output};
  launch_fold(context, shape, FilterSums{{}, Geometry(g), x, dy, dkernel});
}

void add_bias(Context& context, int64_t count, int64_t filters, const float* bias, bool relu, float* y) {
  if (bias != nullptr || relu) launch(context, count, AddBias{filters, bias, relu, y});
}

}  // namespace tarn::cuda
