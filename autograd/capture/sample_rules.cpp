// Which ops treat the slabs of their first axis apart. Their `run` takes its sizes from its operands.

#include "autograd/capture/prepared_conv.hpp"
#include "autograd/capture/sample_loop.hpp"

namespace tarn::capture {
namespace {

/// Fills in `looped`, in which every input starts as cut.
bool apply_rule(LoopedNode& looped) {
  const Node& node = looped.node;
  const Shape& first = node.inputs[0].shape;
  const Shape& result = node.outputs[0].shape;
  const auto cut_where = [&](const auto& holds) {
    for (size_t i = 0; i < node.inputs.size(); ++i) looped.is_cut[i] = holds(i, node.inputs[i].shape);
    return true;
  };
  if (node.as<form::Elementwise>() != nullptr) {
    return result.rank() > 0 && cut_where([&](size_t /*i*/, const Shape& shape) {
             return shape.rank() == result.rank() && shape[0] == result[0];
           });
  }
  if (node.as<Accumulating>() != nullptr) return looped.joining = Joining::accumulation, true;
  if (node.as<PreparedConv>() != nullptr) return cut_where([](size_t i, const Shape& /*shape*/) { return i == 0; });
  if (const auto* norm = node.as<form::Norm>()) {
    if (norm->step == form::Norm::moments) looped.joining = Joining::moments;
    if (norm->step == form::Norm::sums) looped.joining = Joining::sum;
    return cut_where([](size_t /*i*/, const Shape& shape) { return shape.rank() == 3; });
  }
  if (const auto* reduce = node.as<form::Reduce>()) {
    if (reduce->first == 0) looped.joining = Joining::sum;
    return reduce->first > 0 || reduce->code == Reduction::sum;
  }
  if (const auto* pool = node.as<form::Pool>()) return first.rank() > pool->spec.axes.rank + 1;
  if (const auto* transpose = node.as<form::Transpose>()) return transpose->axes[0] == 0;
  if (const auto* concatenate = node.as<form::Concatenate>()) return concatenate->axis > -first.rank();
  if (const auto* block = node.as<form::Block>()) return first[0] == result[0] && block->placement.steps[0] == 1;
  return (node.as<form::Softmax>() != nullptr && first.rank() > 1) ||
         (node.as<form::Matmul>() != nullptr && first.rank() > 2);
}

}  // namespace

std::optional<LoopedNode> cut_into_samples(const Node& node, int64_t samples) {
  LoopedNode looped{node, std::vector<bool>(node.inputs.size(), true)};
  if (!apply_rule(looped)) return std::nullopt;
  const auto divides = [&](const Ref& ref) { return ref.shape.rank() > 0 && ref.shape[0] % samples == 0; };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (looped.is_cut[i] && !divides(node.inputs[i])) return std::nullopt;
  }
  if (looped.joining == Joining::side_by_side && !std::all_of(node.outputs.begin(), node.outputs.end(), divides))
    return std::nullopt;
  return looped;
}

}  // namespace tarn::capture
