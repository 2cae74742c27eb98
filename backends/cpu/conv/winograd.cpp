// Convolution as one matrix product for each point of a transformed tile:
//
//   outputs (tiles, filters) = inputs (tiles, channels) x weights (channels, filters)
//
// With small weights, a thread takes a block of tiles through transform, products and inverse transform while they are
// in the cache. Transformed weights are four times as large as a 3x3 kernel, so large ones never go to memory: all
// tiles are transformed first, and each thread then transforms a block of weights at a time for its own filters.
//
// Packed weights and their gradients are stored as (panel of filters, point, channel, filter of the panel).

#include "backends/cpu/conv/algorithms.hpp"
#include "backends/cpu/kernels/matmul.hpp"

namespace tarn::cpu {
namespace {

/// The rows of a register tile, in which the products take their tiles.
constexpr int64_t register_rows = 6;

std::vector<int64_t> first_outputs(const ConvAxis& axis, int64_t tile) {
  std::vector<int64_t> firsts;
  for (int64_t start = 0; start < axis.output; start += tile * axis.dilation) {
    for (int64_t phase = 0; phase < axis.dilation && start + phase < axis.output; ++phase)
      firsts.push_back(start + phase);
  }
  return firsts;
}

/// Calls visit(block) for blocks of about equal length, none longer than `most` rounded up to `multiple`.
template <class Visit>
void for_each_block(Share all, int64_t most, int64_t multiple, const Visit& visit) {
  const int64_t count = all.end - all.begin;
  const int64_t length = round_up(ceil_divide(count, ceil_divide(count, most)), multiple);
  for (int64_t first = all.begin; first < all.end; first += length)
    visit(Share{first, std::min(all.end, first + length)});
}

int64_t length_of(Share share) { return share.end - share.begin; }

/// Working memory for a matrix at each point.
class PointMatrices {
 public:
  PointMatrices(int64_t points, int64_t rows, int64_t row_pitch)
      // An odd number of cache lines, so that the points do not compete for the same few places in the cache.
      : point_pitch_(round_up(rows * row_pitch, 2 * cache_line_floats) + cache_line_floats),
        values_(points * point_pitch_) {}

  Transformed with_pitch(int64_t row_pitch) const { return {values_.data(), row_pitch, point_pitch_}; }

 private:
  int64_t point_pitch_;
  Scratch<float> values_;
};

/// What the three passes share.
class WinogradLayout {
 protected:
  WinogradLayout(const ConvGeometry& geometry, const TileKernels& kernels)
      : kernels_(kernels), grid_(geometry, kernels.shape) {}

  std::string name() const {
    const TileShape& shape = kernels_.shape;
    return shape.rows > 1 ? fmt::format("Winograd {}x{}", shape.rows, shape.columns)
                          : fmt::format("Winograd {}", shape.columns);
  }

  int64_t weights_size() const { return points_ * weight_rows_ * round_up(g_.filters, lanes_); }
  /// The transformed weights outgrow the second-level cache.
  bool has_large_weights() const {
    // Up to 1 MiB, staying in the sample loop is worth more: a tenth of vgg-b64's step on Zen 3, whose cache is half
    // that.
    constexpr int64_t least_large_floats = int64_t{1} << 18;
    return weights_size() > std::max(2 * large_weights(), least_large_floats);
  }
  int64_t padded_width(Share filters) const { return round_up(length_of(filters), lanes_); }

  template <class Visit>
  void for_each_panel(Share filters, const Visit& visit) const {
    for (int64_t first = filters.begin; first < filters.end; first += panel_)
      visit(Share{first, std::min(filters.end, first + panel_)});
  }

  Transformed panel_of(float* weights, Share filters) const {
    return {weights + filters.begin * points_ * weight_rows_, padded_width(filters),
            weight_rows_ * padded_width(filters)};
  }

  WeightBlock<float> block_of(float* dkernel, Share channels, Share filters) const {
    return {dkernel + channels.begin * g_.filters + filters.begin, g_.channels * g_.filters, g_.filters,
            length_of(channels), length_of(filters)};
  }

  /// On all threads.
  void transform_all_inputs(const float* x, Share tiles, Transformed inputs) const {
    parallel_for(length_of(tiles), 2 * points_ * g_.channels, [&](Share own) {
      kernels_.transform_inputs(grid_, x, {tiles.begin + own.begin, tiles.begin + own.end}, inputs.from(own.begin, 0));
    });
  }

  const TileKernels kernels_;
  const TileGrid grid_;
  const ConvGeometry& g_ = grid_.g;
  const int64_t points_ = kernels_.shape.points();
  const int64_t lanes_ = vector_lanes();
  const int64_t panel_ = panel_width();
  // Both are kept off powers of two, whose multiples would compete for the same places in the cache.
  const int64_t channel_pitch_ = round_up(g_.channels, lanes_) + (g_.channels % 64 == 0 ? cache_line_floats : 0);
  const int64_t weight_rows_ = g_.channels + (g_.channels % 16 == 0 ? 1 : 0);
};

class WinogradConv final : public ConvPlan, WinogradLayout {
 public:
  WinogradConv(const ConvRequest& request, const TileKernels& kernels)
      : WinogradLayout(request.g, kernels), request_(request) {
    // With more tiles than this, writing the weights out once is cheaper than transforming them for each block.
    constexpr int64_t most_streamed_tiles = 4 * streamed_tiles;
    streams_weights_ = request.weights_change && has_large_weights() && g_.batch * grid_.tiles() <= most_streamed_tiles;
  }

  std::string algorithm() const override { return name() + (streams_weights_ ? ", streamed" : ""); }
  bool suits_tiles() const override { return !has_large_weights(); }
  int64_t packed_size() const override { return streams_weights_ ? 0 : weights_size(); }
  std::string packing() const override { return name() + (request_.is_flipped ? ", flipped" : ""); }

  void pack(const float* kernel, float* packed) const override {
    parallel_columns(g_.filters, points_ * g_.channels, [&](Share own) {
      for_each_panel(own, [&](Share filters) {
        for_each_block({0, g_.channels}, streamed_channels, 1, [&](Share channels) {
          transform_weights(kernel, channels, filters, panel_of(packed, filters).from(channels.begin, 0));
        });
      });
    });
  }

  void run(const ConvCall& call) const override {
    const int64_t tiles = call.batch * grid_.tiles();
    const int64_t bands = tiles / grid_.band_tiles();
    const int parts = part_count(tiles, weights_size() / 8);
    // Then the weights are the larger part, and each thread should read only its share of them.
    const bool has_few_tiles = tiles <= few_tiles && g_.filters > panel_;
    const bool has_even_bands = bands % parts == 0 || bands >= 4 * int64_t{parts};
    if (streams_weights_) {
      run_streamed(call, tiles);
    } else if (has_few_tiles) {
      parallel_columns(g_.filters, tiles * points_ * g_.channels / 8, [&](Share filters) {
        run_packed(call, {0, tiles}, filters, false);
      });
    } else if (has_even_bands) {
      parallel_parts(parts, bands, [&](Share own) {
        run_packed(call, {own.begin * grid_.band_tiles(), own.end * grid_.band_tiles()}, {0, g_.filters}, true);
      });
      return;
    } else {
      parallel_parts(parts, tiles, [&](Share own) { run_packed(call, own, {0, g_.filters}, false); });
    }
    call.finish_in_parallel(grid_.outputs_before(tiles));
  }

 private:
  static constexpr int64_t few_tiles = 24;
  /// A block of weights, the products and their inputs then share a second-level cache.
  static constexpr int64_t streamed_channels = 32;
  static constexpr int64_t streamed_tiles = 36;

  void transform_weights(const float* kernel, Share channels, Share filters, Transformed to) const {
    const int64_t rows = length_of(channels);
    const int64_t columns = length_of(filters);
    if (!request_.is_flipped) {
      const float* first = request_.tap(kernel, 0).from(channels.begin, filters.begin).data;
      kernels_.transform_weights({first, g_.channels * g_.filters, g_.filters, rows, columns}, to);
      return;
    }
    const int64_t tap_pitch = rows * panel_ + cache_line_floats;
    const Scratch<float> taps(g_.taps() * tap_pitch);
    for (int64_t tap = 0; tap < g_.taps(); ++tap)
      copy_matrix(request_.tap(kernel, tap).from(channels.begin, filters.begin), rows, columns, &taps[tap * tap_pitch],
                  panel_);
    kernels_.transform_weights({taps.data(), tap_pitch, panel_, rows, columns}, to);
  }

  /// The channels that follow, or after the last of them the first of `next_filter`'s panel.
  void prefetch_next_block(const float* kernel, Share channels, Share filters, int64_t next_filter) const {
    const bool is_last = channels.end == g_.channels;
    const int64_t channel = is_last ? 0 : channels.end;
    const int64_t filter = is_last ? next_filter : filters.begin;
    PrefetchList& next = lookahead().weights;
    next.clear();
    for (int64_t tap = 0; tap < g_.taps() && filter < g_.filters; ++tap)
      list_block(next, request_.tap(kernel, tap).from(channel, filter), streamed_channels, panel_);
  }

  /// With `finishes`, the tiles are whole bands, and each gets its epilogue as soon as it is complete.
  void run_packed(const ConvCall& call, Share all_tiles, Share all_filters, bool finishes) const {
    // Weights that outgrow the first-level cache by far need more tiles to repay their loading.
    constexpr int64_t small_weights = 40'000;
    const int64_t most = weights_size() <= small_weights ? 2 * register_rows : 6 * register_rows;
    const int64_t rows = std::min(most, length_of(all_tiles));
    const PointMatrices input_memory(points_, rows, channel_pitch_);
    const PointMatrices product_memory(points_, rows, std::min(panel_, round_up(g_.filters, lanes_)));
    const Transformed inputs = input_memory.with_pitch(channel_pitch_);
    // A model's other layers push even middling weights out of the cache between one call and the next.
    const int64_t middling_weights = large_weights() / 4;
    const bool is_far = weights_size() > middling_weights && (has_large_weights() || length_of(all_tiles) <= most);
    Finisher finisher(call, grid_.outputs_before(all_tiles.begin));
    for_each_block(all_tiles, most, register_rows, [&](Share tiles) {
      kernels_.transform_inputs(grid_, call.x, tiles, inputs);
      for_each_panel(all_filters, [&](Share filters) {
        const Transformed products = product_memory.with_pitch(padded_width(filters));
        // The products only read the weights.
        const Transformed weights = panel_of(const_cast<float*>(call.packed), filters);
        multiply_points({inputs, 1, weights, products, length_of(tiles), g_.channels, padded_width(filters), points_,
                         false, is_far});
        kernels_.write_outputs(grid_, products, tiles, filters, call);
      });
      if (finishes) finisher.reach(grid_.outputs_before(tiles.end), tiles.end == all_tiles.end);
    });
  }

  void run_streamed(const ConvCall& call, int64_t tile_count) const {
    const PointMatrices input_memory(points_, tile_count, channel_pitch_);
    const Transformed inputs = input_memory.with_pitch(channel_pitch_);
    transform_all_inputs(call.x, {0, tile_count}, inputs);
    const int64_t blocks = ceil_divide(tile_count, streamed_tiles);
    const int64_t panels = ceil_divide(g_.filters, panel_);
    parallel_for(panels * blocks, points_ * g_.channels * panel_, [&](Share items) {
      const PointMatrices weight_memory(points_, streamed_channels, panel_);
      const PointMatrices product_memory(points_, ceil_divide(tile_count, blocks), panel_);
      for (int64_t item = items.begin; item < items.end; ++item) {
        const Share filters{item / blocks * panel_, std::min(g_.filters, (item / blocks + 1) * panel_)};
        const Share tiles{tile_count * (item % blocks) / blocks, tile_count * (item % blocks + 1) / blocks};
        const int64_t width = padded_width(filters);
        const Transformed weights = weight_memory.with_pitch(width);
        const Transformed products = product_memory.with_pitch(width);
        for_each_block({0, g_.channels}, streamed_channels, 1, [&](Share channels) {
          transform_weights(call.packed, channels, filters, weights);
          prefetch_next_block(call.packed, channels, filters, (item + 1) / blocks * panel_);
          multiply_points({inputs.from(tiles.begin, channels.begin), 1, weights, products, length_of(tiles),
                           length_of(channels), width, points_, channels.begin > 0});
        });
        kernels_.write_outputs(grid_, products, tiles, filters, call);
      }
    });
  }

  ConvRequest request_;
  bool streams_weights_ = false;
};

/// The transpose of the forward pass with respect to the transformed weights: inputs^T x upstream at each point.
class WinogradFilterGradient final : public ItemwiseFilterPlan, WinogradLayout {
 public:
  WinogradFilterGradient(const ConvGeometry& geometry, const TileKernels& kernels)
      : WinogradLayout(geometry, kernels) {}

  using WinogradLayout::has_large_weights;
  std::string algorithm() const override { return name(); }
  int64_t sums_size() const override { return weights_size(); }
  bool sums_are_final() const override { return false; }

  void finish(const float* sums, float* dkernel) const override {
    parallel_columns(g_.filters, points_ * g_.channels, [&](Share own) {
      for_each_panel(own, [&](Share filters) {
        // It only reads the sums.
        kernels_.write_gradient(panel_of(const_cast<float*>(sums), filters),
                                block_of(dkernel, {0, g_.channels}, filters), false);
      });
    });
  }

 private:
  int64_t items() const override { return grid_.tiles(); }

  void add(Share all_tiles, const float* x, const float* dy, float* sums) const override {
    constexpr int64_t most_tiles = 36;
    const int64_t rows = std::min(most_tiles, length_of(all_tiles));
    const PointMatrices input_memory(points_, rows, channel_pitch_);
    const PointMatrices upstream_memory(points_, rows, std::min(panel_, round_up(g_.filters, lanes_)));
    const Transformed inputs = input_memory.with_pitch(channel_pitch_);
    for_each_block(all_tiles, most_tiles, 1, [&](Share tiles) {
      kernels_.transform_inputs(grid_, x, tiles, inputs);
      for_each_panel({0, g_.filters}, [&](Share filters) {
        const Transformed upstream = upstream_memory.with_pitch(padded_width(filters));
        kernels_.transform_upstream(grid_, dy, tiles, filters, upstream);
        multiply_points({{inputs.data, 1, inputs.point_pitch},
                         channel_pitch_,
                         upstream,
                         panel_of(sums, filters),
                         g_.channels,
                         length_of(tiles),
                         padded_width(filters),
                         points_,
                         true});
      });
    });
  }
};

/// The same for large weights. Each block of the gradient has one owner, who sums it over many tiles and transforms it
/// back while it is in the cache, so there are no copies to merge.
class StreamedFilterGradient final : public FilterPlan, WinogradLayout {
 public:
  StreamedFilterGradient(const ConvGeometry& geometry, const TileKernels& kernels)
      : WinogradLayout(geometry, kernels) {}

  std::string algorithm() const override { return name() + ", streamed"; }
  bool suits_tiles() const override { return false; }
  int64_t sums_size() const override { return g_.kernel_size(); }

  void sum(const FilterCall& call) const override {
    const int64_t tile_count = call.batch * grid_.tiles();
    const PointMatrices input_memory(points_, std::min(most_tiles, tile_count), channel_pitch_);
    const Transformed inputs = input_memory.with_pitch(channel_pitch_);
    const int64_t channel_blocks = ceil_divide(g_.channels, block_channels);
    for_each_block({0, tile_count}, most_tiles, 1, [&](Share tiles) {
      transform_all_inputs(call.x, tiles, inputs);
      parallel_for(ceil_divide(g_.filters, panel_) * channel_blocks, points_ * block_channels * panel_,
                   [&](Share items) { sum_blocks(call, inputs, tiles, items); });
    });
  }

 private:
  static constexpr int64_t most_tiles = 64;
  static constexpr int64_t block_channels = 2 * register_rows;

  /// An item is a block of channels of a panel of filters.
  void sum_blocks(const FilterCall& call, Transformed inputs, Share tiles, Share items) const {
    const int64_t channel_blocks = ceil_divide(g_.channels, block_channels);
    const PointMatrices upstream_memory(points_, length_of(tiles), panel_);
    const PointMatrices sum_memory(points_, block_channels, panel_);
    for (int64_t item = items.begin; item < items.end; ++item) {
      const int64_t panel = item / channel_blocks;
      const int64_t block = item % channel_blocks;
      const Share filters{panel * panel_, std::min(g_.filters, (panel + 1) * panel_)};
      const Share channels{block * block_channels, std::min(g_.channels, (block + 1) * block_channels)};
      const Transformed upstream = upstream_memory.with_pitch(padded_width(filters));
      const Transformed sums = sum_memory.with_pitch(padded_width(filters));
      const WeightBlock<float> gradient = block_of(call.sums, channels, filters);
      PrefetchList& next = lookahead().weights;
      next.clear();
      for (int64_t tap = 0; tap < g_.taps(); ++tap)
        next.add_block(gradient.data + tap * gradient.tap_pitch, gradient.rows, gradient.columns, gradient.row_pitch);
      if (item == items.begin || block == 0) kernels_.transform_upstream(grid_, call.dy, tiles, filters, upstream);
      multiply_points({{inputs.data + channels.begin, 1, inputs.point_pitch},
                       channel_pitch_,
                       upstream,
                       sums,
                       length_of(channels),
                       length_of(tiles),
                       padded_width(filters),
                       points_});
      kernels_.write_gradient(sums, gradient, call.adds || tiles.begin > 0);
    }
  }
};

}  // namespace

TileGrid::TileGrid(const ConvGeometry& geometry, const TileShape& shape)
    : g(geometry),
      first_rows(first_outputs(g.axes[1], shape.rows)),
      first_columns(first_outputs(g.axes[2], shape.columns)),
      zeros(std::max(g.channels, g.filters) + vector_lanes()) {}

int64_t TileGrid::band_tiles() const {
  return g.axes[1].dilation == 1 ? std::ssize(first_columns) : std::ssize(first_rows) * std::ssize(first_columns);
}

int64_t TileGrid::outputs_before(int64_t tile) const {
  const int64_t tile_row = tile / band_tiles() * band_tiles() / std::ssize(first_columns);
  const int64_t row =
      tile_row / std::ssize(first_rows) * g.axes[1].output + first_rows[tile_row % std::ssize(first_rows)];
  return row * g.axes[2].output * g.filters;
}

std::unique_ptr<ConvPlan> winograd_conv(const ConvRequest& request, const TileKernels& kernels) {
  return std::make_unique<WinogradConv>(request, kernels);
}

std::unique_ptr<FilterPlan> winograd_filter_gradient(const ConvGeometry& g, const TileKernels& kernels) {
  auto plan = std::make_unique<WinogradFilterGradient>(g, kernels);
  if (plan->has_large_weights()) return std::make_unique<StreamedFilterGradient>(g, kernels);
  return plan;
}

}  // namespace tarn::cpu
