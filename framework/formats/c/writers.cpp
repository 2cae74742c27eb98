#include "framework/formats/c/writers.hpp"

namespace tarn::c99 {
namespace {

template <class Kind, class... Listed>
concept AnyOf = (std::same_as<Kind, Listed> || ...);

/// The kinds that lowering replaces, those that only training or a backend makes, and a user's own ops.
template <class Kind>
concept Unwritten = Kind::is_fused ||
    AnyOf<Kind, ir::Custom, ir::ConvInputGradient, ir::ConvFilterGradient, ir::PoolGradient, ir::ChannelMoments,
          ir::BatchNorm, ir::BatchNormSums, ir::BatchNormGradient, ir::Random, ir::OptimizerStep, ir::AllReduce>;

/// One overload for each kind, so a new kind does not compile until it is written or listed.
struct NodeWriter {
  Function& f;

  void operator()(const Unwritten auto& /*kind*/) const { fail("tarn has no C for it"); }
  void operator()(
      const AnyOf<ir::UnaryFunction, ir::BinaryFunction, ir::Select, ir::Cast, ir::Broadcast> auto& /*kind*/) const {
    write_elementwise(f);
  }
  void operator()(const ir::Lowered& /*kind*/) const {
    write_expression(f, dynamic_cast<const FusedExpression&>(*f.node().kernel));
  }
  void operator()(const ir::Conv& kind) const { write_conv(f, kind.spec); }
  void operator()(const ir::Matmul& /*kind*/) const { write_matmul(f); }
  void operator()(const ir::Recurrence& kind) const { write_recurrence(f, kind); }
  void operator()(const ir::Pool& kind) const { write_pool(f, kind); }
  void operator()(const ir::Reduce& kind) const { write_reduction(f, kind); }
  void operator()(const ir::Softmax& kind) const { write_softmax(f, kind.take_log); }
  void operator()(const ir::Copy& /*kind*/) const { write_copy(f); }
  void operator()(const ir::Transpose& kind) const { write_transpose(f, kind.axes); }
  void operator()(const ir::StridedSlice& kind) const { write_slice(f, kind.placement); }
  void operator()(const ir::Pad& kind) const { write_pad(f, kind); }
  void operator()(const ir::Concatenate& kind) const { write_concatenation(f, kind.axis); }
  void operator()(const ir::Unstack& kind) const { write_unstack(f, kind.axis); }
  void operator()(const ir::Gather& /*kind*/) const { write_gather(f); }
  void operator()(const ir::ScatterAdd& /*kind*/) const { write_scatter_add(f); }
  void operator()(const ir::Resample& /*kind*/) const { write_resample(f); }
};

}  // namespace

void write_node(Function& f) {
  const Function::Scope scope(f);
  std::visit(NodeWriter{f}, f.node().kind);
}

}  // namespace tarn::c99
