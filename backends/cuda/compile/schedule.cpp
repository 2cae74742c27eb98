// The passes that change when nodes run, and not what they compute.

#include <algorithm>
#include <set>
#include <utility>

#include "backends/cuda/compile/passes.hpp"
#include "backends/cuda/kernels/small_limit.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

bool reads_any(const ir::Node& node, const std::set<size_t>& values) {
  return std::ranges::any_of(node.inputs, [&](const ir::Ref& input) { return values.contains(input.value); });
}

bool is_small_node(const ir::Node& node) {
  const auto is_small = [](const ir::Ref& ref) { return ref.shape.size() <= most_small_elements; };
  const bool can_share_launch =
      node.kind.is_elementwise() || node.kind.is<ir::Copy, ir::Transpose, ir::StridedSlice, ir::Pad, ir::Concatenate,
                                                 ir::Gather, ir::ScatterAdd, ir::Reduce, ir::Softmax, ir::Random>();
  return can_share_launch && std::ranges::all_of(node.inputs, is_small) && std::ranges::all_of(node.outputs, is_small);
}

bool is_filter_gradient(const ir::Node& node) {
  // That of a dense layer is x^T . dy.
  const auto* product = node.kind.as<ir::Matmul>();
  return node.kind.is<ir::ConvFilterGradient>() ||
         (product != nullptr && product->transpose_a && node.outputs[0].shape.rank() == 2);
}

class OnSideBranch final : public LoweredKernel {
 public:
  OnSideBranch(const ir::Program& program, const ir::Node& node)
      : LoweredKernel(fmt::format("{}, side branch", node.kernel->name()), program.specs_of(node.outputs)),
        inner_(node.kernel) {}

  double flops(std::span<const In> in, std::span<const Out> out) const override { return inner_->flops(in, out); }

 private:
  void launch(CudaBackend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const Context::Session session(backend.context());
    backend.context().run_on_side_branch([&] { inner_->run(backend, in, out); });
  }

  ir::KernelPtr inner_;
};

/// Its inputs are all that the side branch reads and writes, which keeps other values out of their memory until then.
/// Nothing reads its output, so no pass that removes dead nodes may follow.
class JoinBranches final : public LoweredKernel {
 public:
  static TensorSpec token() { return {{1}, DType::uint8}; }

  JoinBranches() : LoweredKernel("join_branches", {token()}) {}

  double flops(std::span<const In> /*in*/, std::span<const Out> /*out*/) const override { return 0; }

 private:
  void launch(CudaBackend& backend, std::span<const In> /*in*/, std::span<const Out> /*out*/) const override {
    const Context::Session session(backend.context());
    backend.context().join_side_branch();
  }
};

/// What the side branch has been given since the last join.
struct OpenBranch {
  ir::Refs held;
  std::set<size_t> written;
  int64_t held_bytes = 0;

  void add(const ir::Program& program, const ir::Node& node) {
    for (const ir::Ref& input : node.inputs) {
      held.push_back(input);
      held_bytes += program.values[input.value].bytes();
    }
    held.push_back(node.outputs[0]);
    written.insert(node.outputs[0].value);
  }
};

}  // namespace

void gather_small_nodes(ir::Program& program) {
  ir::Nodes waiting;
  std::set<size_t> unwritten;
  const auto release = [&] {
    std::ranges::move(waiting, std::back_inserter(program.nodes));
    waiting.clear();
    unwritten.clear();
  };
  for (ir::Node& node : std::exchange(program.nodes, {})) {
    if (is_small_node(node)) {
      for (const ir::Ref& output : node.outputs) unwritten.insert(output.value);
      waiting.push_back(std::move(node));
      continue;
    }
    if (reads_any(node, unwritten)) release();
    program.nodes.push_back(std::move(node));
  }
  release();
}

void branch_filter_gradients(ir::Program& program) {
  // Layers this large fill the GPU by themselves, so holding more memory would buy nothing.
  constexpr int64_t most_held_bytes = int64_t{256} << 20;
  OpenBranch branch;
  const auto join = [&] {
    if (branch.held.empty()) return;
    const ir::Ref token = program.add_value({JoinBranches::token()});
    program.nodes.push_back({ir::Lowered{}, std::make_shared<JoinBranches>(), std::exchange(branch, {}).held, {token}});
  };
  for (ir::Node& node : std::exchange(program.nodes, {})) {
    if (reads_any(node, branch.written) || branch.held_bytes > most_held_bytes) join();
    if (is_filter_gradient(node)) {
      branch.add(program, node);
      node.kernel = std::make_shared<OnSideBranch>(program, node);
      node.kind = ir::Lowered{};
    }
    program.nodes.push_back(std::move(node));
  }
  join();
}

}  // namespace tarn::cuda
