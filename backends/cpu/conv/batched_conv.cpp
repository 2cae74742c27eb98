// Direct convolution with the pixels of all samples as the rows of one product. A Dense layer and a 1x1 convolution are
// just that product. Threads share out filters or pixels, whichever is the larger part, and never hold copies of a
// gradient.

#include "backends/cpu/conv/algorithms.hpp"
#include "backends/cpu/conv/padded_sample.hpp"
#include "backends/cpu/kernels/matmul.hpp"

namespace tarn::cpu {
namespace {

/// A layer whose samples have fewer pixels than this must see many samples to repay the loading of its weights.
constexpr int64_t least_pixels_for_tiles = 16;
/// Unless the weights stay in the first-level cache.
constexpr int64_t tiny_weights = 4 << 10;

class BatchTables {
 protected:
  explicit BatchTables(const ConvGeometry& geometry) : g_(geometry), layout_(g_), taps_(layout_.tap_offsets()) {
    const std::vector<int64_t> outputs = layout_.output_offsets();
    for (int64_t sample = 0; sample < g_.batch; ++sample) {
      for (const int64_t output : outputs) pixels_.push_back(sample * layout_.size() + output);
    }
    for (const int64_t tap : taps_) {
      for (int64_t c = 0; c < g_.channels; ++c) patch_.push_back(tap + c);
    }
  }

  bool is_small() const {
    const bool has_many_pixels = g_.output_cells() >= least_pixels_for_tiles;
    return g_.kernel_size() <= (has_many_pixels ? large_weights() : tiny_weights);
  }

  /// A call has at most the samples that the plan was made for.
  std::span<const int64_t> pixels_of(int64_t batch) const {
    return std::span(pixels_).first(batch * g_.output_cells());
  }
  int64_t sample_size() const { return g_.input_cells() * g_.channels; }
  int64_t padded_size(int64_t batch) const { return layout_.is_padded() ? batch * layout_.size() : 0; }

  /// The samples inside their padding: where they lie, or copied into `room`.
  const float* padded(const float* x, int64_t batch, float* room) const {
    if (!layout_.is_padded()) return x;
    parallel_for(batch, layout_.size(), [&](Share share) {
      for (int64_t sample = share.begin; sample < share.end; ++sample)
        layout_.pad(x + sample * sample_size(), room + sample * layout_.size());
    });
    return room;
  }

  const ConvGeometry g_;
  const PaddedLayout layout_;
  const std::vector<int64_t> taps_;
  std::vector<int64_t> pixels_;  ///< Where each output's patch starts in the padded samples.
  std::vector<int64_t> patch_;   ///< From there to each entry, in the kernel's order.
  const std::vector<int64_t> output_rows_ = even_offsets(g_.batch * g_.output_cells(), g_.filters);
};

class BatchedConv final : public ConvPlan, BatchTables {
 public:
  explicit BatchedConv(const ConvRequest& request)
      : BatchTables(request.g), request_(request), packs_(is_small() || !request.weights_change) {}

  std::string algorithm() const override { return "product"; }
  bool suits_tiles() const override { return is_small(); }
  bool takes_cap() const override { return true; }
  int64_t packed_size() const override { return packs_ ? panels_.size() : 0; }
  std::string packing() const override { return request_.is_flipped ? "panels, flipped" : "panels"; }

  void pack(const float* kernel, float* packed) const override {
    for (int64_t tap = 0; tap < g_.taps(); ++tap)
      panels_.pack(request_.tap(kernel, tap), {tap * g_.channels, (tap + 1) * g_.channels}, packed);
  }

  void run(const ConvCall& call) const override {
    const Scratch<float> room(padded_size(call.batch));
    const PanelProduct product{.a = padded(call.x, call.batch, room.data()),
                               .a_rows = pixels_of(call.batch),
                               .a_depth = patch_,
                               .columns = g_.filters,
                               .c = call.y,
                               .c_rows = output_rows_.data(),
                               .bias = call.bias,
                               .relu = call.relu,
                               .cap = call.cap};
    const int64_t rows = std::ssize(product.a_rows);
    const int parts = part_count(rows, g_.filters + g_.kernel_size() / 8);
    if (packs_ && call.epilogue != nullptr && is_small() && rows >= parts * least_pixels_for_tiles) {
      parallel_parts(parts, rows, [&](Share own) { multiply_and_finish(call, product, own); });
      return;
    }
    if (packs_) {
      panels_.multiply_in_parallel(call.packed, product);
    } else if (!request_.is_flipped) {
      multiply_in_parallel(product, request_.tap(call.packed, 0));
    } else {
      for (int64_t tap = 0; tap < g_.taps(); ++tap)
        multiply_in_parallel(of_tap(product, tap), request_.tap(call.packed, tap));
    }
    call.finish_in_parallel(rows * g_.filters);
  }

 private:
  void multiply_and_finish(const ConvCall& call, const PanelProduct& product, Share rows) const {
    constexpr int64_t whole_tiles = 24;  // A multiple of each height of register tile.
    constexpr int64_t first_level_floats = 4 << 10;
    const int64_t block = round_up(ceil_divide(first_level_floats, g_.filters), whole_tiles);
    for (int64_t first = rows.begin; first < rows.end; first += block) {
      const int64_t end = std::min(rows.end, first + block);
      panels_.multiply(call.packed, rows_of(product, first, end));
      call.finish(first * g_.filters, end * g_.filters);
    }
  }

  PanelProduct of_tap(PanelProduct product, int64_t tap) const {
    product.a_depth = product.a_depth.subspan(tap * g_.channels, g_.channels);
    product.accumulate = tap > 0;
    product.bias = tap == 0 ? product.bias : nullptr;
    product.relu = product.relu && tap + 1 == g_.taps();
    return product;
  }

  ConvRequest request_;
  bool packs_;
  Panels panels_{std::ssize(patch_), g_.filters};
};

/// For each tap, patches += upstream x kernel^T. Within one tap no two outputs meet in the same pixel.
class BatchedInputGradient final : public ConvPlan, BatchTables {
 public:
  explicit BatchedInputGradient(const ConvRequest& request) : BatchTables(request.g), packs_(!request.weights_change) {}

  std::string algorithm() const override { return "product"; }
  bool suits_tiles() const override { return is_small(); }
  bool takes_bias_and_relu() const override { return false; }
  int64_t packed_size() const override { return packs_ ? g_.taps() * panels_.size() : 0; }
  std::string packing() const override { return "panels of each transposed tap"; }

  void pack(const float* kernel, float* packed) const override {
    for (int64_t tap = 0; tap < g_.taps(); ++tap)
      panels_.pack(transposed_tap(kernel, tap), packed + tap * panels_.size());
  }

  void run(const ConvCall& call) const override {
    const Scratch<float> room(padded_size(call.batch));
    float* sums = layout_.is_padded() ? room.data() : call.y;
    parallel_for(call.batch * layout_.size(), 1, [&](Share own) { std::fill(sums + own.begin, sums + own.end, 0.0F); });
    for (int64_t tap = 0; tap < g_.taps(); ++tap) {
      const PanelProduct product{.a = call.x,
                                 .a_rows = std::span(output_rows_).first(call.batch * g_.output_cells()),
                                 .a_depth = filters_,
                                 .columns = g_.channels,
                                 .c = sums + taps_[tap],
                                 .c_rows = pixels_.data(),
                                 .accumulate = true};
      if (packs_) {
        panels_.multiply_in_parallel(call.packed + tap * panels_.size(), product);
      } else {
        multiply_in_parallel(product, transposed_tap(call.packed, tap));
      }
    }
    parallel_for(call.batch, layout_.size(), [&](Share share) {
      for (int64_t sample = share.begin; sample < share.end && layout_.is_padded(); ++sample)
        layout_.unpad(sums + sample * layout_.size(), call.y + sample * sample_size());
      call.finish(share.begin * sample_size(), share.end * sample_size());
    });
  }

 private:
  MatrixView transposed_tap(const float* kernel, int64_t tap) const {
    return {kernel + tap * g_.channels * g_.filters, 1, g_.filters};
  }

  bool packs_;
  Panels panels_{g_.filters, g_.channels};
  std::vector<int64_t> filters_ = even_offsets(g_.filters, 1);
};

/// kernel = patches^T x upstream.
class BatchedFilterGradient final : public FilterPlan, BatchTables {
 public:
  explicit BatchedFilterGradient(const ConvGeometry& geometry) : BatchTables(geometry) {}

  std::string algorithm() const override { return "product"; }
  bool suits_tiles() const override { return is_small(); }
  int64_t sums_size() const override { return g_.kernel_size(); }

  void sum(const FilterCall& call) const override {
    const Scratch<float> room(padded_size(call.batch));
    const std::span<const int64_t> pixels = pixels_of(call.batch);
    PanelProduct product{.a = padded(call.x, call.batch, room.data()),
                         .a_rows = patch_,
                         .a_depth = pixels,
                         .columns = g_.filters,
                         .c = call.sums,
                         .c_rows = kernel_rows_.data(),
                         .accumulate = call.adds};
    const MatrixView upstream{call.dy, g_.filters, 1};
    if (!is_small() || part_count(std::ssize(pixels), g_.kernel_size() / 8 + 1) == 1) {
      multiply_in_parallel(product, upstream);
      return;
    }
    // Small sums are cheap to merge, and each thread then reads only its own pixels.
    parallel_sum(std::ssize(pixels), g_.kernel_size() / 8 + 1, call.sums, sums_size(), call.adds,
                 [&](Share own, float* sums) {
                   PanelProduct part = product;
                   part.a_depth = pixels.subspan(own.begin, own.end - own.begin);
                   part.c = sums;
                   part.accumulate = true;
                   multiply_unpacked(part, upstream.from(own.begin, 0), {0, g_.filters});
                 });
  }

 private:
  std::vector<int64_t> kernel_rows_ = even_offsets(std::ssize(patch_), g_.filters);
};

}  // namespace

std::unique_ptr<ConvPlan> batched_conv(const ConvRequest& request) { return std::make_unique<BatchedConv>(request); }
std::unique_ptr<ConvPlan> batched_input_gradient(const ConvRequest& request) {
  return std::make_unique<BatchedInputGradient>(request);
}
std::unique_ptr<FilterPlan> batched_filter_gradient(const ConvGeometry& g) {
  return std::make_unique<BatchedFilterGradient>(g);
}

}  // namespace tarn::cpu
