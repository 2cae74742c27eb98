#include "backends/cpu/compile/splitting.hpp"

#include <algorithm>

namespace tarn::cpu {
namespace {

/// One overload for each kind that may be split. A kind without one runs on the whole batch, which is always right.
class SplitRules {
 public:
  using Split = std::optional<TiledNode>;

  explicit SplitRules(const ir::Node& node)
      : node_(node), first_(node.inputs[0].shape), result_(node.outputs[0].shape) {}

  /// An input that broadcasts along the first axis is read whole.
  Split elementwise() const {
    if (result_.rank() == 0) return std::nullopt;
    TiledNode tiled{node_, {}};
    for (const ir::Ref& input : node_.inputs)
      tiled.is_split.push_back(input.shape.rank() == result_.rank() && input.shape[0] == result_[0]);
    return tiled;
  }

  Split operator()(const ir::Lowered& /*kind*/) const {
    const ir::Kernel* kernel = node_.kernel.get();
    if (dynamic_cast<const AccumulatingKernel*>(kernel) != nullptr) return all_inputs(Merge::accumulation);
    if (dynamic_cast<const PerSampleKernel*>(kernel) == nullptr) return std::nullopt;
    TiledNode tiled{node_, std::vector<bool>(node_.inputs.size())};
    tiled.is_split[0] = true;
    return tiled;
  }

  Split operator()(const ir::ChannelMoments& /*kind*/) const { return all_but_per_channel(Merge::moments); }
  Split operator()(const ir::BatchNorm& /*kind*/) const { return all_but_per_channel(Merge::concatenation); }
  Split operator()(const ir::BatchNormSums& /*kind*/) const { return all_but_per_channel(Merge::sum); }
  Split operator()(const ir::BatchNormGradient& /*kind*/) const { return all_but_per_channel(Merge::concatenation); }

  Split operator()(const ir::Reduce& reduce) const {
    if (reduce.first > 0) return all_inputs(Merge::concatenation);
    return reduce.code == Reduction::sum ? all_inputs(Merge::sum) : std::nullopt;
  }

  Split operator()(const ir::Pool& pool) const { return all_inputs_if(first_.rank() > pool.spec.axes.rank + 1); }
  Split operator()(const ir::PoolGradient& gradient) const { return (*this)(gradient.pool); }
  Split operator()(const ir::Transpose& transpose) const { return all_inputs_if(transpose.axes[0] == 0); }
  Split operator()(const ir::Concatenate& joined) const { return all_inputs_if(joined.axis > -first_.rank()); }
  Split operator()(const ir::StridedSlice& slice) const { return all_inputs_if(keeps_first_axis(slice.placement)); }
  Split operator()(const ir::Pad& pad) const { return all_inputs_if(keeps_first_axis(pad.placement)); }
  Split operator()(const ir::Softmax& /*kind*/) const { return all_inputs_if(first_.rank() > 1); }
  Split operator()(const ir::Matmul& /*kind*/) const { return all_inputs_if(first_.rank() > 2); }
  Split operator()(const auto& /*kind*/) const { return std::nullopt; }

 private:
  Split all_inputs(Merge merge) const { return TiledNode{node_, std::vector<bool>(node_.inputs.size(), true), merge}; }
  Split all_inputs_if(bool may_split) const { return may_split ? all_inputs(Merge::concatenation) : std::nullopt; }

  Split all_but_per_channel(Merge merge) const {
    TiledNode tiled{node_, {}, merge};
    for (const ir::Ref& input : node_.inputs) tiled.is_split.push_back(input.shape.rank() > 1);
    return tiled;
  }

  bool keeps_first_axis(const ir::Placement& placement) const {
    return first_[0] == result_[0] && placement.steps[0] == 1;
  }

  const ir::Node& node_;
  const Shape& first_;
  const Shape& result_;
};

}  // namespace

std::optional<TiledNode> split_into_samples(const ir::Node& node, int64_t samples) {
  const SplitRules rules(node);
  std::optional<TiledNode> tiled = node.kind.is_elementwise() ? rules.elementwise() : std::visit(rules, node.kind);
  if (!tiled) return std::nullopt;
  const auto divides = [&](const ir::Ref& ref) { return ref.shape.rank() > 0 && ref.shape[0] % samples == 0; };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (tiled->is_split[i] && !divides(node.inputs[i])) return std::nullopt;
  }
  if (tiled->merge == Merge::concatenation && !std::ranges::all_of(node.outputs, divides)) return std::nullopt;
  return tiled;
}

}  // namespace tarn::cpu
