#include <tarn/ops/random.hpp>

#include <atomic>
#include <numeric>

#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"
#include "backends/core/threefry.hpp"

namespace tarn {
namespace {

std::atomic<int64_t> root_seed{0};
std::atomic<int64_t> seeds_drawn{0};

/// A key is {seed, draws so far, first sample}.
constexpr int64_t key_length = 3;

/// One tensor of `spec` for each key in (..., 3).
class Draw final : public LeadingAxesOp {
 public:
  Draw(Distribution distribution, TensorSpec spec) : distribution_(distribution), spec_(std::move(spec)) {}

  std::string_view name() const override { return "random"; }
  ir::Kind kind() const override { return ir::Random{distribution_}; }
  Specs infer(const Specs& in) const override {
    const Shape& keys = in[0].shape;
    if (in[0].dtype != DType::int64 || keys.rank() == 0 || keys[-1] != key_length) {
      fail("the key is {} {}; expected int64 (3,), as a SeedGenerator gives", in[0].dtype, keys);
    }
    return {{join(keys.slice(0, keys.rank() - 1), spec_.shape), float_type({spec_})}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const int64_t sample_size = spec_.shape.size_of_axes(std::min(1, spec_.shape.rank()), spec_.shape.rank());
    for (int64_t i = 0; i < in[0].size() / key_length; ++i) {
      backend.random(distribution_, sample_size, {in[0].as<int64_t>() + key_length * i, DType::int64, &key_shape_},
                     {out[0].as<char>() + i * spec_.shape.size() * size_of(spec_.dtype), spec_.dtype, &spec_.shape});
    }
  }

 private:
  Distribution distribution_;
  TensorSpec spec_;
  Shape key_shape_{key_length};
};

Tensor key_of(int64_t seed, int64_t step, int64_t first_sample, Device device) {
  return {{key_length}, std::vector{seed, step, first_sample}, device};
}

Tensor scaled(const Tensor& x, double scale, double offset) {
  return scale == 1 && offset == 0 ? x : x * scale + offset;
}

}  // namespace

RandomState random_state() { return {root_seed, seeds_drawn}; }
void set_random_state(RandomState state) {
  root_seed = state.seed;
  seeds_drawn = state.draws;
}
void give_back_seeds(RandomState earlier, int64_t count) {
  int64_t expected = earlier.draws + count;
  seeds_drawn.compare_exchange_strong(expected, earlier.draws);
}
void set_random_seed(int64_t seed) { set_random_state({seed, 0}); }

namespace random {

int64_t next_seed() {
  if (RecordingNotes* notes = RecordingNotes::current()) ++notes->seeds_drawn;
  const int64_t draw = seeds_drawn++;
  const auto bits = join_words(threefry(split_words(root_seed), split_words(draw)));
  return static_cast<int64_t>(bits >> 1);  // Never negative.
}

SeedGenerator::SeedGenerator(std::optional<int64_t> seed)
    : state_(key_of(seed ? *seed : next_seed(), 0, 0, {}), {.name = "seed_state"}) {}

Tensor SeedGenerator::next(int64_t first_sample) const {
  const std::lock_guard lock(VariableData::of(state_).update_mutex);
  const Tensor key = state_;
  state_.assign(key + key_of(0, 1, 0, key.device()));
  return first_sample == 0 ? key : key + key_of(0, 0, first_sample, key.device());
}

Tensor Seed::key(Device device) const {
  return key_.defined() ? key_ : key_of(number_ ? *number_ : next_seed(), 0, 0, device);
}

Tensor uniform(const Shape& shape, const UniformOptions& options) {
  const Tensor key = options.seed.key(options.device);
  return scaled(apply_op<Draw>({key}, Distribution::uniform, TensorSpec{shape, options.dtype}),
                options.maxval - options.minval, options.minval);
}

Tensor normal(const Shape& shape, const NormalOptions& options) {
  const Tensor key = options.seed.key(options.device);
  return scaled(apply_op<Draw>({key}, Distribution::normal, TensorSpec{shape, options.dtype}), options.stddev,
                options.mean);
}

Tensor permutation(int64_t count, const Seed& seed, Device device) {
  const Tensor key = seed.key(Device::host());
  expect_shape("permutation: the key", key.shape(), {key_length});
  const RandomStream stream(key.to_vector<int64_t>().data(), 0);
  // Fisher and Yates.
  const auto shuffle = [&](void* data) {
    auto* order = static_cast<int64_t*>(data);
    std::iota(order, order + count, int64_t{0});
    for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[join_words(stream.bits(i)) % (i + 1)]);
  };
  return Tensor::generate({{count}, DType::int64}, shuffle, device);
}

}  // namespace random
}  // namespace tarn
