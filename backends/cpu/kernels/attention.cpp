// Attention with an online softmax, as in FlashAttention. A block of queries meets the keys one block at a time. Each
// query keeps its largest logit so far, the sum of exp(logit - largest), and the values weighted likewise. When the
// largest grows, both sums rescale to match. With logits (0, 1) and then (3):
//
//   after   largest   total                    weighted sum
//   (0, 1)  1         e^-1 + 1                 e^-1 v0 + v1
//   (3)     3         (e^-1 + 1) e^-2 + 1      (e^-1 v0 + v1) e^-2 + v2
//
// The result is the weighted sum over the total. The backward pass computes each tile's weights again, as
// p = exp(logit - log total), and then
//
//   d logit = p * (dy . value - dy . y)
//   dvalue += p^T x dy      dkey += d logit^T x query      dquery += d logit x key
//
// where the last two also take the scale and the slope of the cap.

#include "backends/cpu/kernels/attention.hpp"
#include "backends/cpu/runtime/parallel_sum.hpp"

#include <cmath>
#include <deque>

#include "backends/cpu/kernels/panel.hpp"
#include "backends/support/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

constexpr int64_t query_block = 96;
constexpr int64_t key_block = 128;
/// Not a power of two, so that a column spreads over the cache sets.
constexpr int64_t tile_pitch = key_block + cache_line_floats;
/// The cost of one pair of a query and a key in the forward pass, in floats touched.
constexpr int64_t pair_cost = 16;
/// exp of this is still a normal float.
constexpr float lowest_exponent = -87;
constexpr float infinity = std::numeric_limits<float>::infinity();

/// exp(x) for x <= 0 or NaN.
HWY_INLINE Vec exp_of_nonpositive(Vec x) {
  const Vec power =
      hn::IfThenZeroElse(hn::Lt(x, splat(lowest_exponent)), hn::Exp(Floats(), hn::Max(x, splat(lowest_exponent))));
  return hn::IfThenElse(is_nan(x), x, power);
}

/// Early and late blocks in turn, such as 0, 4, 1, 3, 2, so that equal shares of a causal problem are equal work.
int64_t zigzag(int64_t item, int64_t count) { return item % 2 == 0 ? item / 2 : count - 1 - item / 2; }

/// The rows of one head in a (batch, length, heads, size) array.
struct Rows {
  int64_t length;
  int64_t size;
  int64_t pitch;
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;

  explicit Rows(const Shape& shape)
      : length(shape[1]),
        size(shape[3]),
        pitch(shape[2] * size),
        rows(even_offsets(key_block, pitch)),
        columns(even_offsets(size, 1)) {}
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

/// What both passes share. `group` query heads read each key head, and `o` is the layout of the output.
class Tiler {
 public:
  explicit Tiler(const AttentionProblem& problem)
      : p(problem),
        q(p.query.shape()),
        k(p.key.shape()),
        v(p.value.shape()),
        o(p.query.shape().with(3, v.size)),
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

  /// Whether the causal mask covers the whole tile.
  bool is_masked_out(const Tile& t) const { return p.is_causal && t.key >= t.query + t.queries; }

  /// tile = a x packed, for the tile's queries.
  void product(const Tile& t, const float* a, const Rows& layout, const PackedMatrix& packed, float* tile) const {
    packed.multiply({.a = a + layout.at(t.sample, t.head, t.query),
                     .a_rows = std::span(layout.rows).first(t.queries),
                     .a_depth = layout.columns,
                     .c = tile,
                     .c_rows = tile_rows.data()});
  }

  /// From products to logits, with minus infinity for masked keys and up to the end of the last vector. `slopes`, if
  /// given, gets the cap's derivative.
  void finish_logits(const Tile& t, int64_t row, float* logits, float* slopes) const {
    for (int64_t j = 0; j < t.keys; j += lanes) {
      Vec z = load(logits + j) * splat(p.scale);
      if (p.cap > 0) {
        const Vec bounded = hn::IfThenElse(is_nan(z), z, hn::Tanh(Floats(), z / splat(p.cap)));
        if (slopes != nullptr) store(hn::NegMulAdd(bounded, bounded, splat(1)), slopes + j);
        z = bounded * splat(p.cap);
      }
      store(z, logits + j);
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
    const int64_t seen = p.is_causal ? std::clamp<int64_t>(t.query + row + 1 - t.key, 0, t.keys) : t.keys;
    std::fill(logits + seen, logits + round_up(t.keys, lanes), -infinity);
  }

  static int64_t offset(const std::vector<int64_t>& strides, const Tile& t, int64_t row) {
    return t.sample * strides[0] + t.head * strides[1] + (t.query + row) * strides[2] + t.key * strides[3];
  }

  const AttentionProblem& p;
  const Rows q, k, v, o;
  const int64_t heads, key_heads, group;
  const std::vector<int64_t> tile_rows = even_offsets(query_block, tile_pitch);
  const std::vector<int64_t> tile_columns = even_offsets(key_block, 1);
  const std::vector<int64_t> bias_strides;

 private:
  static std::vector<int64_t> strides_of(In view) {
    return view ? broadcast_layout(view.shape(), view.shape()).strides : std::vector<int64_t>(4);
  }

  const std::vector<int64_t> mask_strides_;
};

/// Takes one query's logits for a block of keys into its running softmax, and leaves exp(logit - largest) in their
/// place. `sum` holds its weighted values so far.
HWY_INLINE void update_online_softmax(float* logits, int64_t count, float& largest, float& total, float* sum,
                                      int64_t size) {
  Vec top = splat(largest);
  for (int64_t j = 0; j < count; j += lanes) top = hn::Max(top, load(logits + j));
  const float next = hn::GetLane(hn::MaxOfLanes(Floats(), top));
  const Vec shift = splat(next == -infinity ? 0 : next);
  Vec totals = zero();
  for (int64_t j = 0; j < count; j += lanes) {
    const Vec weight = exp_of_nonpositive(load(logits + j) - shift);
    totals = totals + weight;
    store(weight, logits + j);
  }
  if (next != largest) {
    const float rescale = std::exp(largest - next);
    total *= rescale;
    fill_vectors(sum, 0, size, [&](int64_t i) { return load(sum + i) * splat(rescale); });
  }
  total += lane_sum(totals);
  largest = next;
}

/// The outputs of one block of queries.
void attend_block(const Tiler& tiler, Tile t, const std::deque<PackedMatrix>& keys, float* tile, float* y,
                  float* log_totals) {
  float* sums = y + tiler.o.at(t.sample, t.head, t.query);
  std::array<float, query_block> largest;
  std::array<float, query_block> totals{};
  largest.fill(-infinity);
  for (int64_t i = 0; i < t.queries; ++i) std::fill_n(sums + tiler.o.rows[i], tiler.o.size, 0.0F);
  for (t.key = 0; t.key < tiler.k.length && !tiler.is_masked_out(t); t.key += key_block) {
    t.keys = std::min(key_block, tiler.k.length - t.key);
    tiler.product(t, tiler.p.query.as<float>(), tiler.q, keys[t.key / key_block], tile);
    for (int64_t i = 0; i < t.queries; ++i) {
      tiler.finish_logits(t, i, tile + i * tile_pitch, nullptr);
      update_online_softmax(tile + i * tile_pitch, t.keys, largest[i], totals[i], sums + tiler.o.rows[i], tiler.o.size);
    }
    cpu::multiply_panel({.a = tile,
                         .a_rows = std::span(tiler.tile_rows).first(t.queries),
                         .a_depth = std::span(tiler.tile_columns).first(t.keys),
                         .b = tiler.p.value.as<float>() + tiler.v.at(t.sample, t.head / tiler.group, t.key),
                         .b_pitch = tiler.v.pitch,
                         .columns = tiler.v.size,
                         .c = sums,
                         .c_rows = tiler.o.rows.data(),
                         .accumulate = true});
  }
  for (int64_t i = 0; i < t.queries; ++i) {
    float* sum = sums + tiler.o.rows[i];
    const Vec inverse_total = splat(totals[i] == 0 ? 0 : 1 / totals[i]);
    fill_vectors(sum, 0, tiler.o.size, [&](int64_t c) { return load(sum + c) * inverse_total; });
    log_totals[(t.sample * tiler.q.length + t.query + i) * tiler.heads + t.head] =
        totals[i] == 0 ? infinity : largest[i] + std::log(totals[i]);
  }
}

void attention(const AttentionProblem& problem, Out y, Out log_totals) {
  const Tiler tiler(problem);
  const int64_t blocks = ceil_divide(tiler.q.length, query_block);
  tiler.for_each_key_head(false, [&](int64_t sample, int64_t key_head) {
    std::deque<PackedMatrix> keys;
    for (int64_t key = 0; key < tiler.k.length; key += key_block) {
      keys.emplace_back(problem.key.as<float>() + tiler.k.at(sample, key_head, key), tiler.k.size, 1,
                        std::span(tiler.k.rows).first(std::min(key_block, tiler.k.length - key)));
    }
    parallel_for(tiler.group * blocks, std::min(query_block, tiler.q.length) * tiler.k.length * pair_cost,
                 [&](Share share) {
                   const Scratch<float> tile(query_block * tile_pitch, 0.0F);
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
    for (int64_t row = 0; row < group * q.length; ++row) {
      const int64_t at = o.at(sample, first_head + row / q.length, row % q.length);
      Vec total = zero();
      for (int64_t c = 0; c < o.size; c += lanes) {
        total = total + hn::IfThenElseZero(first_lanes(o.size - c), load(dy_ + at + c) * load(y_ + at + c));
      }
      dy_dot_y[row] = lane_sum(total);
    }
    const int64_t blocks = ceil_divide(k.length, key_block);
    const Scratch<float> sums(query_sums_ + bias_sums_);
    parallel_sum(
        blocks, group * q.length * key_block * 2 * pair_cost, sums.data(), query_sums_ + bias_sums_,
        [&](Share share, float* own) {
          for (int64_t item = share.begin; item < share.end; ++item) {
            const int64_t key = zigzag(item, blocks) * key_block;
            run_key_block({sample, first_head, 0, 0, key, std::min(key_block, k.length - key)}, dy_dot_y.data(), own);
          }
        });
    for (int64_t row = 0; row < group * q.length; ++row) {
      std::copy_n(&sums[row * q.size], q.size,
                  gradients_[0].as<float>() + q.at(sample, first_head + row / q.length, row % q.length));
    }
    for (int64_t i = 0, start = sample * bias_strides[0] + first_head * bias_strides[1]; i < bias_sums_; ++i) {
      gradients_[3].as<float>()[start + i] += sums[query_sums_ + i];
    }
  }

  void run_key_block(Tile t, const float* dy_dot_y, float* sums) const {
    const int64_t key_head = t.head / group;
    const int64_t key_at = k.at(t.sample, key_head, t.key);
    const int64_t value_at = v.at(t.sample, key_head, t.key);
    const PackedMatrix keys(p.key.as<float>() + key_at, k.size, 1, std::span(k.rows).first(t.keys));
    const PackedMatrix values(p.value.as<float>() + value_at, v.size, 1, std::span(v.rows).first(t.keys));
    const Scratch<float> weights(query_block * tile_pitch, 0.0F);
    const Scratch<float> slopes(query_block * tile_pitch, 0.0F);
    const std::vector<int64_t> sum_rows = even_offsets(query_block, q.size);
    for (int64_t member = 0; member < group; ++member, ++t.head) {
      for (t.query = 0; t.query < q.length; t.query += query_block) {
        t.queries = std::min(query_block, q.length - t.query);
        if (is_masked_out(t)) continue;
        product(t, p.query.as<float>(), q, keys, weights.data());
        product(t, dy_, o, values, slopes.data());
        for (int64_t i = 0; i < t.queries; ++i) {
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

  /// From query . key and dy . value to the softmax's weights and the gradient of query . key.
  void finish_row(const Tile& t, int64_t row, float dy_dot_y, float* weights, float* slopes, float* bias_sums) const {
    float cap_slopes[key_block];
    finish_logits(t, row, weights, cap_slopes);
    const Vec log_total = splat(log_totals_[(t.sample * q.length + t.query + row) * heads + t.head]);
    for (int64_t j = 0; j < t.keys; j += lanes) {
      const Vec weight = exp_of_nonpositive(load(weights + j) - log_total);
      const Vec slope = weight * (load(slopes + j) - splat(dy_dot_y));
      store(weight, weights + j);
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
