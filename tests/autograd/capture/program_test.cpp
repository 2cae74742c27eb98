// The printer and the verifier of recorded steps, and the hooks by which a backend compiles them.
#include <tarn/ir/rewriter.hpp>

#include <algorithm>

#include "autograd/capture/recording.hpp"
#include "autograd/ops/fused_op.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// Node 0 is a convolution, node 1 its tanh, and node 2 the new total.
capture::Recording small_recording() {
  const Variable kernel(noise({3, 2, 4}, 1));
  const Variable total(ops::zeros({1, 3, 4}));
  const auto step = [&](const Tensors& x) {
    const Tensor y = ops::tanh(ops::conv(x[0], kernel, {.strides = 2, .padding = "same"}));
    total.assign(total + y);
    return Tensors{ops::reshape(y, {12})};
  };
  return capture::trace(step, {noise({1, 5, 2}, 2)});
}

/// It has the reference's kernels, and lowers as it is told.
struct Lowering final : Backend {
  std::function<void(ir::Program&)> pass;

  std::string name() const override { return "lowering"; }
  std::string description() const override { return "the reference's kernels"; }
  void lower(ir::Program& program) override { pass(program); }
};

Lowering& lowering_backend() {
  static const bool is_registered = [] {
    register_backend(std::make_unique<Lowering>());
    return true;
  }();
  REQUIRE(is_registered);
  return dynamic_cast<Lowering&>(Device("lowering").backend());
}

}  // namespace

TEST_CASE("a program prints with its attributes and the names of its operands") {
  CHECK_EQ(to_string(small_recording().program),
           "input in0: float32 (1, 5, 2)\n"
           "step:\n"
           "  %2: float32 (1, 3, 4) = conv(x=in0, kernel=var0) [windows=(size 3 stride 2 same)]\n"
           "  %3: float32 (1, 3, 4) = tanh(%2)\n"
           "  %5: float32 (1, 3, 4) = add(var1, %3)\n"
           "assign var1 = %5\n"
           "output %3: float32 (12,)\n");
}

TEST_CASE("the verifier names what is wrong with a program") {
  const capture::Recording recording = small_recording();
  ir::verify(recording.program);
  const auto verify_after = [&](const std::function<void(ir::Program&)>& damage) {
    ir::Program program = recording.program;
    damage(program);
    ir::verify(program);
  };
  CHECK_ERROR(verify_after([](ir::Program& p) { std::swap(p.nodes[0], p.nodes[1]); }), "node 0 (tanh)",
              "before it is written");
  CHECK_ERROR(verify_after([](ir::Program& p) { p.nodes.push_back(p.nodes[1]); }), "written twice");
  CHECK_ERROR(verify_after([](ir::Program& p) { p.nodes[1].inputs[0].shape = {13}; }), "used as (13,)");
  CHECK_ERROR(verify_after([](ir::Program& p) { p.nodes[1].inputs[0].shape = {12}; }),
              "its kernel gives float32 (12,)");
  CHECK_ERROR(verify_after([](ir::Program& p) { p.outputs[0].value = 99; }), "no value 99");
  CHECK_ERROR(verify_after([](ir::Program& p) { p.assignments[0].variable = 0; }), "is no variable");
  CHECK_ERROR(verify_after([](ir::Program& p) { p.guard = p.outputs[0]; }), "expected one bool");
  const auto hoist_what_reads_the_input = [](ir::Program& p) {
    p.hoisted = {p.nodes[0]};
    p.nodes.erase(p.nodes.begin());
  };
  CHECK_ERROR(verify_after(hoist_what_reads_the_input), "hoisted node 0 (conv)");
}

TEST_CASE("a fault in a backend's lowering is an error, and never a slow step") {
  const ScopedSetting lenient("TARN_STRICT_CAPTURE", "0");
  const ScopedSetting reference_kernels("TARN_NO_FALLBACK", "0");
  Lowering& backend = lowering_backend();
  const CapturedStep step([](const Tensors& x) { return Tensors{ops::exp(ops::sin(x[0]))}; });
  const Tensor x = ops::zeros({3}, DType::float32, "lowering");
  backend.pass = [](ir::Program& /*program*/) { throw Error("no such fusion"); };
  CHECK_ERROR(step({x}), "lowering for device 'lowering'", "no such fusion");
  backend.pass = [](ir::Program& program) { program.nodes.erase(program.nodes.begin()); };
  CHECK_ERROR(step({x}), "lowering for device 'lowering'", "before it is written");
  backend.pass = [](ir::Program& /*program*/) {};
  CHECK_CLOSE(step({x})[0], ops::ones({3}));
}

TEST_CASE("attention is one node where the backend has its kernel, and its unfused ops elsewhere") {
  const auto attention_nodes = [](const Tensor& x) {
    const auto step = [](const Tensors& in) { return Tensors{ops::dot_product_attention(in[0], in[0], in[0])}; };
    return std::ranges::count_if(capture::trace(step, {x}).program.nodes,
                                 [](const ir::Node& node) { return node.kind.is<ir::Attention>(); });
  };
  const Tensor x = noise({1, 3, 2, 4}, 1);
  CHECK_EQ(attention_nodes(x), 1);
  CHECK_EQ(attention_nodes(x.to(DType::float64)), 0);
  CHECK_EQ(attention_nodes(x.to(lowering_backend().name())), 0);
}

TEST_CASE("a fused op gets its shapes, gradients and batching from its unfused form") {
  struct Gate final : FusedOp {
    std::string_view name() const override { return "gate"; }
    ir::Kind kind() const override { return ir::Custom{}; }
    Tensors unfused(const Tensors& in) const override { return {ops::sum(in[0] * ops::square(in[1]), -1)}; }
  };
  const auto gate = std::make_shared<Gate>();
  CHECK_EQ(gate->infer({{{unknown, 2}}, {{2}}})[0].shape, Shape{unknown});
  const Tensors inputs{floats({2}, {1, 2}), floats({2}, {3, 4})};
  const Tensors outputs = apply_fused(gate, inputs);
  CHECK_EQ(outputs[0].item(), 41);
  const Tensors gradients = gate->vjp({inputs, outputs, {Tensor::scalar(1)}, {false, true}});
  CHECK_FALSE(gradients[0].defined());
  CHECK_CLOSE(gradients[1], floats({2}, {6, 16}));
  CHECK_CLOSE(gate->batch({gate, {floats({2, 2}, {1, 2, 0, 1}), inputs[1]}, {true, false}, 2})[0],
              floats({2}, {41, 16}));
}
