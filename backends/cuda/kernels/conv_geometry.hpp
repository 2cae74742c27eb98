// A ConvGeometry as kernels take it.
#pragma once

#include "backends/cuda/kernels/launch.hpp"

namespace tarn::cuda {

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

}  // namespace tarn::cuda
