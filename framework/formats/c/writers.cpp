#include "framework/formats/c/writers.hpp"

namespace tarn::c99 {
namespace {

template <class Kind, class... Listed>
concept AnyOf = (std::same_as<Kind, Listed> || ...);

/// The kinds that lowering replaces, those that only training or a backend makes, and a user's own ops.
template <class Kind>
concept Unwritten =
    Kind::is_fused || AnyOf<Kind, ir::Custom, ir::ConvFilterGradient, ir::PoolGradient, ir::ChannelMoments,
                            ir::BatchNorm, ir::BatchNormSums, ir::BatchNormGradient, ir::OptimizerStep, ir::AllReduce>;

/// One overload for each kind, so a new kind does not compile until it is written or listed.
struct NodeWriter {
  Function& f;

  void operator()(const Unwritten auto& /*kind*/) const { fail("tarn has no C for this op"); }
  void operator()(const ir::Random& /*kind*/) const {
    fail("the model draws random numbers as it predicts, as dropout with training=True does, and the C has none");
  }
  void operator()(const ir::ConvInputGradient& /*kind*/) const {
    fail("the kernel of a transposed convolution must be a weight, and this one is computed from the input");
  }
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

/// Integer arithmetic is done in floats. Afterwards, what they cannot hold becomes NaN, and uint8 wraps around.
void write_integer_limits(Function& f) {
  const ir::Node& node = f.node();
  const DType dtype = f.dtype_of(node.outputs[0]);
  if (is_floating(dtype) || dtype == DType::boolean) return;
  const bool computes = node.kind.is<ir::UnaryFunction, ir::BinaryFunction, ir::Matmul, ir::Reduce, ir::ScatterAdd>();
  const bool narrows = node.kind.is<ir::Cast>() && dtype == DType::uint8;
  if (!computes && !narrows) return;
  f.line("for (long i = 0; i < {}; ++i) y[i] = {};", f.output_shape().size(),
         dtype == DType::uint8 ? "floor_mod(if_exact(y[i]), 256.0f) + 0.0f" : "if_exact(y[i])");
}

}  // namespace

void write_node(Function& f) {
  {
    const Function::Scope scope(f);
    std::visit(NodeWriter{f}, f.node().kind);
  }
  write_integer_limits(f);
}

}  // namespace tarn::c99
