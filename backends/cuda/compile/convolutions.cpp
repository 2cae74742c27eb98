#include <map>
#include <utility>

#include "backends/cuda/compile/passes.hpp"
#include "backends/cuda/kernels/transposition.hpp"
#include "backends/cuda/libraries/conv_route.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

const ir::Lowered packing{"a kernel with its filters first"};

/// Takes each input from (depth, filters) to (filters, depth).
class PackKernels final : public LoweredKernel {
 public:
  explicit PackKernels(std::vector<TensorSpec> packed) : LoweredKernel("pack_weights", std::move(packed)) {}

 private:
  void launch(CudaBackend& backend, std::span<const In> in, std::span<const Out> out) const override {
    std::vector<Transposition> transpositions;
    for (size_t i = 0; i < in.size(); ++i) {
      transpositions.push_back({in[i].data, out[i].data, in[i].shape()[0], in[i].shape()[1]});
    }
    transpose_together(backend.context(), transpositions);
  }
};

/// Its operands are those of the node that it replaces, with the kernel packed if the route reads it so.
class RoutedConv final : public LoweredKernel {
 public:
  RoutedConv(const ir::Node& node, const ConvTask& task, const ConvRoute& route)
      : LoweredKernel(fmt::format("{}, {}", node.kernel->name(), route.name()), {{node.outputs[0].shape}}),
        task_(task),
        route_(route) {}

  double flops(std::span<const In> /*in*/, std::span<const Out> /*out*/) const override {
    const ConvGeometry& g = task_.g;
    return 2 * static_cast<double>(g.sets * g.batch * g.output_cells()) * static_cast<double>(g.kernel_size());
  }

 private:
  ConvArrays arrays_of(std::span<const In> in, Out out) const {
    switch (task_.pass) {
      case Pass::forward:
        return {in[ir::Conv::x].data, in[ir::Conv::kernel].data, out.data,
                task_.has_bias ? in[ir::Conv::bias].data : nullptr};
      case Pass::input_gradient:
        return {out.data, in[ir::ConvInputGradient::kernel].data, in[ir::ConvInputGradient::upstream].data};
      case Pass::filter_gradient: break;
    }
    return {in[ir::ConvFilterGradient::x].data, out.data, in[ir::ConvFilterGradient::upstream].data};
  }

  void launch(CudaBackend& backend, std::span<const In> in, std::span<const Out> out) const override {
    route_.run(backend, arrays_of(in, out[0]), route_.reads_packed_kernel());
  }

  ConvTask task_;
  ConvRoute route_;
};

std::optional<ConvTask> task_of(const ir::Node& node) {
  const Shape& result = node.outputs[0].shape;
  if (const auto* conv = node.kind.as<ir::Conv>()) {
    return ConvTask{conv->spec.geometry(node.inputs[ir::Conv::x].shape, node.inputs[ir::Conv::kernel].shape),
                    Pass::forward, node.has(ir::Conv::bias), conv->relu};
  }
  if (const auto* gradient = node.kind.as<ir::ConvInputGradient>()) {
    return ConvTask{gradient->spec.geometry(result, node.inputs[ir::ConvInputGradient::kernel].shape),
                    Pass::input_gradient};
  }
  if (const auto* gradient = node.kind.as<ir::ConvFilterGradient>()) {
    return ConvTask{gradient->spec.geometry(node.inputs[ir::ConvFilterGradient::x].shape, result),
                    Pass::filter_gradient};
  }
  return std::nullopt;
}

}  // namespace

void prepare_convolutions(ir::Program& program, CudaBackend& backend) {
  static_assert(size_t{ir::Conv::kernel} == size_t{ir::ConvInputGradient::kernel});
  ir::Rewriter rewriter(program);
  std::map<std::pair<size_t, int64_t>, ir::Ref> packed;  // By the kernel's value and its number of filters.
  const auto packed_form = [&](const ir::Ref& kernel, int64_t filters) {
    const auto [entry, is_new] = packed.try_emplace({kernel.value, filters});
    if (is_new) {
      const int64_t depth = kernel.shape.size() / filters;
      const auto pack = std::make_shared<PackKernels>(std::vector<TensorSpec>{{{filters, depth}}});
      entry->second = rewriter.emit(packing, pack, {{kernel.value, {depth, filters}}})[0];
    }
    return entry->second;
  };

  rewriter.run([&](const ir::Node& node) -> ir::Refs {
    const std::optional<ConvTask> task = task_of(node);
    if (!task || program.spec_of(node.outputs[0]).dtype != DType::float32) return {};
    const ConvRoute route(backend, *task);
    ir::Refs inputs = node.inputs;
    if (route.reads_packed_kernel()) inputs[ir::Conv::kernel] = packed_form(inputs[ir::Conv::kernel], task->g.filters);
    // A filter gradient still computes what its kind says, and a later pass looks for it.
    const ir::Kind kind = task->pass == Pass::filter_gradient ? node.kind : ir::Lowered{};
    return rewriter.emit(kind, std::make_shared<RoutedConv>(node, *task, route), inputs);
  });
}

void pack_kernels_together(ir::Program& program) {
  ir::Node together{ir::Lowered{}, nullptr, {}, {}};
  for (ir::Node& node : std::exchange(program.nodes, {})) {
    if (node.kind == ir::Kind(packing) && program.values[node.inputs[0].value].origin == ir::Origin::variable) {
      together.inputs.push_back(node.inputs[0]);
      together.outputs.push_back(node.outputs[0]);
    } else {
      program.nodes.push_back(std::move(node));
    }
  }
  if (together.inputs.empty()) return;
  together.kernel = std::make_shared<PackKernels>(program.specs_of(together.outputs));
  program.nodes.insert(program.nodes.begin(), std::move(together));
}

}  // namespace tarn::cuda
