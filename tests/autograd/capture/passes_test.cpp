// Each pass on a small recorded step: what it leaves, and that the results stay those of running op by op.
#include "autograd/capture/passes.hpp"

#include <tarn/ir/rewriter.hpp>

#include <algorithm>

#include "autograd/capture/plan.hpp"
#include "autograd/ops/collectives.hpp"
#include "backends/core/communicator.hpp"
#include "backends/cpu/compile/passes.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::capture;
using namespace tarn::testing;

namespace {

using Args = const Tensors&;

using ir::Node;
using ir::Nodes;
using ir::Program;

/// A pass of either level.
struct Pass {
  Pass(void (*pass)(Recording&)) : run(pass) {}
  Pass(void (*pass)(Program&)) : run([=](Recording& recording) { pass(recording.program); }) {}

  std::function<void(Recording&)> run;
};

Recording after_passes(const TensorFunction& step, const Tensors& inputs, std::initializer_list<Pass> passes) {
  Recording recording = trace(step, inputs);
  ir::remove_dead_nodes(recording.program);
  for (const Pass& pass : passes) {
    pass.run(recording);
    ir::verify(recording.program);
  }
  const Tensors got = Plan(recording).run(inputs);
  const Tensors expected = step(inputs);
  for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(got.at(i), expected[i], 1e-5);
  return recording;
}

Program rewritten(const TensorFunction& step, const Tensors& inputs, std::initializer_list<Pass> passes) {
  return after_passes(step, inputs, passes).program;
}

int64_t count_of(const Nodes& nodes, std::string_view name) {
  return std::count_if(nodes.begin(), nodes.end(),
                       [&](const Node& node) { return node.kernel->name().starts_with(name); });
}

Tensor normalized(const Tensor& x, int64_t axis = -1) {
  return ops::batch_norm_training(x, {}, {}, {.axis = axis}).output;
}

TensorFunction gradients_of(const std::function<Tensor(Args)>& function) {
  return grad([=](Args x) { return ops::sum(ops::square(function(x))); });
}

}  // namespace

TEST_CASE("dead nodes go, and ops on constants run once") {
  const auto step = [](Args x) {
    ops::exp(x[0]);
    return Tensors{x[0] + ops::cos(ops::ones({3}))};
  };
  const Program program = rewritten(step, {noise({3}, 1)}, {});
  CHECK_EQ(program.nodes.size(), 1);
}

TEST_CASE("channels-first data is transposed only on its way in and out") {
  const ops::ConvolutionOptions first{.padding = "same", .data_format = "channels_first"};
  const TensorFunction step = gradients_of([&](Args x) {
    const Tensor hidden = ops::relu(normalized(ops::conv(x[0], x[1], first), 1));
    return ops::conv(ops::max_pool(hidden, {.data_format = "channels_first"}), x[1], first);
  });
  const Tensors inputs{noise({2, 3, 7, 6}, 1), noise({3, 3, 3, 3}, 2)};
  CHECK_GE(count_of(rewritten(step, inputs, {}).nodes, "transpose"), 8);
  CHECK_LE(count_of(rewritten(step, inputs, {propagate_layouts}).nodes, "transpose"), 4);
}

TEST_CASE("fixed statistics fold into the weights, and the batch's own do not") {
  const Tensors inputs{noise({2, 5, 4, 3}, 1), noise({2, 2, 3, 5}, 2), noise({5}, 3)};
  const auto fixed = [](Args x) {
    return Tensors{ops::batch_norm(ops::conv(x[0], x[1]), {x[2], x[2] * x[2] + 1}, x[2] + 2, -x[2])};
  };
  CHECK_EQ(count_of(rewritten(fixed, inputs, {fold_batch_norm}).nodes, "batch_norm"), 0);
  CHECK_EQ(
      count_of(
          rewritten([](Args x) { return Tensors{normalized(ops::conv(x[0], x[1]))}; }, inputs, {fold_batch_norm}).nodes,
          "batch_norm"),
      1);
}

TEST_CASE("ReLU joins what precedes it, unless that is also needed alone") {
  const Tensors inputs{noise({2, 6, 5, 3}, 1), noise({1, 1, 3, 3}, 2)};
  const Program joined = rewritten(
      [](Args x) { return Tensors{ops::relu(x[0] + normalized(ops::relu(ops::conv(x[0], x[1]))))}; }, inputs, {fuse});
  CHECK_EQ(count_of(joined.nodes, "relu"), 0);
  CHECK_EQ(count_of(joined.nodes, "add"), 1);  // That of epsilon.
  const auto both = [](Args x) {
    const Tensor y = ops::conv(x[0], x[1]);
    return Tensors{y, ops::relu(y)};
  };
  CHECK_EQ(count_of(rewritten(both, inputs, {fuse}).nodes, "relu"), 1);
}

TEST_CASE("behind max pooling, ReLU's mask applies to the pooled gradient") {
  const TensorFunction step =
      gradients_of([](Args x) { return ops::max_pool(ops::relu(x[0]), {.pool_size = 3, .strides = 2}) + 1; });
  for (const Node& node : rewritten(step, {noise({2, 9, 7, 3}, 1) - 1}, {fuse}).nodes) {
    if (node.kernel->name() == "relu_gradient") CHECK_EQ(node.outputs[0].shape, Shape{2, 4, 3, 3});
  }
}

TEST_CASE("convolutions get their algorithm from their shapes, and the switch turns Winograd off") {
  const TensorFunction step = gradients_of([](Args x) { return ops::conv(x[0], x[1], {.padding = "same"}); });
  const Tensors inputs{noise({4, 12, 11, 33}, 1), noise({3, 3, 33, 35}, 2)};
  const Program fast = rewritten(step, inputs, {cpu::prepare_products});
  for (const char* name : {"conv, Winograd", "conv_input_gradient, Winograd", "conv_filter_gradient, Winograd"})
    CHECK_EQ(count_of(fast.nodes, name), 1);
  set_winograd_enabled(false);
  CHECK_EQ(count_of(rewritten(step, inputs, {cpu::prepare_products}).nodes, "conv, direct"), 1);
  set_winograd_enabled(true);
}

TEST_CASE("a user's activation is one pass forward and one backward, and its inner values are not stored") {
  const auto mish = [](const Tensor& x) { return x * ops::tanh(ops::softplus(x)); };
  const auto step = [&](Args x) {
    const auto [y, pull_back] = vjp(mish, x[0]);
    return Tensors{y, pull_back(x[1])};
  };
  const Tensors inputs{noise({7, 300}, 1), noise({7, 300}, 2)};
  CHECK_GE(rewritten(step, inputs, {}).nodes.size(), 8);
  CHECK_EQ(rewritten(step, inputs, {cpu::fuse_expressions}).nodes.size(), 2);
}

TEST_CASE("fused expressions broadcast along any axes, and take bools and bytes") {
  const auto step = [](Args x) {
    const Tensor gated = ops::where(x[0] > x[1], x[0] * x[2], x[3] - x[4].to(DType::float32));
    return Tensors{gated, ops::logical_and(gated > 0, x[1] < x[2])};
  };
  for (const int64_t channels : {1, 3, 37, 700}) {
    const Tensors inputs{noise({3, 5, 7, channels}, 1), noise({channels}, 2), noise({3, 1, 1, channels}, 3),
                         noise({5, 1, 1}, 4), ops::abs(9 * noise({3, 5, 7, 1}, 5)).to(DType::uint8)};
    CHECK_LE(rewritten(step, inputs, {cpu::fuse_expressions}).nodes.size(), 4);
  }
}

TEST_CASE("a product takes on its bias, a residual and any activation, unless its own result is needed too") {
  const Tensors inputs{noise({40, 30}, 1), noise({30, 20}, 2), noise({20}, 3), noise({40, 20}, 4)};
  const auto nodes_of = [&](bool keeps_product) {
    const auto step = [&](Args x) {
      const Tensor product = ops::matmul(x[0], x[1]) + x[2];
      const Tensor activated = ops::softplus(product + x[3]);
      return keeps_product ? Tensors{activated, product} : Tensors{activated};
    };
    const Nodes nodes =
        rewritten(step, inputs, {cpu::prepare_products, cpu::fuse_expressions, cpu::join_epilogues}).nodes;
    return std::ssize(nodes) - count_of(nodes, "pack_weights");
  };
  CHECK_EQ(nodes_of(false), 1);
  CHECK_EQ(nodes_of(true), 2);
}

TEST_CASE("only a step of some microseconds keeps to one thread") {
  const int usual_threads = thread_count();
  set_thread_count(2);
  const auto is_serial = [](int64_t side) {
    const auto step = [](Args x) { return Tensors{ops::matmul(x[0], x[0])}; };
    return rewritten(step, {noise({side, side}, 1)}, {cpu::keep_data_on_its_core}).runs_on_one_thread;
  };
  CHECK(is_serial(20));
  CHECK_FALSE(is_serial(300));
  set_thread_count(usual_threads);
}

TEST_CASE("plain SGD touches only the rows of a table that the batch reads") {
  const Tensor start = noise({1000, 5}, 1);
  const Variable table(start);
  const Variable bias(ops::zeros({5}));
  const Optimizer optimizer = SGD({.learning_rate = 0.5});
  const auto step = [&](Args rows) {
    GradientTape tape;
    const Tensor loss = ops::sum(ops::take(table, rows[0]) + bias) + ops::sum(ops::take(table, rows[1]));
    const Variables weights{table, bias};
    optimizer.apply(tape.gradient(loss, weights), weights);
    return Tensors();
  };
  const Tensors rows{integers({4}, {7, 999, 7, 0}), integers({2}, {7, 5})};
  Recording recording = trace(step, rows);
  optimise(recording);
  CHECK_EQ(count_of(recording.program.updates, "sparse_sgd_step"), 1);
  const Plan plan(recording);
  CHECK_LT(plan.arena_bytes(), start.size());
  plan.run(rows);

  std::vector<float> reads(1000);
  reads[0] = 1;
  reads[5] = 1;
  reads[7] = 3;
  reads[999] = 1;
  CHECK_CLOSE(table, start - 0.5 * floats({1000, 1}, reads));
  CHECK_CLOSE(bias, ops::full({5}, -2));
  CHECK_ERROR(plan.run({integers({4}, {1, 2, 1000, 3}), rows[1]}), "1000");
  CHECK_CLOSE(bias, ops::full({5}, -2));
}

TEST_CASE("attention with dropout and a window needs no table of all pairs, and drops what the reference drops") {
  const TensorFunction step = gradients_of([](Args x) {
    return ops::dot_product_attention(x[0], x[1], x[1], {.sliding_window = 300, .dropout_rate = 0.3, .seed = 5});
  });
  constexpr int64_t length = 500;
  const Tensors inputs{noise({2, length, 2, 4}, 1), noise({2, length, 1, 4}, 2)};
  CHECK_LT(Plan(after_passes(step, inputs, {})).arena_bytes(), length * length);
  const Tensors expected = step({inputs[0].to("reference"), inputs[1].to("reference")});
  for (size_t i = 0; i < inputs.size(); ++i) CHECK_CLOSE(step(inputs)[i], expected[i], 1e-5);
}

TEST_CASE("work on weights alone is done again only when they change") {
  const Variable weight(floats({2}, {1, 4}));
  const Plan plan(
      after_passes([&](Args x) { return Tensors{x[0] * ops::sqrt(weight)}; }, {ops::ones({2})}, {ir::hoist_constants}));
  CHECK_EQ(count_of(plan.recording().program.hoisted, "sqrt"), 1);
  CHECK_CLOSE(plan.run({ops::ones({2})})[0], floats({2}, {1, 2}));
  weight.assign(floats({2}, {9, 16}));
  CHECK_CLOSE(plan.run({ops::ones({2})})[0], floats({2}, {3, 4}));
}

TEST_CASE("an optimizer works in place, unless its result is also read") {
  const Variable weight(noise({5}, 1));
  const Optimizer optimizer = Adam();
  for (const bool is_read : {false, true}) {
    const auto step = [&](Args x) {
      optimizer.apply(x, {weight});
      return is_read ? Tensors{weight} : Tensors();
    };
    Recording recording = trace(step, {noise({5}, 2)});
    update_in_place(recording);
    CHECK_EQ(recording.program.updates.size(), is_read ? 0 : 1);
  }
}

TEST_CASE("sample loops keep activations out of the arena, with any number of threads and uneven chunks") {
  const TensorFunction step = gradients_of([](Args x) {
    Tensor y = x[0];
    for (int block = 0; block < 2; ++block) y = ops::relu(normalized(ops::conv(y, x[1], {.padding = "same"}) + 30));
    return ops::average_pool(ops::tanh(y));
  });
  // Enough samples to outweigh each thread's packed sums, whose size depends on the width of a vector.
  const Tensors inputs{noise({47, 20, 21, 17}, 1), noise({3, 3, 17, 17}, 2)};
  const int usual_threads = thread_count();
  for (const int threads : {1, 3}) {
    set_thread_count(threads);
    const Recording looped = after_passes(step, inputs, {fuse, cpu::prepare_products, cpu::loop_over_samples});
    CHECK_GE(count_of(looped.program.nodes, "sample loop"), 4);
    CHECK_LT(Plan(looped).arena_bytes(), Plan(trace(step, inputs)).arena_bytes() * 3 / 4);
  }
  set_thread_count(usual_threads);
}

TEST_CASE("values share memory only if their lives do not overlap") {
  const auto chain = [](Args x) {
    Tensor y = ops::cos(x[0]);
    const Tensor kept = y;
    for (int i = 0; i < 20; ++i) y = ops::sin(y);
    return Tensors{y + kept};
  };
  CHECK_EQ(Plan(after_passes(chain, {noise({640}, 1)}, {})).arena_bytes(), 3 * 640 * 4);
}

TEST_CASE("a sum over ranks starts as soon as its bucket is ready") {
  struct Alone final : Communicator {
    int rank() const override { return 0; }
    int size() const override { return 1; }
    int cores() const override { return 1; }
    void note_failure() override {}
    std::string broadcast(std::string bytes) override { return bytes; }
    void sum(std::span<double> /*values*/) override {}
    void start_sum(void* /*values*/, int64_t /*count*/, bool /*is_double*/) override {}
    void poll() override {}
    void finish_sums() override {}
  } alone;
  const BatchShard shard(&alone, 1);
  const auto step = [&](Args x) {
    const Tensor early = ops::exp(x[0]);
    return all_reduce_in_buckets({ops::sin(early), early}, shard);
  };
  const Nodes nodes = rewritten(step, {noise({1 << 16}, 1)}, {start_all_reduces_early}).nodes;
  REQUIRE_EQ(nodes.size(), 5);
  CHECK_EQ(count_of({nodes[1], nodes[3]}, "start_all_reduce"), 2);
}

TEST_CASE("zeros around a convolution's input become its padding, and any other border stays") {
  const auto remaining = [](const std::vector<Margins>& margins, double background) {
    const TensorFunction step =
        gradients_of([=](Args x) { return ops::conv(ops::pad(x[0], margins, background), x[1], {.strides = 2}); });
    const Program program = rewritten(step, {noise({2, 7, 6, 3}, 1), noise({3, 3, 3, 4}, 2)}, {fold_padding});
    return std::pair(count_of(program.nodes, "pad"), count_of(program.nodes, "slice"));
  };
  CHECK(remaining({{0, 0}, {1, 1}, {0, 2}, {0, 0}}, 0) == std::pair<int64_t, int64_t>(0, 0));
  CHECK_EQ(remaining({{0, 0}, {1, 1}, {0, 2}, {0, 0}}, 1).first, 1);
  CHECK_EQ(remaining({{1, 0}, {1, 1}, {1, 1}, {0, 0}}, 0).first, 1);
  CHECK_EQ(remaining({{0, 0}, {3, 0}, {0, 0}, {0, 0}}, 0).first, 1);
}

TEST_CASE("the gradient of a capped ReLU reads only the capped values") {
  const TensorFunction step = gradients_of([](Args x) {
    const Tensor y = ops::relu(x[0]);
    return ops::where(ops::greater_equal(y, 0.5), 0.5, y) + 1;
  });
  const Program program = rewritten(step, {floats({5}, {-1, 0, 0.25, 0.5, 2})}, {fuse});
  const auto named = [&](std::string_view name) {
    return *std::ranges::find(program.nodes, name, [](const Node& node) { return node.kernel->name(); });
  };
  CHECK_EQ(named("relu_gradient").inputs[ir::BinaryFunction::b].value, named("where").outputs[0].value);
}

TEST_CASE("a convolution caps its own ReLU, unless the uncapped values are needed") {
  const auto selects = [](const Shape& kernel, int64_t groups, bool keeps_uncapped) {
    const auto step = [=](Args x) {
      const Tensor y = ops::relu(ops::conv(x[0], x[1], {.groups = groups}));
      const Tensor capped = ops::where(ops::greater_equal(y, 0.5), 0.5, y);
      return keeps_uncapped ? Tensors{capped, y} : Tensors{capped};
    };
    const Tensors inputs{noise({2, 4, 5, 20}, 1), noise(kernel, 2)};
    return count_of(rewritten(step, inputs, {fuse, cpu::prepare_products}).nodes, "where");
  };
  CHECK_EQ(selects({1, 1, 20, 24}, 1, false), 0);
  CHECK_EQ(selects({3, 3, 1, 20}, 20, false), 0);
  CHECK_EQ(selects({2, 2, 10, 24}, 2, false), 0);
  CHECK_EQ(selects({1, 1, 20, 24}, 1, true), 1);
}
