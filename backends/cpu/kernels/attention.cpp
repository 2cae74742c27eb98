// Attention with an online softmax, as in FlashAttention. A block of queries meets the keys one block at a time. Each
// query keeps its largest logit so far, the sum of exp(logit - largest), and the values weighted likewise. When the
// largest grows, both sums rescale to match. With logits (0, 1) and then (3):
//
//   after   largest   total                    weighted sum
//   (0, 1)  1         e^-1 + 1                 e^-1 v0 + v1
//   (3)     3         (e^-1 + 1) e^-2 + 1      (e^-1 v0 + v1) e^-2 + v2
//
// The result is the weighted sum over the total. The backward pass computes each tile's weights again, as
// p = exp(logit - largest - log total), and then
//
//   d logit = p * (dy . value - dy . y)
//   dvalue += p^T x dy      dkey += d logit^T x query      dquery += d logit x key
//
// where the last two also take the scale and the slope of the cap.

#include "backends/cpu/kernels/attention.hpp"
#include "backends/cpu/runtime/parallel_sum.hpp"

#include <tarn/ir/kinds.hpp>

#include <cmath>
#include <deque>

#include "backends/core/layouts.hpp"
#include "backends/cpu/kernels/matmul.hpp"
#include "backends/cpu/kernels/random.hpp"
#include "backends/support/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

constexpr int64_t query_block = 96;
constexpr int64_t key_block = 128;
/// Not a power of two, so that a column spreads over the cache sets.
constexpr int64_t tile_pitch = key_block + cache_line_floats;
/// The cost of one pair of a query and a key in the forward pass, in floats touched.
constexpr int64_t pair_cost = 16;
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr int64_t log_total_parts = ir::Attention::log_total_parts;

/// Early and late blocks in turn, such as 0, 4, 1, 3, 2, so that equal shares of a causal problem are equal work.
int64_t zigzag(int64_t item, int64_t count) { return item % 2 == 0 ? item / 2 : count - 1 - item / 2; }

/// The rows of one head in a (batch, length, heads, size) array.
struct Rows {
  int64_t length;
  int64_t size;
  int64_t pitch;
  ScratchVector<int64_t> rows;
  ScratchVector<int64_t> columns;

  explicit Rows(const Shape& shape) : Rows(shape, shape[3]) {}
  Rows(const Shape& shape, int64_t head_size)
      : length(shape[1]),
        size(head_size),
        pitch(shape[2] * size),
        rows(scratch_offsets(key_block, pitch)),
        columns(scratch_offsets(size, 1)) {}
  int64_t at(int64_t sample, int64_t head, int64_t row) const { return (sample * length + row) * pitch + head * size; }
};

/// `queries` queries from `query` on, against `keys` keys from `key` on.
struct Tile {
  int64_t sample;
  int64_t head;
  int64_t query;
  int64_t queries;
  int64_t key;
  int64_t keys;
};

/// Of a bias or a mask: by sample, head, query and key, with 0 where it is broadcast.
using Strides = std::array<int64_t, 4>;
using PackedKeys = std::deque<PackedMatrix, ScratchAllocator<PackedMatrix>>;

/// What both passes share. `group` query heads read each key head, and `o` is the layout of the output.
class Tiler {
 public:
  explicit Tiler(const AttentionProblem& problem)
      : p(problem),
        q(p.query.shape()),
        k(p.key.shape()),
        v(p.value.shape()),
        o(p.query.shape(), v.size),
        heads(p.query.shape()[2]),
        key_heads(p.key.shape()[2]),
        group(heads / key_heads),
        bias_strides(strides_of(p.bias)),
        mask_strides_(strides_of(p.mask)) {}

  /// Calls work(sample, key head) in parallel; when there is only one, `work` may use the threads itself.
  void for_each_key_head(bool in_order, FunctionRef<int64_t, int64_t> work) const {
    const int64_t count = p.query.shape()[0] * key_heads;
    parallel_parts(in_order ? 1 : part_count(count, group * q.length * k.length * pair_cost), count, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) work(i / key_heads, i % key_heads);
    });
  }

  /// The keys that a query may see, by the causal mask and the window.
  Share visible_keys(int64_t query) const {
    Share keys{0, p.is_causal ? query + 1 : k.length};
    if (p.window == 0) return keys;
    const int64_t window = std::min(p.window, q.length + k.length);
    return {query - window + 1, std::min(keys.end, query + window)};
  }

  /// Whether those two hide the whole tile.
  bool is_masked_out(const Tile& t) const {
    return t.key >= visible_keys(t.query + t.queries - 1).end || t.key + t.keys <= visible_keys(t.query).begin;
  }

  /// For one query and the tile's keys: 0 where a weight is dropped, and elsewhere what scales it up.
  void draw_dropout(const Tile& t, int64_t row, float* factors) const {
    const int64_t first = ((t.sample * heads + t.head) * q.length + t.query + row) * k.length + t.key;
    cpu::draw_uniform(stream_, first, round_up(t.keys, lanes), factors);
    for (int64_t j = 0; j < t.keys; j += lanes)
      store(hn::IfThenElseZero(hn::Ge(load(factors + j), splat(p.dropout_rate)), splat(1 / (1 - p.dropout_rate))),
            factors + j);
  }

  /// tile = a x packed, for the tile's queries.
  void product(const Tile& t, const float* a, const Rows& layout, const PackedMatrix& packed, float* tile) const {
    packed.multiply({.a = a + layout.at(t.sample, t.head, t.query),
                     .a_rows = std::span(layout.rows).first(t.queries),
                     .a_depth = layout.columns,
                     .c = tile,
                     .c_rows = tile_rows.data()});
  }

  /// Whether the scaled products are the logits already.
  bool is_plain(const Tile& t) const {
    const bool sees_all =
        visible_keys(t.query).end >= t.key + t.keys && visible_keys(t.query + t.queries - 1).begin <= t.key;
    return sees_all && t.keys % lanes == 0 && p.cap == 0 && !p.bias && !p.mask;
  }

  /// From scaled products to logits, with minus infinity for masked keys and up to the end of the last vector.
  /// `slopes`, if given, gets the cap's derivative.
  void finish_logits(const Tile& t, int64_t row, float* logits, float* slopes) const {
    for (int64_t j = 0; p.cap > 0 && j < t.keys; j += lanes) {
      const Vec bounded = tanh(load(logits + j) / splat(p.cap));
      if (slopes != nullptr) store(hn::NegMulAdd(bounded, bounded, splat(1)), slopes + j);
      store(bounded * splat(p.cap), logits + j);
    }
    if (p.bias) {
      const float* bias = p.bias.as<float>() + offset(bias_strides, t, row);
      for (int64_t j = 0; j < t.keys; j += lanes) {
        store(load(logits + j) + (bias_strides[3] != 0 ? load(bias + j) : splat(*bias)), logits + j);
      }
    }
    if (p.mask) {
      const uint8_t* mask = p.mask.as<uint8_t>() + offset(mask_strides_, t, row);
      for (int64_t j = 0, step = mask_strides_[3]; j < t.keys; ++j) {
        logits[j] = mask[j * step] != 0 ? logits[j] : -infinity;
      }
    }
    const Share visible = visible_keys(t.query + row);
    const int64_t begin = std::clamp<int64_t>(visible.begin - t.key, 0, t.keys);
    const int64_t end = std::clamp<int64_t>(visible.end - t.key, 0, t.keys);
    if (begin == 0 && end == round_up(t.keys, lanes)) return;
    for (int64_t j = 0; j < t.keys; j += lanes) {
      const Mask is_visible =
          hn::AndNot(first_lanes(std::max<int64_t>(begin - j, 0)), first_lanes(std::max<int64_t>(end - j, 0)));
      store(hn::IfThenElse(is_visible, load(logits + j), splat(-infinity)), logits + j);
    }
  }

  static int64_t offset(const Strides& strides, const Tile& t, int64_t row) {
    return t.sample * strides[0] + t.head * strides[1] + (t.query + row) * strides[2] + t.key * strides[3];
  }

  int64_t log_total_offset(const Tile& t, int64_t row) const {
    return ((t.sample * q.length + t.query + row) * heads + t.head) * log_total_parts;
  }

  const AttentionProblem& p;
  const Rows q, k, v, o;
  const int64_t heads, key_heads, group;
  const ScratchVector<int64_t> tile_rows = scratch_offsets(query_block, tile_pitch);
  const ScratchVector<int64_t> tile_columns = scratch_offsets(key_block, 1);
  const Strides bias_strides;

 private:
  static Strides strides_of(In view) {
    Strides strides{};
    if (view) std::ranges::copy(Broadcasting(view.shape(), view.shape())->strides, strides.begin());
    return strides;
  }

  const Strides mask_strides_;
  const RandomStream stream_{p.seed, heads* q.length* k.length};
};

/// The running softmax of a block of queries. Each step is taken for all of them before the next, since one query's
/// steps would wait for each other.
class OnlineSoftmax {
 public:
  OnlineSoftmax(int64_t queries, float* sums, const Rows& layout) : queries_(queries), sums_(sums), layout_(layout) {
    largest_.fill(-infinity);
  }

  /// Takes in a tile of logits, and leaves exp(logit - largest) in their place.
  void update(float* tile, int64_t keys, bool is_first) {
    Column next = largest_;
    for (int64_t i = 0; i < queries_; ++i) {
      Vec top = splat(largest_[i]);
      for (int64_t j = 0; j < keys; j += lanes) top = hn::Max(top, load(tile + i * tile_pitch + j));
      next[i] = hn::GetLane(hn::MaxOfLanes(Floats(), top));
    }
    if (!is_first) rescale_to(next);
    largest_ = next;
    for (int64_t i = 0; i < queries_; ++i) {
      float* logits = tile + i * tile_pitch;
      const Vec shift = splat(next[i] == -infinity ? 0 : next[i]);
      Vec total = zero();
      for (int64_t j = 0; j < keys; j += lanes) {
        const Vec weight = exp_of_nonpositive(load(logits + j) - shift);
        total = total + weight;
        store(weight, logits + j);
      }
      totals_[i] += lane_sum(total);
    }
  }

  /// Divides the sums by the totals. Each query's largest logit and log total go to `log_totals`, `pitch` after the
  /// last query's. A query that saw no key gives zeros.
  void finish(float* log_totals, int64_t pitch) const {
    Column factors;
    Column logs;
    for (int64_t i = 0; i < queries_; i += lanes) {
      const Vec total = load(&totals_[i]);
      const Mask is_empty = hn::Eq(total, zero());
      const Vec log_total = hn::IfThenElse(is_nan(total), total, hn::Log(Floats(), total));
      store(hn::IfThenZeroElse(is_empty, splat(1) / total), &factors[i]);
      store(hn::IfThenZeroElse(is_empty, log_total), &logs[i]);
    }
    scale_sums(factors);
    for (int64_t i = 0; i < queries_; ++i) {
      log_totals[i * pitch] = totals_[i] == 0 ? infinity : largest_[i];
      log_totals[i * pitch + 1] = logs[i];
    }
  }

 private:
  using Column = std::array<float, query_block>;

  void rescale_to(const Column& next) {
    Column factors;
    for (int64_t i = 0; i < queries_; i += lanes) {
      const Vec earlier = load(&largest_[i]);
      const Vec factor =
          hn::IfThenElse(hn::Eq(earlier, load(&next[i])), splat(1), exp_of_nonpositive(earlier - load(&next[i])));
      store(factor, &factors[i]);
      store(load(&totals_[i]) * factor, &totals_[i]);
    }
    scale_sums(factors);
  }

  void scale_sums(const Column& factors) const {
    for (int64_t i = 0; i < queries_; ++i) {
      float* sum = sums_ + layout_.rows[i];
      fill_vectors(sum, 0, layout_.size,
                   [sum, factor = factors[i]](int64_t c) { return load(sum + c) * splat(factor); });
    }
  }

  int64_t queries_;
  float* sums_;  ///< The weighted values so far.
  const Rows& layout_;
  Column largest_;
  Column totals_{};
};

/// The outputs of one block of queries. `keys` have been scaled.
void attend_block(const Tiler& tiler, Tile t, const PackedKeys& keys, float* tile, float* y, float* log_totals) {
  float* sums = y + tiler.o.at(t.sample, t.head, t.query);
  OnlineSoftmax softmax(t.queries, sums, tiler.o);
  bool is_first = true;
  for (t.key = 0; t.key < tiler.k.length; t.key += key_block) {
    t.keys = std::min(key_block, tiler.k.length - t.key);
    if (tiler.is_masked_out(t)) continue;
    tiler.product(t, tiler.p.query.as<float>(), tiler.q, keys[t.key / key_block], tile);
    if (!tiler.is_plain(t)) {
      for (int64_t i = 0; i < t.queries; ++i) tiler.finish_logits(t, i, tile + i * tile_pitch, nullptr);
    }
    softmax.update(tile, t.keys, is_first);
    for (int64_t i = 0; tiler.p.dropout_rate > 0 && i < t.queries; ++i) {
      float factors[key_block];
      float* weights = tile + i * tile_pitch;
      tiler.draw_dropout(t, i, factors);
      for (int64_t j = 0; j < t.keys; j += lanes) store(load(weights + j) * load(factors + j), weights + j);
    }
    cpu::multiply_panel({.a = tile,
                         .a_rows = std::span(tiler.tile_rows).first(t.queries),
                         .a_depth = std::span(tiler.tile_columns).first(t.keys),
                         .b = tiler.p.value.as<float>() + tiler.v.at(t.sample, t.head / tiler.group, t.key),
                         .b_pitch = tiler.v.pitch,
                         .columns = tiler.v.size,
                         .c = sums,
                         .c_rows = tiler.o.rows.data(),
                         .accumulate = !is_first});
    is_first = false;
  }
  for (int64_t i = 0; is_first && i < t.queries; ++i) std::fill_n(sums + tiler.o.rows[i], tiler.o.size, 0.0F);
  softmax.finish(log_totals + tiler.log_total_offset(t, 0), tiler.heads * log_total_parts);
}

void attention(const AttentionProblem& problem, Out y, Out log_totals) {
  const Tiler tiler(problem);
  const int64_t blocks = ceil_divide(tiler.q.length, query_block);
  tiler.for_each_key_head(false, [&](int64_t sample, int64_t key_head) {
    PackedKeys keys;
    for (int64_t key = 0; key < tiler.k.length; key += key_block) {
      keys.emplace_back(MatrixView{problem.key.as<float>() + tiler.k.at(sample, key_head, key), 1, tiler.k.pitch},
                        tiler.k.size, std::min(key_block, tiler.k.length - key));
      keys.back().scale(problem.scale);
    }
    parallel_for(tiler.group * blocks, std::min(query_block, tiler.q.length) * tiler.k.length * pair_cost,
                 [&](Share share) {
                   const Scratch<float> tile(query_block * tile_pitch);
                   for (int64_t item = share.begin; item < share.end; ++item) {
                     const int64_t query = zigzag(item % blocks, blocks) * query_block;
                     const Tile t{sample, key_head * tiler.group + item / blocks,
                                  query,  std::min(query_block, tiler.q.length - query),
                                  0,      0};
                     attend_block(tiler, t, keys, tile.data(), y.as<float>(), log_totals.as<float>());
                   }
                 });
  });
}

/// One query's softmax, from what the forward pass kept of it.
class SavedSoftmax {
 public:
  explicit SavedSoftmax(const float* log_total) : largest_(log_total[0]), rest_(log_total[1]) {}
  HWY_INLINE Vec weights(Vec logits) const { return exp_of_nonpositive(logits - splat(largest_) - splat(rest_)); }

 private:
  float largest_;
  float rest_;
};

/// Goes by blocks of keys, whose gradients then have one owner. Those of the queries and the bias are summed over the
/// threads, in `sums`: (heads of the group, queries, size), and then the group's part of the bias.
class Backward : public Tiler {
 public:
  Backward(const AttentionProblem& problem, In y, In log_totals, In dy, std::span<const Out> gradients)
      : Tiler(problem),
        y_(y.as<float>()),
        log_totals_(log_totals.as<float>()),
        dy_(dy.as<float>()),
        gradients_(gradients),
        query_sums_(group * q.length * q.size),
        bias_sums_(gradients.size() < 4 ? 0 : p.bias.shape().from(2).size() * (bias_strides[1] != 0 ? group : 1)) {}

  void run() const {
    for (const Out& gradient : gradients_.subspan(1)) std::fill_n(gradient.as<float>(), gradient.size(), 0.0F);
    const bool shares_bias =
        bias_sums_ > 0 && (p.bias.shape()[0] < p.query.shape()[0] || (p.bias.shape()[1] == 1 && key_heads > 1));
    for_each_key_head(shares_bias, [&](int64_t sample, int64_t key_head) { run_key_head(sample, key_head); });
  }

 private:
  void run_key_head(int64_t sample, int64_t key_head) const {
    const int64_t first_head = key_head * group;
    const Scratch<float> dy_dot_y(group * q.length);  // One for each query.
    for (int64_t member = 0; member < group; ++member) {
      for (int64_t row = 0; row < q.length; ++row) {
        const int64_t at = o.at(sample, first_head + member, row);
        Vec total = zero();
        for (int64_t c = 0; c < o.size; c += lanes)
          total = total + hn::IfThenElseZero(first_lanes(o.size - c), load(dy_ + at + c) * load(y_ + at + c));
        dy_dot_y[member * q.length + row] = lane_sum(total);
      }
    }
    const int64_t blocks = ceil_divide(k.length, key_block);
    const Scratch<float> sums(query_sums_ + bias_sums_);
    parallel_sum(
        blocks, group * q.length * key_block * 2 * pair_cost, sums.data(), query_sums_ + bias_sums_, false,
        [&](Share share, float* own) {
          for (int64_t item = share.begin; item < share.end; ++item) {
            const int64_t key = zigzag(item, blocks) * key_block;
            run_key_block({sample, first_head, 0, 0, key, std::min(key_block, k.length - key)}, dy_dot_y.data(), own);
          }
        });
    for (int64_t member = 0; member < group; ++member) {
      cpu::copy_matrix({&sums[member * q.length * q.size], q.size, 1}, q.length, q.size,
                       gradients_[0].as<float>() + q.at(sample, first_head + member, 0), q.pitch);
    }
    for (int64_t i = 0, start = sample * bias_strides[0] + first_head * bias_strides[1]; i < bias_sums_; ++i) {
      gradients_[3].as<float>()[start + i] += sums[query_sums_ + i];
    }
  }

  void run_key_block(Tile t, const float* dy_dot_y, float* sums) const {
    const int64_t key_head = t.head / group;
    const int64_t key_at = k.at(t.sample, key_head, t.key);
    const int64_t value_at = v.at(t.sample, key_head, t.key);
    const PackedMatrix keys({p.key.as<float>() + key_at, 1, k.pitch}, k.size, t.keys);
    keys.scale(p.scale);
    const PackedMatrix values({p.value.as<float>() + value_at, 1, v.pitch}, v.size, t.keys);
    const Scratch<float> weights(query_block * tile_pitch);
    const Scratch<float> slopes(query_block * tile_pitch);
    const ScratchVector<int64_t> sum_rows = scratch_offsets(query_block, q.size);
    for (int64_t member = 0; member < group; ++member, ++t.head) {
      for (t.query = 0; t.query < q.length; t.query += query_block) {
        t.queries = std::min(query_block, q.length - t.query);
        if (is_masked_out(t)) continue;
        product(t, p.query.as<float>(), q, keys, weights.data());
        product(t, dy_, o, values, slopes.data());
        const bool is_simple = is_plain(t) && p.dropout_rate == 0;
        if (is_simple) finish_simple_tile(t, &dy_dot_y[member * q.length + t.query], weights.data(), slopes.data());
        for (int64_t i = 0; !is_simple && i < t.queries; ++i) {
          float* bias_sums = bias_sums_ == 0
                                 ? nullptr
                                 : sums + query_sums_ + offset(bias_strides, {0, member, t.query, 0, t.key, 0}, i);
          finish_row(t, i, dy_dot_y[member * q.length + t.query + i], &weights[i * tile_pitch], &slopes[i * tile_pitch],
                     bias_sums);
        }
        const auto by_query = std::span(tile_rows).first(t.queries);
        const auto by_key = std::span(tile_columns).first(t.keys);
        // The gradients of the values, the keys and the queries.
        cpu::multiply_panel({weights.data(), by_key, by_query, dy_ + o.at(t.sample, t.head, t.query), o.pitch, o.size,
                             gradients_[2].as<float>() + value_at, v.rows.data(), true});
        cpu::multiply_panel({slopes.data(), by_key, by_query, p.query.as<float>() + q.at(t.sample, t.head, t.query),
                             q.pitch, q.size, gradients_[1].as<float>() + key_at, k.rows.data(), true});
        cpu::multiply_panel({slopes.data(), by_query, by_key, p.key.as<float>() + key_at, k.pitch, k.size,
                             sums + (member * q.length + t.query) * q.size, sum_rows.data(), true});
      }
    }
  }

  /// As `finish_row` for each row, where there is no cap, bias, mask or dropout.
  void finish_simple_tile(const Tile& t, const float* dy_dot_y, float* weights, float* slopes) const {
    const Vec scale = splat(p.scale);
    for (int64_t i = 0; i < t.queries; ++i) {
      const SavedSoftmax softmax(log_totals_ + log_total_offset(t, i));
      const Vec shift = splat(dy_dot_y[i]);
      for (int64_t at = i * tile_pitch, end = at + t.keys; at < end; at += lanes) {
        const Vec weight = softmax.weights(load(weights + at));
        store(weight, weights + at);
        store(weight * (load(slopes + at) - shift) * scale, slopes + at);
      }
    }
  }

  /// From query . key and dy . value to the softmax's weights and the gradient of query . key.
  void finish_row(const Tile& t, int64_t row, float dy_dot_y, float* weights, float* slopes, float* bias_sums) const {
    float cap_slopes[key_block];
    float factors[key_block];
    finish_logits(t, row, weights, cap_slopes);
    if (p.dropout_rate > 0) draw_dropout(t, row, factors);
    const SavedSoftmax softmax(log_totals_ + log_total_offset(t, row));
    for (int64_t j = 0; j < t.keys; j += lanes) {
      const Vec weight = softmax.weights(load(weights + j));
      const Vec factor = p.dropout_rate > 0 ? load(factors + j) : splat(1);
      const Vec slope = weight * (load(slopes + j) * factor - splat(dy_dot_y));
      store(weight * factor, weights + j);
      store(slope * (p.cap > 0 ? load(cap_slopes + j) * splat(p.scale) : splat(p.scale)), slopes + j);
      if (bias_sums == nullptr) continue;
      if (bias_strides[3] != 0) {
        store(load(bias_sums + j) + slope, bias_sums + j, t.keys - j);
      } else {
        *bias_sums += lane_sum(hn::IfThenElseZero(first_lanes(t.keys - j), slope));
      }
    }
  }

  const float* y_;
  const float* log_totals_;
  const float* dy_;
  std::span<const Out> gradients_;
  int64_t query_sums_;
  int64_t bias_sums_;
};

void attention_gradient(const AttentionProblem& problem, In y, In log_totals, In dy, std::span<const Out> gradients) {
  Backward(problem, y, log_totals, dy, gradients).run();
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(attention);
HWY_EXPORT(attention_gradient);

void attention(const AttentionProblem& problem, Out y, Out log_totals) {
  HWY_DYNAMIC_DISPATCH(attention)(problem, y, log_totals);
}

void attention_gradient(const AttentionProblem& problem, In y, In log_totals, In dy, std::span<const Out> gradients) {
  HWY_DYNAMIC_DISPATCH(attention_gradient)(problem, y, log_totals, dy, gradients);
}

}  // namespace tarn::cpu
#endif
