// Each of the cpu's algorithms for convolution beside the reference, on shapes large enough for it to be chosen.

#include <cmath>
#include <set>

#include "autograd/core/tensor_data.hpp"
#include "backends/cpu/conv/algorithms.hpp"
#include "backends/cpu/conv/folding.hpp"
#include "backends/cpu/runtime/allocator.hpp"
#include "backends/cpu/runtime/instruction_sets.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// Of the largest value. It is the bound that docs/performance.md gives for Winograd's algorithm.
constexpr double error_bound = 1e-5;

struct ConvCase {
  Shape input;
  Shape kernel;
  ops::ConvolutionOptions options;
};

const std::vector<ConvCase>& conv_cases() {
  static const std::vector<ConvCase> cases{
      {{3, 13, 17, 33}, {3, 3, 33, 35}, {.padding = "same"}},
      {{2, 15, 14, 48}, {3, 3, 48, 64}, {.padding = "same", .dilation_rate = {2, 3}}},
      {{2, 14, 15, 40}, {5, 5, 40, 48}, {.padding = "same"}},
      {{2, 12, 13, 40}, {4, 4, 40, 48}, {}},
      {{3, 16, 17, 32}, {4, 4, 32, 64}, {.strides = 2, .padding = "same"}},
      {{2, 24, 23, 64}, {3, 3, 64, 96}, {.strides = 2, .padding = "same"}},
      {{2, 37, 35, 3}, {7, 7, 3, 64}, {.strides = 2, .padding = 3}},
      {{3, 101, 48}, {3, 48, 64}, {.padding = "same", .dilation_rate = 4}},
      {{3, 101, 48}, {5, 48, 64}, {.padding = "same"}},
      {{3, 101, 32}, {7, 32, 64}, {.padding = "same"}},
      {{2, 101, 32}, {15, 32, 48}, {.strides = 2}},
      {{2, 6, 9, 10, 16}, {3, 3, 3, 16, 32}, {.padding = "same"}},
      // Weights that outgrow the cache, on small images.
      {{3, 4, 4, 130}, {3, 3, 130, 140}, {.padding = "same"}},
      {{1, 8, 7, 130}, {3, 3, 130, 140}, {.padding = "same"}},
      {{2, 5, 6, 130}, {3, 3, 130, 140}, {.strides = 2, .padding = "same"}},
      {{5, 1, 1, 130}, {3, 3, 130, 140}, {.padding = "same"}},
      {{2, 3, 3, 400}, {1, 1, 400, 410}, {}}};
  return cases;
}

const float* floats_in(const Tensor& x) { return static_cast<const float*>(TensorData::of(x).values().data()); }

/// The result and both gradients.
Tensors three_passes(const ops::ConvolutionOptions& options, const Tensors& in) {
  const auto convolved = [&](const Tensors& x) { return ops::conv(x[0], x[1], options); };
  const auto [y, pull_back] = vjp(convolved, in);
  Tensors results = pull_back(noise(y.shape(), 3).to(y.device()));
  results.push_back(y);
  return results;
}

}  // namespace

TEST_CASE("every convolution agrees with the reference, eager and captured, on each instruction set") {
  const int usual_threads = thread_count();
  for (const ConvCase& c : conv_cases()) {
    INFO(to_string(c.input), " with ", to_string(c.kernel));
    const Tensors inputs{noise(c.input, 1), noise(c.kernel, 2)};
    const TensorFunction step = std::bind_front(three_passes, c.options);
    const Tensors expected = step({inputs[0].to("reference"), inputs[1].to("reference")});
    int threads = 3;
    for (const cpu::InstructionSet& target : cpu::usable_instruction_sets()) {
      if (!target.has_vectors) continue;
      INFO(target.name);
      cpu::use_instruction_set(target);
      set_thread_count(threads);
      threads = std::max(1, threads - 1);
      for (const Tensors& got : {step(inputs), CapturedStep(step)(inputs)}) {
        for (size_t i = 0; i < got.size(); ++i) CHECK_CLOSE(got[i], expected[i], error_bound);
      }
      // Weights that stay as they are get packed once, and may get another algorithm.
      const Variable fixed(inputs[1]);
      const CapturedStep forward([&](const Tensors& x) { return Tensors{ops::conv(x[0], fixed, c.options)}; });
      CHECK_CLOSE(forward({inputs[0]})[0], expected[2], error_bound);
    }
    cpu::use_instruction_set(cpu::usable_instruction_sets()[0]);
  }
  set_thread_count(usual_threads);
}

TEST_CASE("every convolution and its transpose apply an epilogue once to each output") {
  const int usual_threads = thread_count();
  std::vector<ConvCase> cases = conv_cases();
  cases.push_back({{3, 20, 21, 5}, {3, 3, 5, 24}, {.padding = "same"}});
  cases.push_back({{3, 20, 21, 24}, {3, 3, 24, 1}, {.padding = "same"}});
  cases.push_back({{3, 20, 20, 24}, {2, 2, 24, 40}, {.strides = 2}});
  cases.push_back({{3, 20, 21, 24}, {1, 1, 24, 40}, {}});
  cases.push_back({{3, 20, 21, 24}, {3, 3, 1, 24}, {.padding = "same", .groups = 24}});
  cases.push_back({{3, 20, 21, 24}, {3, 3, 12, 24}, {.padding = "same", .groups = 2}});
  for (const ConvCase& c : cases) {
    INFO(to_string(c.input), " with ", to_string(c.kernel));
    const Tensor kernel = noise(c.kernel, 2);
    const Tensor x = noise(c.input, 1);
    const Tensors inputs{x, noise(ops::conv(x, kernel, c.options).shape(), 3)};
    const auto step = [&](const Tensors& in) {
      const Tensor weights = kernel.to(in[0].device());
      const auto convolved = [&](const Tensor& image) { return ops::conv(image, weights, c.options); };
      const auto [y, pull_back] = vjp(convolved, in[0]);
      return Tensors{ops::abs(y - in[1]) * 3, ops::abs(pull_back(in[1]) - in[0]) * 3};
    };
    const Tensors expected = step({inputs[0].to("reference"), inputs[1].to("reference")});
    for (const int threads : {1, 2, 5}) {
      set_thread_count(threads);
      const Tensors got = CapturedStep(step)(inputs);
      for (size_t i = 0; i < got.size(); ++i) CHECK_CLOSE(got[i], expected[i], error_bound);
    }
  }
  set_thread_count(usual_threads);
}

TEST_CASE("no later input reaches the output of a causal convolution, not even by rounding") {
  const Tensor past = noise({2, 46, 32}, 1);
  for (const int64_t taps : {3, 5, 9}) {
    const Tensor kernel = noise({taps, 32, 32}, 2);
    const auto early_outputs = [&](double future) {
      const Tensor x = ops::concatenate({past, ops::full({2, 50, 32}, future)}, 1);
      return ops::slice(ops::conv(x, kernel, {.padding = "causal"}), {{}, {0, 46}});
    };
    CHECK_CLOSE(early_outputs(1e9), early_outputs(0), 0);
    CHECK_CLOSE(early_outputs(NAN), early_outputs(0), 0);
  }
}

TEST_CASE("each shape of Winograd tile is right for each convolution that folds to it, whatever it would cost") {
  ConvGeometry g{.batch = 2};
  g.channels = 9;
  g.filters = 19;
  std::set<std::string> tried;
  for (const ConvAxis across : {ConvAxis{.input = 15, .output = 15, .kernel = 7, .pad = 3},
                                ConvAxis{.input = 14, .output = 7, .kernel = 4, .stride = 2, .pad = 1},
                                ConvAxis{.input = 13, .output = 9, .kernel = 3, .dilation = 2}}) {
    g.axes[1] = across;
    g.axes[2] = across;
    const Tensor x = noise({g.batch, across.input, across.input, g.channels}, 1);
    const Tensor kernel = noise({across.kernel, across.kernel, g.channels, g.filters}, 2);
    const ops::ConvolutionOptions options{
        .strides = across.stride, .padding = across.pad, .dilation_rate = across.dilation};
    const Tensor expected = ops::conv(x.to("reference"), kernel.to("reference"), options);
    for (const cpu::TileKernels& tiles : cpu::tile_kernels()) {
      const std::optional<cpu::Fold> fold = cpu::fold_to(g, tiles.shape.tap_rows, tiles.shape.tap_columns);
      if (!fold) continue;
      const auto plan = cpu::folded_conv(*fold, cpu::winograd_conv({fold->inner, false}, tiles));
      INFO(plan->algorithm(), " for a kernel of ", across.kernel);
      const cpu::Scratch<float> packed(plan->packed_size());
      std::vector<float> y(expected.size());
      plan->pack(floats_in(kernel), packed.data());
      plan->run({g.batch, floats_in(x), packed.data(), y.data()});
      CHECK_CLOSE(floats(expected.shape(), y), expected, error_bound);
      tried.insert(std::to_string(tiles.shape.rows) + std::to_string(tiles.shape.columns) +
                   std::to_string(tiles.shape.tap_columns));
    }
  }
  CHECK_EQ(tried.size(), cpu::tile_kernels().size());
}
