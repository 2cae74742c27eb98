// Direct convolution: each pass is a panel product that reads the image through offset tables.

#include <deque>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cpu/depthwise.hpp"
#include "backends/cpu/padded_sample.hpp"
#include "backends/cpu/panel.hpp"
#include "backends/cpu/parallel.hpp"

namespace tarn::cpu {
namespace {

/// Pixels per product, so that their inputs stay in cache while each panel of weights passes over them.
constexpr int64_t pixel_block = 240;

/// The cost of one output pixel, in floats touched.
int64_t pixel_cost(const ConvGeometry& g) { return g.filters + g.kernel_size() / 8; }

/// From a pixel's offset to each entry of its patch, in the kernel's order: (taps, channels of a group).
std::vector<int64_t> patch_offsets(const ConvGeometry& g, const PaddedLayout& layout) {
  std::vector<int64_t> offsets;
  offsets.reserve(g.taps() * g.group_channels());
  for (const int64_t tap : layout.tap_offsets()) {
    for (int64_t c = 0; c < g.group_channels(); ++c) offsets.push_back(tap + c);
  }
  return offsets;
}

/// outputs = patches x kernel.
void direct_conv(const ConvGeometry& g, bool relu, const float* x, const float* kernel, const float* bias, float* y) {
  const PaddedLayout layout(g);
  const std::vector<int64_t> outputs = layout.output_offsets();
  const std::vector<int64_t> patch = patch_offsets(g, layout);
  const std::vector<int64_t> y_rows = even_offsets(std::min(pixel_block, g.output_cells()), g.filters);
  const std::vector<int64_t> filters = even_offsets(g.group_filters(), 1);
  std::deque<PackedMatrix> weights;
  for (int64_t group = 0; group < g.groups; ++group) {
    weights.emplace_back(kernel + group * g.group_filters(), std::ssize(patch), g.filters, filters);
  }
  parallel_for(g.batch * g.output_cells(), pixel_cost(g), [&](Share share) {
    PaddedSample padded(layout);
    for_each_sample(share.begin, share.end, g.output_cells(), [&](int64_t sample, int64_t first, int64_t count) {
      const float* input = padded.holding(x + sample * g.input_cells() * g.channels);
      for (int64_t pixel = first; pixel < first + count; pixel += pixel_block) {
        for (int64_t group = 0; group < g.groups; ++group) {
          const int64_t filter = group * g.group_filters();
          weights[group].multiply(
              {.a = input + group * g.group_channels(),
               .a_rows = std::span(outputs).subspan(pixel, std::min(pixel_block, first + count - pixel)),
               .a_depth = patch,
               .c = y + (sample * g.output_cells() + pixel) * g.filters + filter,
               .c_rows = y_rows.data(),
               .bias = bias != nullptr ? bias + filter : nullptr,
               .relu = relu});
        }
      }
    });
  });
}

/// patches += upstream x kernel^T, added straight into the image. Neighbouring taps are one run of memory in a
/// channels-last row, so few channels still fill a vector, and strides and padding waste no arithmetic.
void direct_input_gradient(const ConvGeometry& g, const float* dy, const float* kernel, float* dx) {
  const PaddedLayout layout(g);
  const std::vector<int64_t> outputs = layout.output_offsets();
  const std::vector<int64_t> taps = layout.tap_offsets();
  const int64_t taps_per_run = g.groups == 1 && g.axes[2].dilation == 1 ? g.axes[2].kernel : 1;
  const std::vector<int64_t> run = even_offsets(taps_per_run * g.group_channels(), g.filters);
  const std::vector<int64_t> dy_rows = even_offsets(std::min(pixel_block, g.output_cells()), g.filters);
  const std::vector<int64_t> filters = even_offsets(g.group_filters(), 1);
  std::deque<PackedMatrix> weights;
  for (int64_t group = 0; group < g.groups; ++group) {
    for (int64_t tap = 0; tap < g.taps(); tap += taps_per_run) {
      weights.emplace_back(kernel + tap * g.group_channels() * g.filters + group * g.group_filters(), g.group_filters(),
                           1, run);
    }
  }
  const auto add_sample = [&](const float* upstream, float* sums) {
    for (int64_t pixel = 0; pixel < g.output_cells(); pixel += pixel_block) {
      auto matrix = weights.begin();
      for (int64_t group = 0; group < g.groups; ++group) {
        for (int64_t tap = 0; tap < g.taps(); tap += taps_per_run, ++matrix) {
          matrix->multiply({.a = upstream + pixel * g.filters + group * g.group_filters(),
                            .a_rows = std::span(dy_rows).first(std::min(pixel_block, g.output_cells() - pixel)),
                            .a_depth = filters,
                            .c = sums + taps[tap] + group * g.group_channels(),
                            .c_rows = &outputs[pixel],
                            .accumulate = true});
        }
      }
    }
  };
  parallel_for(g.batch, g.output_cells() * pixel_cost(g), [&](Share share) {
    PaddedSample padded(layout);
    for (int64_t sample = share.begin; sample < share.end; ++sample) {
      padded.accumulate_into(dx + sample * g.input_cells() * g.channels,
                             [&](float* sums) { add_sample(dy + sample * g.output_cells() * g.filters, sums); });
    }
  });
}

/// kernel += patches^T x upstream: the forward pass with its two tables swapped.
void direct_filter_gradient(const ConvGeometry& g, const float* x, const float* dy, float* dkernel) {
  const PaddedLayout layout(g);
  const std::vector<int64_t> outputs = layout.output_offsets();
  const std::vector<int64_t> patch = patch_offsets(g, layout);
  const std::vector<int64_t> kernel_rows = even_offsets(std::ssize(patch), g.filters);
  const int64_t block = std::clamp<int64_t>(4096 / g.filters, 64, 256);  // Pixels whose upstream stays in L1.
  parallel_sum(g.batch * g.output_cells(), pixel_cost(g), dkernel, g.kernel_size(), [&](Share share, float* sums) {
    PaddedSample padded(layout);
    for_each_sample(share.begin, share.end, g.output_cells(), [&](int64_t sample, int64_t first, int64_t count) {
      const float* input = padded.holding(x + sample * g.input_cells() * g.channels);
      for (int64_t pixel = first; pixel < first + count; pixel += block) {
        for (int64_t group = 0; group < g.groups; ++group) {
          multiply_panel({.a = input + group * g.group_channels(),
                          .a_rows = patch,
                          .a_depth = std::span(outputs).subspan(pixel, std::min(block, first + count - pixel)),
                          .b = dy + (sample * g.output_cells() + pixel) * g.filters + group * g.group_filters(),
                          .b_pitch = g.filters,
                          .columns = g.group_filters(),
                          .c = sums + group * g.group_filters(),
                          .c_rows = kernel_rows.data(),
                          .accumulate = true});
        }
      }
    });
  });
}

/// Calls pass(set, offset in the input, offset in the kernel, offset in the output) for each set of weights.
template <class Pass>
void for_each_set(const ConvGeometry& g, const Pass& pass) {
  parallel_for(g.sets, g.batch * g.output_cells() * pixel_cost(g), [&](Share share) {
    for (int64_t set = share.begin; set < share.end; ++set) {
      pass(set, set * g.batch * g.input_cells() * g.channels, set * g.kernel_size(),
           set * g.batch * g.output_cells() * g.filters);
    }
  });
}

}  // namespace

void CpuBackend::conv(const ConvGeometry& g, bool relu, In x, In kernel, In bias, Out y) {
  if (x.dtype != DType::float32) return Backend::conv(g, relu, x, kernel, bias, y);
  const auto pass = is_depthwise(g) ? depthwise_conv : direct_conv;
  for_each_set(g, [&](int64_t set, int64_t in, int64_t at, int64_t out) {
    pass(g, relu, x.as<float>() + in, kernel.as<float>() + at, bias ? bias.as<float>() + set * g.filters : nullptr,
         y.as<float>() + out);
  });
}

void CpuBackend::conv_input_gradient(const ConvGeometry& g, In dy, In kernel, Out dx) {
  if (dy.dtype != DType::float32) return Backend::conv_input_gradient(g, dy, kernel, dx);
  const auto pass = is_depthwise(g) ? depthwise_input_gradient : direct_input_gradient;
  for_each_set(g, [&](int64_t /*set*/, int64_t in, int64_t at, int64_t out) {
    pass(g, dy.as<float>() + out, kernel.as<float>() + at, dx.as<float>() + in);
  });
}

void CpuBackend::conv_filter_gradient(const ConvGeometry& g, In x, In dy, Out dkernel) {
  if (x.dtype != DType::float32) return Backend::conv_filter_gradient(g, x, dy, dkernel);
  const auto pass = is_depthwise(g) ? depthwise_filter_gradient : direct_filter_gradient;
  for_each_set(g, [&](int64_t /*set*/, int64_t in, int64_t at, int64_t out) {
    pass(g, x.as<float>() + in, dy.as<float>() + out, dkernel.as<float>() + at);
  });
}

}  // namespace tarn::cpu
