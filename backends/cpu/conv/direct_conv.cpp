// Direct convolution: each pass is a panel product that reads the image through offset tables. It is im2col
// without the copy: entry k of the patch of output pixel i is input[outputs[i] + patch[k]].

#include "backends/cpu/conv/algorithms.hpp"
#include "backends/cpu/conv/padded_sample.hpp"
#include "backends/cpu/kernels/matmul.hpp"

namespace tarn::cpu {
namespace {

/// Pixels per product, so that their inputs stay in cache while each panel of weights passes over them.
constexpr int64_t pixel_block = 240;

struct DirectTables : ConvTables {
  /// From a pixel's offset to each entry of its patch, in the kernel's order: (taps, channels of a group).
  std::vector<int64_t> patch;
  std::vector<int64_t> pixel_rows;
  std::vector<int64_t> filters;
  int64_t pixel_cost;  ///< In floats touched.

  explicit DirectTables(const ConvGeometry& geometry)
      : ConvTables(geometry),
        pixel_rows(even_offsets(std::min(pixel_block, g.output_cells()), g.filters)),
        filters(even_offsets(g.group_filters(), 1)),
        pixel_cost(g.filters + g.kernel_size() / 8) {
    patch.reserve(g.taps() * g.group_channels());
    for (const int64_t tap : taps) {
      for (int64_t c = 0; c < g.group_channels(); ++c) patch.push_back(tap + c);
    }
  }
};

/// outputs = patches x kernel.
class DirectConv final : public ConvPlan, DirectTables {
 public:
  explicit DirectConv(const ConvRequest& request) : DirectTables(request.g), request_(request) {}

  std::string algorithm() const override { return "direct"; }
  bool takes_cap() const override { return true; }
  std::string packing() const override { return request_.is_flipped ? "panels, flipped" : "panels"; }
  int64_t packed_size() const override { return g.groups * panels_.size(); }

  void pack(const float* kernel, float* packed) const override {
    for (int64_t group = 0; group < g.groups; ++group) {
      for (int64_t tap = 0; tap < g.taps(); ++tap) {
        const Share rows{tap * g.group_channels(), (tap + 1) * g.group_channels()};
        panels_.pack(request_.tap(kernel, tap).from(0, group * g.group_filters()), rows,
                     packed + group * panels_.size());
      }
    }
  }

  void run(const ConvCall& call) const override {
    parallel_for(call.batch * g.output_cells(), pixel_cost, [&](Share share) {
      Finisher finisher(call, share.begin * g.filters);
      for_each_block(share, call.x, pixel_block,
                     [&](const float* input, std::span<const int64_t> pixels, int64_t output) {
                       for (int64_t group = 0; group < g.groups; ++group) {
                         const int64_t filter = group * g.group_filters();
                         panels_.multiply(call.packed + group * panels_.size(),
                                          {.a = input + group * g.group_channels(),
                                           .a_rows = pixels,
                                           .a_depth = patch,
                                           .c = call.y + output + filter,
                                           .c_rows = pixel_rows.data(),
                                           .bias = call.bias != nullptr ? call.bias + filter : nullptr,
                                           .relu = call.relu,
                                           .cap = call.cap});
                       }
                       const int64_t end = output + std::ssize(pixels) * g.filters;
                       finisher.reach(end, end == share.end * g.filters);
                     });
    });
  }

 private:
  ConvRequest request_;
  Panels panels_{std::ssize(patch), g.group_filters()};
};

/// patches += upstream x kernel^T, added straight into the image. Neighbouring taps are one run of memory in a
/// channels-last row, so few channels still fill a vector, and strides and padding waste no arithmetic.
class DirectInputGradient final : public ConvPlan, DirectTables {
 public:
  using DirectTables::DirectTables;

  std::string algorithm() const override { return "direct"; }
  bool takes_bias_and_relu() const override { return tiles_the_image(); }
  std::string packing() const override { return "transposed, in runs of " + std::to_string(taps_per_run_); }
  int64_t packed_size() const override { return g.groups * g.taps() / taps_per_run_ * panels_.size(); }

  void pack(const float* kernel, float* packed) const override {
    for_each_run([&](int64_t group, int64_t tap, int64_t at) {
      panels_.pack({kernel + tap * g.group_channels() * g.filters + group * g.group_filters(), 1, g.filters},
                   packed + at);
    });
  }

  void run(const ConvCall& call) const override {
    if (tiles_the_image()) {
      write_windows(call);
      return;
    }
    const int64_t sample_size = g.input_cells() * g.channels;
    parallel_for(call.batch, g.output_cells() * pixel_cost, [&](Share share) {
      PaddedSample padded(layout);
      for (int64_t sample = share.begin; sample < share.end; ++sample) {
        padded.accumulate_into(call.y + sample * sample_size, [&](float* sums) {
          add_pixels(call.x + sample * g.output_cells() * g.filters, call.packed, {0, g.output_cells()},
                     {.c = sums, .accumulate = true});
        });
        call.finish(sample * sample_size, (sample + 1) * sample_size);
      }
    });
  }

 private:
  /// Calls visit(group, first tap, offset in the packed weights).
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    for (int64_t group = 0, at = 0; group < g.groups; ++group) {
      for (int64_t tap = 0; tap < g.taps(); tap += taps_per_run_) {
        visit(group, tap, at);
        at += panels_.size();
      }
    }
  }

  /// Whether each pixel of the image lies in exactly one window, as when a U-Net doubles its size.
  bool tiles_the_image() const {
    const auto is_tiled = [](const ConvAxis& axis) {
      return axis.kernel == axis.stride && axis.dilation == 1 && axis.pad == 0 &&
             axis.output * axis.stride == axis.input;
    };
    return g.groups == 1 && std::ranges::all_of(g.axes, is_tiled);
  }

  /// Nothing overlaps then, so there is nothing to add up, and threads can share a sample.
  void write_windows(const ConvCall& call) const {
    const Scratch<float> bias(taps_per_run_ * g.channels, 0.0F);
    for (int64_t tap = 0; call.bias != nullptr && tap < taps_per_run_; ++tap)
      std::copy_n(call.bias, g.channels, &bias[tap * g.channels]);
    const int64_t pixels = g.output_cells();
    parallel_for(call.batch * pixels, pixel_cost, [&](Share share) {
      for (int64_t sample = share.begin / pixels; sample * pixels < share.end; ++sample) {
        const Share own{std::max<int64_t>(share.begin - sample * pixels, 0),
                        std::min(share.end - sample * pixels, pixels)};
        add_pixels(call.x + sample * pixels * g.filters, call.packed, own,
                   {.c = call.y + sample * layout.size(), .bias = bias.data(), .relu = call.relu});
      }
    });
    call.finish_in_parallel(call.batch * layout.size());
  }

  /// For some pixels of one sample. `target` has the padded image as c, and says how to write to it.
  void add_pixels(const float* upstream, const float* packed, Share pixels, const PanelProduct& target) const {
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += pixel_block) {
      for_each_run([&](int64_t group, int64_t tap, int64_t at) {
        PanelProduct product = target;
        product.a = upstream + pixel * g.filters + group * g.group_filters();
        product.a_rows = std::span(pixel_rows).first(std::min(pixel_block, pixels.end - pixel));
        product.a_depth = filters;
        product.c += taps[tap] + group * g.group_channels();
        product.c_rows = &outputs[pixel];
        panels_.multiply(packed + at, product);
      });
    }
  }

  int64_t taps_per_run_ = g.groups == 1 && g.axes[2].dilation == 1 ? g.axes[2].kernel : 1;
  Panels panels_{g.group_filters(), taps_per_run_* g.group_channels()};
};

/// kernel += patches^T x upstream: the forward pass with its two tables swapped.
class DirectFilterGradient final : public ItemwiseFilterPlan, DirectTables {
 public:
  using DirectTables::DirectTables;

  std::string algorithm() const override { return "direct"; }
  int64_t sums_size() const override { return g.kernel_size(); }
  int64_t items() const override { return g.output_cells(); }

  void add(Share items, const float* x, const float* dy, float* sums) const override {
    constexpr int64_t upstream_floats = 4096;  // So many stay in L1.
    constexpr int64_t fewest_pixels = 64;
    constexpr int64_t most_pixels = 256;
    const int64_t block = std::clamp(upstream_floats / g.filters, fewest_pixels, most_pixels);
    for_each_block(items, x, block, [&](const float* input, std::span<const int64_t> pixels, int64_t output) {
      for (int64_t group = 0; group < g.groups; ++group) {
        multiply_panel({.a = input + group * g.group_channels(),
                        .a_rows = patch,
                        .a_depth = pixels,
                        .b = dy + output + group * g.group_filters(),
                        .b_pitch = g.filters,
                        .columns = g.group_filters(),
                        .c = sums + group * g.group_filters(),
                        .c_rows = kernel_rows_.data(),
                        .accumulate = true});
      }
    });
  }

 private:
  std::vector<int64_t> kernel_rows_ = even_offsets(std::ssize(patch), g.filters);
};

}  // namespace

std::unique_ptr<ConvPlan> direct_conv(const ConvRequest& request) { return std::make_unique<DirectConv>(request); }
std::unique_ptr<ConvPlan> direct_input_gradient(const ConvRequest& request) {
  return std::make_unique<DirectInputGradient>(request.g);
}
std::unique_ptr<FilterPlan> direct_filter_gradient(const ConvGeometry& g) {
  return std::make_unique<DirectFilterGradient>(g);
}

}  // namespace tarn::cpu
