// Each node goes to the earliest stage that its inputs allow. Odd stages are loops over the samples, and even stages
// hold what needs the whole batch, such as the arithmetic on batch statistics.

#include <tarn/device.hpp>

#include <map>
#include <utility>

#include "autograd/capture/passes.hpp"
#include "autograd/capture/sample_loop.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::capture {
namespace {

/// An op on less than this is cheaper in one piece.
constexpr int64_t least_looped_bytes = 48 << 10;

using Stages = std::vector<std::vector<LoopedNode>>;

std::optional<LoopedNode> worth_looping(const Program& program, const Node& node, int64_t samples) {
  std::optional<LoopedNode> looped = cut_into_samples(node, samples);
  if (!looped) return looped;
  int64_t largest = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i)
    largest = std::max(largest, looped->is_cut[i] ? program.values[node.inputs[i].value].bytes() : 0);
  const Value& result = program.values[node.outputs[0].value];
  if (looped->joining == Joining::side_by_side) largest = std::max(largest, result.bytes());
  const bool merges = looped->joining == Joining::side_by_side || result.spec.dtype == DType::float32;
  return largest >= least_looped_bytes && merges ? looped : std::nullopt;
}

Stages assign_stages(const Program& program, int64_t samples) {
  // The first stage that can read a value in pieces, and the first that can read it whole.
  std::vector<std::array<size_t, 2>> ready(program.values.size());
  // Work on weights could be cut like any other, but would only hold up the samples.
  std::vector<bool> is_of_weights;
  for (const Value& value : program.values)
    is_of_weights.push_back(value.variable.defined() && is_floating(value.spec.dtype));
  Stages stages;
  std::array<size_t, 2> last_ordered{};
  for (const Node& node : program.nodes) {
    const auto is_weight = [&](const Ref& input) {
      return is_of_weights[input.value] || program.values[input.value].constant.defined();
    };
    const bool works_on_weights = std::all_of(node.inputs.begin(), node.inputs.end(), is_weight);
    const std::optional<LoopedNode> looped = works_on_weights ? std::nullopt : worth_looping(program, node, samples);
    const auto* ordered = node.as<Ordered>();
    size_t stage = ordered != nullptr ? last_ordered[ordered->is_in_background ? 1 : 0] : 0;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      stage = std::max(stage, ready[node.inputs[i].value][looped && looped->is_cut[i] ? 0 : 1]);
    if (stage % 2 != (looped ? 1 : 0)) ++stage;
    if (ordered != nullptr) last_ordered[ordered->is_in_background ? 1 : 0] = stage;
    const size_t whole = looped ? stage + 1 : stage;
    for (const Ref& output : node.outputs) {
      ready[output.value] = {looped && looped->joining == Joining::side_by_side ? stage : whole, whole};
      is_of_weights[output.value] = works_on_weights;
    }
    stages.resize(std::max(stages.size(), stage + 1));
    stages[stage].push_back(looped ? *looped : LoopedNode{node, std::vector<bool>(node.inputs.size())});
  }
  return stages;
}

/// A later loop computes a normalized value again from its input, which training keeps anyway, instead of storing it.
void recompute_norms(Program& program, Stages& stages) {
  std::vector<bool> is_read_whole(program.values.size());
  program.for_each_result([&](const Ref& result) { is_read_whole[result.value] = true; });
  for (const auto& stage : stages) {
    for (const LoopedNode& looped : stage) {
      for (size_t i = 0; i < looped.is_cut.size(); ++i)
        is_read_whole[looped.node.inputs[i].value] = is_read_whole[looped.node.inputs[i].value] || !looped.is_cut[i];
    }
  }
  std::map<size_t, LoopedNode> recipes;
  for (size_t stage = 1; stage < stages.size(); stage += 2) {
    std::map<size_t, size_t> copies;
    for (LoopedNode& looped : std::exchange(stages[stage], {})) {
      for (Ref& input : looped.node.inputs) {
        if (!recipes.contains(input.value)) continue;
        if (copies.try_emplace(input.value, program.values.size()).second) {
          stages[stage].push_back(recipes.at(input.value));
          stages[stage].back().node.outputs[0].value = program.add_value(program.values[input.value]).value;
        }
        input.value = copies[input.value];
      }
      const auto* norm = looped.node.as<form::Norm>();
      const size_t output = looped.node.outputs[0].value;
      const bool is_cheap = norm != nullptr && norm->step == form::Norm::apply && looped.node.inputs.size() == 5;
      if (is_cheap && !is_read_whole[output]) {
        recipes.emplace(output, std::move(looped));
      } else {
        stages[stage].push_back(std::move(looped));
      }
    }
  }
}

}  // namespace

void loop_over_samples(Program& program) {
  if (program.inputs.empty() || program.inputs[0].shape.rank() == 0) return;
  const int64_t samples = program.inputs[0].shape[0];
  // With too few samples to share out evenly, the kernels do better by sharing out each one.
  if (samples < 2 || 4 * round_up(samples, thread_count()) > 5 * samples) return;

  Stages stages = assign_stages(program, samples);
  recompute_norms(program, stages);

  std::vector<size_t> origin(program.values.size());
  std::vector<bool> is_read_outside(program.values.size());
  program.for_each_result([&](const Ref& result) { is_read_outside[result.value] = true; });
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (const LoopedNode& looped : stages[stage]) {
      for (const Ref& input : looped.node.inputs)
        is_read_outside[input.value] = is_read_outside[input.value] || origin[input.value] != stage;
      for (const Ref& output : looped.node.outputs) origin[output.value] = stage;
    }
  }

  program.nodes.clear();
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (stage % 2 == 1 && stages[stage].size() > 1) {
      program.nodes.push_back(make_sample_loop(program, stages[stage], samples, is_read_outside));
      continue;
    }
    for (LoopedNode& looped : stages[stage]) program.nodes.push_back(std::move(looped.node));
  }
}

}  // namespace tarn::capture
