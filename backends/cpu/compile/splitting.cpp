#include "backends/cpu/compile/splitting.hpp"

#include <algorithm>

namespace tarn::cpu {
namespace {

/// One overload for each kind that may be split. A kind without one runs on the whole batch, which is always right.
class SplitRules {
 public:
  using Split = std::optional<TiledNode>;

  SplitRules(const ir::Node& node, int64_t samples)
      : node_(node), samples_(samples), first_(node.inputs[0].shape), result_(node.outputs[0].shape) {}

  /// An input that broadcasts along the first axis is read whole.
  Split elementwise() const {
    if (result_.rank() == 0) return std::nullopt;
    TiledNode tiled{node_, {}};
    for (const ir::Ref& input : node_.inputs)
      tiled.is_split.push_back(input.shape.rank() == result_.rank() && input.shape[0] == result_[0]);
    return tiled;
  }

  Split operator()(const ir::Lowered& /*kind*/) const {
    const auto* kernel = dynamic_cast<const SplittableKernel*>(node_.kernel.get());
    return kernel != nullptr ? kernel->split(node_, samples_) : std::nullopt;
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
  Split operator()(const ir::CrossEntropy& /*kind*/) const { return all_inputs(Merge::concatenation); }
  Split operator()(const ir::CrossEntropyGradient& /*kind*/) const { return all_inputs(Merge::concatenation); }
  Split operator()(const ir::Warp& /*kind*/) const { return all_inputs(Merge::concatenation); }
  Split operator()(const ir::WarpGradient& /*kind*/) const { return all_inputs(Merge::concatenation); }
  Split operator()(const ir::Resample& /*kind*/) const { return TiledNode{node_, {true, false, false}}; }
  Split operator()(const ir::SampleNorm& /*kind*/) const { return all_but_per_channel(Merge::concatenation); }

  Split operator()(const ir::SampleNormGradient& /*kind*/) const {
    Split tiled = all_but_per_channel(Merge::sum);
    tiled->first_merged = ir::SampleNormGradient::gamma;
    return tiled;
  }

  Split operator()(const ir::Attention& kind) const { return attention(kind); }
  Split operator()(const ir::AttentionGradient& kind) const {
    const bool has_bias_gradient = node_.outputs.size() > ir::Attention::bias;
    return has_bias_gradient ? std::nullopt : attention(kind.attention);
  }

  /// Indices that all rows share are read whole.
  Split operator()(const ir::Gather& /*kind*/) const {
    return TiledNode{node_, {true, node_.inputs[ir::Gather::indices].shape[0] > 1}};
  }
  Split operator()(const ir::ScatterAdd& /*kind*/) const { return (*this)(ir::Gather{}); }

  Split operator()(const auto& /*kind*/) const { return std::nullopt; }

 private:
  Split all_inputs(Merge merge) const { return TiledNode{node_, std::vector<bool>(node_.inputs.size(), true), merge}; }
  Split all_inputs_if(bool may_split) const { return may_split ? all_inputs(Merge::concatenation) : std::nullopt; }

  Split all_but_per_channel(Merge merge) const {
    TiledNode tiled{node_, {}, merge};
    for (const ir::Ref& input : node_.inputs) tiled.is_split.push_back(input.shape.rank() > 1);
    return tiled;
  }

  /// A bias or mask that all samples share is read whole. Dropout counts its samples from the first of the call.
  Split attention(const ir::Attention& kind) const {
    if (kind.dropout_rate > 0) return std::nullopt;
    TiledNode tiled{node_, {}};
    for (const ir::Ref& input : node_.inputs) tiled.is_split.push_back(input.shape[0] == first_[0]);
    tiled.is_split[ir::Attention::seed] = false;
    return tiled;
  }

  bool keeps_first_axis(const ir::Placement& placement) const {
    return first_[0] == result_[0] && placement.steps[0] == 1;
  }

  const ir::Node& node_;
  int64_t samples_;
  const Shape& first_;
  const Shape& result_;
};

}  // namespace

std::optional<TiledNode> split_into_samples(const ir::Node& node, int64_t samples) {
  const SplitRules rules(node, samples);
  std::optional<TiledNode> tiled = node.kind.is_elementwise() ? rules.elementwise() : std::visit(rules, node.kind);
  if (!tiled) return std::nullopt;
  const auto divides = [&](const ir::Ref& ref) { return ref.shape.rank() > 0 && ref.shape[0] % samples == 0; };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (tiled->is_split[i] && !divides(node.inputs[i])) return std::nullopt;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (tiled->concatenates(i) && !divides(node.outputs[i])) return std::nullopt;
  }
  return tiled;
}

}  // namespace tarn::cpu
