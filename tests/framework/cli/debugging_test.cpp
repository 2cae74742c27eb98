// NumericsCheck, the summary's connections, and the graph as SVG.

#include <cmath>
#include <sstream>

#include "framework/reporting/layered_layout.hpp"
#include "tests/support/workspace.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

class FormulaLayer final : public LayerImpl {
 public:
  explicit FormulaLayer(std::function<Tensor(const Tensor&)> formula) : LayerImpl("f"), formula_(std::move(formula)) {}
  std::string class_name() const override { return "Formula"; }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override { return {formula_(inputs[0])}; }

 private:
  std::function<Tensor(const Tensor&)> formula_;
};

Model net_around(const std::function<Tensor(const Tensor&)>& formula) {
  const Sequential inner(Layers{Layer(std::make_shared<FormulaLayer>(formula))}, "inner");
  return Sequential(Layers{Input({2}), inner, Softmax()}, "net");
}

}  // namespace

TEST_CASE("a numerics check names the layer and op, forward and backward") {
  const NumericsCheck check;
  const Model model = net_around([](const Tensor& x) { return 2 * ops::sqrt(x); });
  CHECK_ERROR(model.predict(floats({1, 2}, {1, -1})), "'net/inner/f'", "output of op 'sqrt' holds NaN at (0, 1)");
  const auto slope = grad([&](const Tensor& x) { return ops::max(model(x)); });
  CHECK_ERROR(slope(floats({1, 2}, {0, 1})), "'net/inner/f'", "gradient of op 'sqrt'");
  CHECK(check.source().value_or(NonFiniteSource()).is_gradient);
}

TEST_CASE("a numerics check finds weights, losses and overflows that an activation hides") {
  const Sequential model{Input({1}), Dense({.units = 1, .activation = "tanh"})};
  model.compile({.optimizer = "sgd", .loss = "mse"});
  const Tensor huge = floats({1, 1}, {1e30F});
  const NumericsCheck check;
  CHECK_ERROR(model.evaluate(huge, huge), "in the loss", "op 'multiply'");
  CHECK_ERROR(model.fit(huge, huge), "in the loss");
  model.weights()[0].assign(huge);
  CHECK_ERROR(model.predict(huge), "op 'matmul' holds inf");
  model.weights()[0].assign(floats({1, 1}, {NAN}));
  CHECK_ERROR(model.predict(huge), "kernel' holds NaN");
}

TEST_CASE("a numerics check lets masks and masked-out branches pass") {
  const NumericsCheck check;
  const Tensor x = floats({1, 2}, {-1, 1});
  const auto masked_log = [](const Tensor& v) { return ops::where(ops::greater(v, 0), ops::log(v), -INFINITY); };
  CHECK_CLOSE(net_around(masked_log).predict(x), floats({1, 2}, {0, 1}));
  CHECK_ERROR(net_around(masked_log).predict(-ops::abs(x)), "op 'softmax' holds NaN");
  for (const char* device : {"cpu", "reference"}) {
    const Tensor mask = floats({2, 2}, {0, 0, 1, 0}).to(device);
    const auto slope =
        grad([&](const Tensor& q) { return ops::sum(ops::dot_product_attention(q, q, q, {.mask = mask})); });
    CHECK_NOTHROW(slope(noise({1, 2, 1, 3}, 1).to(device)));
  }
}

TEST_CASE_FIXTURE(TrainingFolder, "--check-numerics changes no result, and stops each command that overflows") {
  CHECK_EQ(run_tarn(*this, train + "--check-numerics --output checked.keras").status, 0);
  CHECK_EQ(run_tarn(*this, train + "--eager --output plain.keras").status, 0);
  CHECK_CLOSE(weights_in("checked.keras"), weights_in("plain.keras"), 0);
  for (const std::string command : {"train --x x.npy --y y.npy", "evaluate --x x.npy --y y.npy", "bench", "gradcheck",
                                    "predict --x x.npy --output o.npy", "gradient --x x.npy --output o.npy"}) {
    const CommandResult result = run_tarn(*this, command + " model.json --rescale 3e38 --check-numerics");
    CHECK_EQ(result.status, 1);
    CHECK_CONTAINS(result.err, "rescaling' (Rescaling)", "op 'multiply'");
  }
}

TEST_CASE("the summary and the drawing show shared layers, and names stay text") {
  const Input input({3}, {.name = "<b>\x01"});
  const Dense shared({.units = 3, .name = "tower"});
  const Model model(input, Add()({shared(shared(input)), input}));
  std::ostringstream summary;
  model.summary(summary);
  CHECK_CONTAINS(summary.str(), "Connected to", "; tower#1", "tower#2, <b>");
  CHECK_CONTAINS(model_to_svg(model), "&#60;b&#62;\uFFFD<", "shared: call 2 of 2", "(None, 3)");
  CHECK_CONTAINS(model_to_svg(model, {.max_boxes = 2}), "2 more layer calls");
}

TEST_CASE("in the layout of a random graph, boxes overlap neither each other nor an edge") {
  for (int64_t seed = 0; seed < 20; ++seed) {
    constexpr size_t count = 30;
    const auto draws = (1000 * ops::abs(noise({count, 4}, seed))).to(DType::int64).to_vector<int64_t>();
    const auto draw = [&](size_t box, size_t which, size_t limit) { return draws[4 * box + which] % limit; };
    std::vector<plot::Size> sizes;
    std::vector<plot::Edge> edges;
    for (size_t i = 0; i < count; ++i) {
      sizes.push_back({static_cast<double>(40 + draw(i, 0, 200)), static_cast<double>(30 + draw(i, 1, 90))});
      for (size_t k = 2; k < 4 && i > 1; ++k) edges.push_back({.from = draw(i, k, i), .to = i});
    }
    const plot::Layout layout = plot::layered_layout(sizes, edges);
    const auto boxes_in = [&](plot::Point a, plot::Point b) {
      int found = 0;
      for (size_t i = 0; i < count; ++i) {
        const auto [x, y] = layout.corners[i];
        const bool meets_in_x = std::max(a.x, b.x) > x && std::min(a.x, b.x) < x + sizes[i].width;
        if (meets_in_x && b.y > y && a.y < y + sizes[i].height) ++found;
      }
      return found;
    };
    for (size_t i = 0; i < count; ++i) {
      const auto [x, y] = layout.corners[i];
      CHECK_EQ(boxes_in({x, y}, {x + sizes[i].width, y + sizes[i].height}), 1);
    }
    for (const std::vector<plot::Point>& route : layout.routes) {
      for (size_t i = 1; i < route.size(); ++i) CHECK_EQ(boxes_in(route[i - 1], route[i]), 0);
    }
  }
}
