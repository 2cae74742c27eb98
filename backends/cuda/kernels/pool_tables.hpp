// A PoolGeometry on the device.
#pragma once

#include <bit>

#include "backends/cuda/kernels/launch.hpp"

namespace tarn::cuda {

/// A run of positions or of windows. For a window, `divisor` is its own; the other kind leaves it unused.
struct Span {
  int32_t first;
  int32_t count;
  float divisor;
};

/// A box of spans in one channel of one sample. `origin` is where its position 0 lies on the other side of the pooling.
struct Box {
  int64_t origin;
  Span z, y, x;
};

/// One side of a pooling, and for each of its positions the span that it meets on the other side.
struct PoolSide {
  Divisor channels;
  std::array<Divisor, 3> sizes;
  std::array<const Span*, 3> spans;
  int64_t other_sample;

  /// `cell` gets the element's place among the flattened spatial axes.
  TARN_HOST_DEVICE Box box(int64_t element, int64_t* cell = nullptr) const {
    const int64_t channel = channels.divmod(element);
    const int64_t x = sizes[2].divmod(element);
    const int64_t y = sizes[1].divmod(element);
    const int64_t z = sizes[0].divmod(element);
    if (cell != nullptr) *cell = (z * sizes[1].value() + y) * sizes[2].value() + x;
    return {element * other_sample + channel, spans[0][z], spans[1][y], spans[2][x]};
  }

  /// The flat index of a position on this side.
  TARN_HOST_DEVICE int64_t cell(int64_t z, int64_t y, int64_t x) const {
    return (z * sizes[1].value() + y) * sizes[2].value() + x;
  }
};

struct PoolTables {
  PoolSide outputs;  ///< Its spans are the windows.
  PoolSide inputs;   ///< Its spans run from the first window that holds a position to the last.
  std::array<int32_t, 3> steps{};
  std::array<Divisor, 3> longest;  ///< The most taps that a window has along each axis.

  PoolTables(Context& context, const PoolGeometry& g) {
    // Each axis has a Span for each output and then one for each input, as three entries: first, count and divisor.
    std::vector<int32_t> entries;
    std::array<size_t, 6> starts{};
    for (int number = 0; number < 3; ++number) {
      const PoolAxis& axis = g.axes[number];
      outputs.sizes[number] = narrow(axis.output_size(), "a pooled axis");
      inputs.sizes[number] = narrow(axis.input_size, "a pooled axis");
      steps[number] = static_cast<int32_t>(std::min(axis.step, axis.input_size));
      starts[number] = entries.size();
      starts[3 + number] = entries.size() + 3 * axis.windows.size();
      entries.resize(starts[3 + number] + 3 * axis.input_size);
      for (int32_t o = 0; o < axis.output_size(); ++o) {
        const Window& window = axis.windows[o];
        int32_t* own = &entries[starts[number] + int64_t{3} * o];
        own[0] = static_cast<int32_t>(window.start);
        own[1] = static_cast<int32_t>(window.count);
        own[2] = std::bit_cast<int32_t>(static_cast<float>(window.divisor));
        if (window.count > longest[number].value()) longest[number] = window.count;
        for (int64_t tap = 0; tap < window.count; ++tap) {
          int32_t* cover = &entries[starts[3 + number] + 3 * (window.start + tap * axis.step)];
          if (cover[1] == 0) cover[0] = o;
          cover[1] = o + 1 - cover[0];
        }
      }
    }
    const int32_t* table = context.table(entries);
    for (int number = 0; number < 3; ++number) {
      outputs.spans[number] = reinterpret_cast<const Span*>(table + starts[number]);
      inputs.spans[number] = reinterpret_cast<const Span*>(table + starts[3 + number]);
    }
    outputs.channels = g.channels;
    inputs.channels = g.channels;
    outputs.other_sample = g.input_cells() * g.channels;
    inputs.other_sample = g.output_cells() * g.channels;
  }

  int64_t most_taps() const { return longest[0].value() * longest[1].value() * longest[2].value(); }

  /// The input position under a tap of a window.
  TARN_HOST_DEVICE int64_t tap_cell(const Box& window, int z, int y, int x) const {
    return inputs.cell(window.z.first + z * steps[0], window.y.first + y * steps[1], window.x.first + x * steps[2]);
  }
};

}  // namespace tarn::cuda
