// Attention in tiles of 32 queries and 32 keys, so that no matrix of all their pairs ever exists.
//
// With w = the weights, f = dropout's factors, and s = w * (f * (dy . value) - dy . y), the gradient of the logits:
//
//   y      = the sum over keys of     f * w * value        dvalue = the sum over queries of f * w * dy
//   dquery = the sum over keys of     s * slope * key      dkey   = the sum over queries of s * slope * query
//
// `slope` is the derivative of a logit by its dot product. All four are one kernel: a block owns a tile of the result's
// rows, goes through the tiles of the other side, and works out each pair's coefficient afresh. The weights come from
// each query's log_total, which a first kernel finds. No two blocks add to the same element.

#include "backends/core/threefry.hpp"
#include "backends/cuda/kernels/fused_kernels.hpp"
#include "backends/cuda/kernels/softmax.hpp"

namespace tarn::cuda {
namespace {

constexpr int tile_side = 32;
/// The threads that share a row of a tile. Each has four of its columns.
constexpr int row_threads = tile_side / wide_lanes;
static_assert(tile_side * row_threads == block_threads);
using Quad = Floats<wide_lanes>;
/// The extra pack spreads a column over the banks.
using QuadTile = std::array<std::array<Quad, row_threads + 1>, tile_side>;

/// The rows of one head from some position on.
struct HeadRows {
  const float* first;
  int64_t pitch;
  int64_t count;
  int64_t size;

  /// Copies 32 columns of 32 rows, with zeros beyond the ends.
  TARN_HOST_DEVICE void stage(int thread, int64_t first_column, QuadTile& tile) const {
    const int row = thread / row_threads;
    const int quad = thread % row_threads;
    tile[row][quad] = row < count ? load_within(first + row * pitch, first_column + quad * wide_lanes, size) : Quad{};
  }
};

/// (batch, length, heads, size).
struct Sequences {
  const float* data;
  int64_t length;
  int64_t heads;
  int64_t size;

  Sequences(In view) : data(view.as<float>()), length(view.shape()[1]), heads(view.shape()[2]), size(view.shape()[3]) {}

  TARN_HOST_DEVICE int64_t row_number(int64_t sample, int64_t position, int64_t head) const {
    return (sample * length + position) * heads + head;
  }
  TARN_HOST_DEVICE HeadRows from(int64_t sample, int64_t position, int64_t head) const {
    return {data + row_number(sample, position, head) * size, heads * size, length - position, size};
  }
};

/// Lane j of a thread gets the dot product of row thread / 8 of `own` with row thread % 8 + 8 * j of `other`.
TARN_DEVICE PerThread<Quad> tile_dots(const HeadRows& own, const HeadRows& other) {
  auto& tiles = shared_memory<std::array<QuadTile, 2>>();
  PerThread<Quad> dots;
  each_thread_alone([&](int thread) { dots[thread] = Quad{}; });
  for (int64_t column = 0; column < own.size; column += tile_side) {
    each_thread([&](int thread) {
      own.stage(thread, column, tiles[0]);
      other.stage(thread, column, tiles[1]);
    });
    each_thread([&](int thread) {
      for (int quad = 0; quad < row_threads; ++quad) {
        const Quad left = tiles[0][thread / row_threads][quad];
        const auto dot = [&](int j) {
          return sum_of_lanes(left * tiles[1][thread % row_threads + row_threads * j][quad]);
        };
        dots[thread] = dots[thread] + each_lane<wide_lanes>(dot);
      }
    });
  }
  return dots;
}

/// A place in (batch, query heads, queries, keys).
struct QueryAndKey {
  int64_t sample, head, query, key;
};

struct PositionRange {
  int64_t first;
  int64_t end;
};

struct Logits {
  struct Logit {
    float value;
    float slope;
  };
  Sequences queries, keys;
  Divisor heads_per_key;
  float scale;
  float cap;  ///< 0 for none.
  /// A query sees the keys from `look_back` before it to `look_ahead` after it.
  int64_t look_back, look_ahead;
  const float* bias;
  const uint8_t* mask;
  std::array<int64_t, 4> bias_strides, mask_strides;
  float dropout_rate;
  const int64_t* seed;

  TARN_HOST_DEVICE static int64_t offset(const std::array<int64_t, 4>& strides, const QueryAndKey& at) {
    return at.sample * strides[0] + at.head * strides[1] + at.query * strides[2] + at.key * strides[3];
  }

  TARN_HOST_DEVICE bool is_visible(const QueryAndKey& at) const {
    if (at.query >= queries.length || at.key >= keys.length) return false;
    if (at.key < at.query - look_back || at.key > at.query + look_ahead) return false;
    return mask == nullptr || mask[offset(mask_strides, at)] != 0;
  }

  /// The positions on the other side that a tile of queries, or of keys, may meet.
  TARN_HOST_DEVICE PositionRange reach_of(int64_t first, bool is_query) const {
    const int64_t low = first - (is_query ? look_back : look_ahead);
    const int64_t high = first + tile_side + (is_query ? look_ahead : look_back);
    const int64_t length = is_query ? keys.length : queries.length;
    return {low > 0 ? low : 0, high < length ? high : length};
  }

  TARN_HOST_DEVICE Logit logit(const QueryAndKey& at, float dot) const {
    Logit result{dot * scale, scale};
    if (cap > 0) {
      const float squashed = std::tanh(result.value / cap);
      result = {cap * squashed, scale * (1 - squashed * squashed)};
    }
    if (bias != nullptr) result.value += bias[offset(bias_strides, at)];
    return result;
  }

  TARN_HOST_DEVICE float dropout_factor(const QueryAndKey& at) const {
    if (dropout_rate == 0) return 1;
    const RandomStream stream(seed, queries.heads * queries.length * keys.length);
    const int64_t element = ((at.sample * queries.heads + at.head) * queries.length + at.query) * keys.length + at.key;
    return unit_interval(stream.bits(element).low) >= dropout_rate ? 1 / (1 - dropout_rate) : 0;
  }
};

/// Which tile of which head a block owns.
struct HeadTiles {
  struct Tile {
    int64_t sample, head, first;
  };
  Divisor tiles;
  Divisor heads;

  HeadTiles(const Sequences& rows) : tiles(pieces(rows.length, tile_side)), heads(rows.heads) {}

  int64_t count(int64_t samples) const { return samples * heads.value() * tiles.value(); }
  TARN_HOST_DEVICE Tile operator[](int64_t block) const {
    const int64_t first = tiles.divmod(block) * tile_side;
    const int64_t head = heads.divmod(block);
    return {block, head, first};
  }
};

/// One row of `ir::Attention::log_totals`.
struct LogTotal {
  float largest;
  float rest;
};
static_assert(sizeof(LogTotal) == ir::Attention::log_total_parts * sizeof(float));

struct FindLogTotals {
  Logits logits;
  HeadTiles grid;
  LogTotal* log_totals;

  TARN_DEVICE void operator()(int64_t block) const {
    const HeadTiles::Tile own = grid[block];
    const HeadRows queries = logits.queries.from(own.sample, own.first, own.head);
    PerThread<SoftmaxDivisor::Total> totals;
    each_thread_alone([&](int thread) { totals[thread] = SoftmaxDivisor::none(); });
    const PositionRange reach = logits.reach_of(own.first, true);
    for (int64_t key = reach.first; key < reach.end; key += tile_side) {
      const PerThread<Quad> dots =
          tile_dots(queries, logits.keys.from(own.sample, key, logits.heads_per_key.quotient(own.head)));
      each_thread_alone([&](int thread) {
        TARN_UNROLL
        for (int j = 0; j < wide_lanes; ++j) {
          const QueryAndKey at{own.sample, own.head, own.first + thread / row_threads,
                               key + thread % row_threads + row_threads * j};
          if (!logits.is_visible(at)) continue;
          totals[thread] =
              SoftmaxDivisor::join(totals[thread], SoftmaxDivisor::of(logits.logit(at, dots[thread][j]).value));
        }
      });
    }
    join_threads(SoftmaxDivisor(), totals, 1, row_threads);
    each_thread_alone([&](int thread) {
      const int row = thread / row_threads;
      if (thread % row_threads != 0 || row >= queries.count) return;
      const SoftmaxDivisor::Total& total = totals[thread];
      log_totals[logits.queries.row_number(own.sample, own.first + row, own.head)] =
          total.largest == -INFINITY ? LogTotal{INFINITY, 0} : LogTotal{total.largest, std::log(total.sum)};
    });
  }
};

/// What a visible pair adds to the sums at the top of this file.
struct Coefficients {
  Logits logits;
  Sequences values, upstream;
  const LogTotal* log_totals;
  const float* upstream_dots;  ///< dy . y, by query.

  TARN_HOST_DEVICE int64_t row_of(const QueryAndKey& at) const {
    return logits.queries.row_number(at.sample, at.query, at.head);
  }
  TARN_HOST_DEVICE float weight(const QueryAndKey& at, float logit) const {
    const LogTotal log_total = log_totals[row_of(at)];
    return std::exp(logit - log_total.largest - log_total.rest);
  }
  TARN_HOST_DEVICE float logit_gradient(const QueryAndKey& at, float logit, float value_dot) const {
    return weight(at, logit) * (logits.dropout_factor(at) * value_dot - upstream_dots[row_of(at)]);
  }
};

/// y if it owns queries and dvalue if not; or with `UsesLogitGradient`, dquery and dkey.
template <bool OwnsQueries, bool UsesLogitGradient>
struct WeightedRows {
  /// A block writes this many tiles side by side. Wider heads take several blocks.
  static constexpr int column_tiles = 2;
  using Sums = std::array<Quad, column_tiles>;
  struct Shared {
    std::array<std::array<float, tile_side + 1>, tile_side> coefficients;
    std::array<QuadTile, column_tiles> summed;
  };
  Coefficients pairs;
  HeadTiles grid;
  Divisor column_blocks;
  Sequences summed;
  float* result;

  TARN_DEVICE void operator()(int64_t block) const {
    const Logits& logits = pairs.logits;
    const int64_t column = column_blocks.divmod(block) * column_tiles * tile_side;
    const HeadTiles::Tile own = grid[block];
    PerThread<Sums> sums;
    each_thread_alone([&](int thread) { sums[thread] = Sums{}; });
    // A key head serves several query heads.
    const int64_t heads = OwnsQueries ? 1 : logits.heads_per_key.value();
    const PositionRange reach = logits.reach_of(own.first, OwnsQueries);
    for (int64_t head = own.head * heads; head < (own.head + 1) * heads; ++head) {
      for (int64_t other = reach.first; other < reach.end; other += tile_side) {
        add_tile({own.sample, head, OwnsQueries ? own.first : other, OwnsQueries ? other : own.first}, column, sums);
      }
    }
    const Sequences& side = OwnsQueries ? logits.queries : logits.keys;
    each_thread_alone([&](int thread) {
      const int64_t position = own.first + thread / row_threads;
      if (position >= side.length) return;
      float* row = result + side.row_number(own.sample, position, own.head) * summed.size;
      TARN_UNROLL
      for (int tile = 0; tile < column_tiles; ++tile) {
        store_within(sums[thread][tile], row, column + tile * tile_side + thread % row_threads * wide_lanes,
                     summed.size);
      }
    });
  }

  TARN_DEVICE float coefficient(const QueryAndKey& at, float dot, float value_dot) const {
    if (!pairs.logits.is_visible(at)) return 0;
    const Logits::Logit logit = pairs.logits.logit(at, dot);
    if (UsesLogitGradient) return pairs.logit_gradient(at, logit.value, value_dot) * logit.slope;
    return pairs.weight(at, logit.value) * pairs.logits.dropout_factor(at);
  }

  TARN_DEVICE void add_tile(const QueryAndKey& corner, int64_t column, PerThread<Sums>& sums) const {
    const int64_t key_head = pairs.logits.heads_per_key.quotient(corner.head);
    const auto by_query = [&](const Sequences& rows) { return rows.from(corner.sample, corner.query, corner.head); };
    const auto by_key = [&](const Sequences& rows) { return rows.from(corner.sample, corner.key, key_head); };
    const auto dots_of = [&](const Sequences& a, const Sequences& b) {
      return OwnsQueries ? tile_dots(by_query(a), by_key(b)) : tile_dots(by_key(b), by_query(a));
    };
    const PerThread<Quad> dots = dots_of(pairs.logits.queries, pairs.logits.keys);
    const PerThread<Quad> value_dots = UsesLogitGradient ? dots_of(pairs.upstream, pairs.values) : dots;
    const HeadRows rows = OwnsQueries ? by_key(summed) : by_query(summed);

    Shared& shared = shared_memory<Shared>();
    each_thread([&](int thread) {
      const int row = thread / row_threads;
      TARN_UNROLL
      for (int j = 0; j < wide_lanes; ++j) {
        const int other = thread % row_threads + row_threads * j;
        QueryAndKey at = corner;
        at.query += OwnsQueries ? row : other;
        at.key += OwnsQueries ? other : row;
        shared.coefficients[row][other] = coefficient(at, dots[thread][j], value_dots[thread][j]);
      }
      for (int tile = 0; tile < column_tiles; ++tile) {
        rows.stage(thread, column + tile * tile_side, shared.summed[tile]);
      }
    });
    each_thread([&](int thread) {
      for (int other = 0; other < tile_side; ++other) {
        const float factor = shared.coefficients[thread / row_threads][other];
        TARN_UNROLL
        for (int tile = 0; tile < column_tiles; ++tile) {
          sums[thread][tile] = sums[thread][tile] + shared.summed[tile][other][thread % row_threads] * factor;
        }
      }
    });
  }
};

/// The dot product of each row of a with the same row of b.
struct RowDots : FloatSum {
  const float *a, *b;
  int64_t size;
  float* dots;

  TARN_DEVICE auto terms(int64_t row) const {
    return [this, row](int64_t j) { return a[row * size + j] * b[row * size + j]; };
  }
  TARN_HOST_DEVICE void finish(int64_t row, float total) const { dots[row] = total; }
};

/// Sums the gradient of the logits over the axes that the bias is broadcast along.
struct BiasGradient : FloatSum {
  Coefficients pairs;
  std::array<Divisor, 4> kept, summed;  ///< For each axis, one of the two is 1.
  float* gradient;

  TARN_HOST_DEVICE static float dot(const HeadRows& a, const HeadRows& b) {
    float total = 0;
    for (int64_t i = 0; i < a.size; ++i) total += a.first[i] * b.first[i];
    return total;
  }

  TARN_HOST_DEVICE float term(int64_t element, int64_t j) const {
    std::array<int64_t, 4> place{};
    TARN_UNROLL
    for (int axis = 3; axis >= 0; --axis) place[axis] = kept[axis].divmod(element) + summed[axis].divmod(j);
    const QueryAndKey at{place[0], place[1], place[2], place[3]};
    const Logits& logits = pairs.logits;
    if (!logits.is_visible(at)) return 0;
    const int64_t key_head = logits.heads_per_key.quotient(at.head);
    const auto dot_of = [&](const Sequences& by_query, const Sequences& by_key) {
      return dot(by_query.from(at.sample, at.query, at.head), by_key.from(at.sample, at.key, key_head));
    };
    const float logit = logits.logit(at, dot_of(logits.queries, logits.keys)).value;
    return pairs.logit_gradient(at, logit, dot_of(pairs.upstream, pairs.values));
  }

  TARN_DEVICE auto terms(int64_t element) const {
    return [this, element](int64_t j) { return term(element, j); };
  }
  TARN_HOST_DEVICE void finish(int64_t element, float total) const { gradient[element] = total; }
};

Shape shape_of_logits(std::span<const In> in) {
  const Shape& query = in[ir::Attention::query].shape();
  return {query[0], query[2], query[1], in[ir::Attention::key].shape()[1]};
}

Logits logits_of(const ir::Attention& kind, std::span<const In> in) {
  using Kind = ir::Attention;
  const Sequences queries = in[Kind::query];
  const Sequences keys = in[Kind::key];
  const auto strides_of = [&](In broadcast) {
    const std::vector<int64_t> strides = broadcast_layout(broadcast.shape(), shape_of_logits(in)).strides;
    return std::array{strides[0], strides[1], strides[2], strides[3]};
  };
  const int64_t anywhere = queries.length + keys.length;
  const int64_t reach = std::min(kind.window.value_or(anywhere), anywhere) - 1;
  return {.queries = queries,
          .keys = keys,
          .heads_per_key = queries.heads / keys.heads,
          .scale = static_cast<float>(kind.scale),
          .cap = static_cast<float>(kind.soft_cap.value_or(0)),
          .look_back = reach,
          .look_ahead = kind.is_causal ? 0 : reach,
          .bias = kind.has_bias ? in[Kind::bias].as<float>() : nullptr,
          .mask = kind.has_mask ? in[Kind::mask].as<uint8_t>() : nullptr,
          .bias_strides = strides_of(in[Kind::bias]),
          .mask_strides = strides_of(in[Kind::mask]),
          .dropout_rate = static_cast<float>(kind.dropout_rate),
          .seed = in[Kind::seed].as<int64_t>()};
}

template <bool OwnsQueries, bool UsesLogitGradient>
void sum_weighted_rows(Context& context, const Coefficients& pairs, const Sequences& summed, Out result) {
  using Kernel = WeightedRows<OwnsQueries, UsesLogitGradient>;
  const HeadTiles grid(OwnsQueries ? pairs.logits.queries : pairs.logits.keys);
  const int64_t column_blocks = pieces(summed.size, Kernel::column_tiles * tile_side);
  launch_blocks(context, grid.count(result.shape()[0]) * column_blocks,
                Kernel{pairs, grid, column_blocks, summed, result.as<float>()});
}

}  // namespace

void run_fused(Context& context, const ir::Attention& kind, std::span<const In> in, std::span<const Out> out) {
  using Kind = ir::Attention;
  const Logits logits = logits_of(kind, in);
  const HeadTiles grid(logits.queries);
  auto* log_totals = static_cast<LogTotal*>(out[Kind::log_totals].data);
  launch_blocks(context, grid.count(in[Kind::query].shape()[0]), FindLogTotals{logits, grid, log_totals});
  const Sequences values = in[Kind::value];
  sum_weighted_rows<true, false>(context, {logits, values, values, log_totals, nullptr}, values, out[Kind::attended]);
}

void run_fused(Context& context, const ir::AttentionGradient& kind, std::span<const In> in, std::span<const Out> out) {
  using Kind = ir::AttentionGradient;
  const Sequences upstream = in[Kind::upstream];
  const int64_t rows = in[Kind::log_totals].size() / ir::Attention::log_total_parts;
  auto* upstream_dots = static_cast<float*>(context.workspace({rows * int64_t{sizeof(float)}})[0]);
  launch_fold(context, {rows, upstream.size, 1},
              RowDots{{}, upstream.data, in[Kind::attended].as<float>(), upstream.size, upstream_dots}, false);
  const auto* log_totals = static_cast<const LogTotal*>(in[Kind::log_totals].data);
  const Coefficients pairs{logits_of(kind.attention, in), in[Kind::value], upstream, log_totals, upstream_dots};
  sum_weighted_rows<true, true>(context, pairs, pairs.logits.keys, out[Kind::query]);
  sum_weighted_rows<false, true>(context, pairs, pairs.logits.queries, out[Kind::key]);
  sum_weighted_rows<false, false>(context, pairs, upstream, out[Kind::value]);
  if (out.size() <= Kind::bias) return;

  const Shape whole = shape_of_logits(in);
  const Shape& bias = out[Kind::bias].shape();
  BiasGradient gradient{{}, pairs, {}, {}, out[Kind::bias].as<float>()};
  for (int axis = 0; axis < whole.rank(); ++axis) {
    gradient.kept[axis] = bias[axis];
    gradient.summed[axis] = whole[axis] / bias[axis];
  }
  launch_fold(context, {bias.size(), whole.size() / bias.size(), 1, upstream.size}, gradient, false);
}

}  // namespace tarn::cuda
