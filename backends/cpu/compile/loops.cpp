// Groups a step's nodes into sample loops. The step is divided into rounds. Each round first runs nodes on the whole
// batch, and then one loop over tiles of it, and each node goes to the earliest stage that its inputs allow. For
// convolution, batch normalization in training, and pooling:
//
//   round 0, whole   pack_weights      reads only weights
//   round 0, loop    conv              its tiles are ready within this loop
//                    channel_moments   reads those tiles, but its result is whole only after the loop
//   round 1, whole   rsqrt             of the variance
//   round 1, loop    batch_norm        needs the whole statistics, and the convolution's stored result
//                    max_pool          reads each normalized tile while it is still in the cache

#include <tarn/device.hpp>

#include <algorithm>
#include <map>
#include <utility>

#include "backends/cpu/compile/passes.hpp"
#include "backends/cpu/compile/sample_loop.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::cpu {
namespace {

/// An op on less than this is cheaper in one piece.
constexpr int64_t least_tiled_bytes = 48 << 10;
/// Unless it reads a tile and each sample takes this much memory through the whole step. Leaving the loop for it would
/// then cost more: a loss that stays inside lets the backward pass find a tile's activations in the cache.
constexpr int64_t large_sample_bytes = 512 << 10;
/// If threads would idle for more than this share of the samples, kernels do better by sharing out each sample.
constexpr double most_idle_share = 0.25;

/// Stages are ordered as they run.
struct Stage {
  size_t round = 0;
  bool is_loop = false;

  Stage next() const { return is_loop ? Stage{round + 1, false} : Stage{round, true}; }
  auto operator<=>(const Stage&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the comparison with 0.
};

/// The first stages that can read a value.
struct Availability {
  Stage as_tiles;
  Stage as_whole;
};

using Schedule = std::map<Stage, std::vector<TiledNode>>;

bool shares_out_evenly(int64_t samples) {
  const int64_t idle = round_up(samples, thread_count()) - samples;
  return samples > 1 && static_cast<double>(idle) <= most_idle_share * static_cast<double>(samples);
}

class Scheduler {
 public:
  Scheduler(const ir::Program& program, int64_t samples)
      : program_(program), samples_(samples), availability_(program.values.size()) {
    for (const ir::Value& value : program.values) {
      const bool is_weight = value.origin == ir::Origin::variable && is_floating(value.spec.dtype);
      is_of_weights_.push_back(is_weight || value.origin == ir::Origin::constant);
    }
    for (const ir::Node& node : program.hoisted) {
      for (const ir::Ref& output : node.outputs) is_of_weights_[output.value] = true;
    }
    int64_t step_bytes = 0;
    for (const ir::Node& node : program.nodes) {
      if (split_into_samples(node, samples)) step_bytes += program.values[node.outputs[0].value].bytes();
    }
    has_large_samples_ = step_bytes / samples >= large_sample_bytes;
  }

  Schedule run() {
    for (const ir::Node& node : program_.nodes) place(node);
    return std::move(schedule_);
  }

 private:
  std::optional<TiledNode> tiled_if_worthwhile(const ir::Node& node) const {
    std::optional<TiledNode> tiled = split_into_samples(node, samples_);
    if (!tiled) return std::nullopt;
    const ir::Value& result = program_.values[node.outputs[0].value];
    // The other merges are written for float32.
    if (tiled->merge != Merge::concatenation && result.spec.dtype != DType::float32) return std::nullopt;
    int64_t largest = tiled->concatenates(0) ? result.bytes() : 0;
    bool reads_a_tile = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!tiled->is_split[i]) continue;
      largest = std::max(largest, program_.values[node.inputs[i].value].bytes());
      reads_a_tile = reads_a_tile || availability_[node.inputs[i].value].as_tiles.is_loop;
    }
    return largest >= least_tiled_bytes || (reads_a_tile && has_large_samples_) ? tiled : std::nullopt;
  }

  void place(const ir::Node& node) {
    // Work on weights could be split like any other, but would only hold up the samples.
    const auto is_weight = [&](const ir::Ref& input) -> bool { return is_of_weights_[input.value]; };
    const bool works_on_weights = std::ranges::all_of(node.inputs, is_weight);
    const std::optional<TiledNode> tiled = works_on_weights ? std::nullopt : tiled_if_worthwhile(node);

    Stage stage;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Availability& input = availability_[node.inputs[i].value];
      stage = std::max(stage, tiled && tiled->is_split[i] ? input.as_tiles : input.as_whole);
    }
    if (stage.is_loop != tiled.has_value()) stage = stage.next();
    if (const auto* collective = node.kind.as<ir::AllReduce>()) {
      // All ranks must make their exchanges in one order.
      Stage& last = collective->phase == ir::AllReduce::Phase::start ? last_start_ : last_blocking_;
      stage = std::max(stage, last);
      last = stage;
    }

    const Stage as_whole = tiled ? stage.next() : stage;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Stage as_tiles = tiled && tiled->concatenates(i) ? stage : as_whole;
      availability_[node.outputs[i].value] = {as_tiles, as_whole};
      is_of_weights_[node.outputs[i].value] = works_on_weights;
    }
    schedule_[stage].push_back(tiled ? *tiled : TiledNode{node, std::vector<bool>(node.inputs.size())});
  }

  const ir::Program& program_;
  int64_t samples_;
  std::vector<Availability> availability_;  ///< By value.
  std::vector<bool> is_of_weights_;         ///< By value.
  bool has_large_samples_ = false;
  Stage last_start_;
  Stage last_blocking_;
  Schedule schedule_;
};

/// By value: whether anything needs all of it at once.
std::vector<bool> find_whole_reads(const ir::Program& program, const Schedule& schedule) {
  std::vector<bool> is_read_whole(program.values.size());
  for (const ir::Ref* result : program.results()) is_read_whole[result->value] = true;
  for (const auto& [stage, nodes] : schedule) {
    for (const TiledNode& tiled : nodes) {
      for (size_t i = 0; i < tiled.is_split.size(); ++i) {
        if (!tiled.is_split[i]) is_read_whole[tiled.node.inputs[i].value] = true;
      }
    }
  }
  return is_read_whole;
}

bool is_cheap_to_repeat(const ir::Node& node) {
  if (node.kind.is<ir::BatchNorm>()) return !node.has(ir::BatchNorm::residual);
  const auto* lowered = dynamic_cast<const SplittableKernel*>(node.kernel.get());
  return lowered != nullptr && lowered->is_cheap_to_repeat();
}

/// Rematerialization. Each loop that reads a normalized value computes it anew from its input, which training keeps
/// anyway, so the value itself is never stored.
void recompute_norms(ir::Program& program, Schedule& schedule) {
  const std::vector<bool> is_read_whole = find_whole_reads(program, schedule);
  std::map<size_t, TiledNode> recipes;  // By the value that they give.
  for (auto& [stage, nodes] : schedule) {
    if (!stage.is_loop) continue;
    std::map<size_t, size_t> copies;  // This loop's own copy of each such value.
    for (TiledNode& tiled : std::exchange(nodes, {})) {
      for (ir::Ref& input : tiled.node.inputs) {
        if (!recipes.contains(input.value)) continue;
        if (!copies.contains(input.value)) {
          copies[input.value] = program.add_value(program.values[input.value]).value;
          nodes.push_back(recipes.at(input.value));
          nodes.back().node.outputs[0].value = copies[input.value];
        }
        input.value = copies[input.value];
      }
      const size_t output = tiled.node.outputs[0].value;
      if (is_cheap_to_repeat(tiled.node) && !is_read_whole[output]) {
        recipes.emplace(output, std::move(tiled));
      } else {
        nodes.push_back(std::move(tiled));
      }
    }
  }
}

/// By value: whether it is read after the stage that writes it.
std::vector<bool> find_escaping_values(const ir::Program& program, const Schedule& schedule) {
  std::vector<Stage> written_in(program.values.size());
  std::vector<bool> escapes(program.values.size());
  for (const ir::Ref* result : program.results()) escapes[result->value] = true;
  for (const auto& [stage, nodes] : schedule) {
    for (const TiledNode& tiled : nodes) {
      for (const ir::Ref& input : tiled.node.inputs) {
        if (written_in[input.value] != stage) escapes[input.value] = true;
      }
      for (const ir::Ref& output : tiled.node.outputs) written_in[output.value] = stage;
    }
  }
  return escapes;
}

}  // namespace

void loop_over_samples(ir::Program& program) {
  if (program.inputs.empty() || program.inputs[0].shape.rank() == 0) return;
  const int64_t samples = program.inputs[0].shape[0];
  if (program.runs_on_one_thread || !shares_out_evenly(samples)) return;

  Schedule schedule = Scheduler(program, samples).run();
  recompute_norms(program, schedule);
  const std::vector<bool> escapes = find_escaping_values(program, schedule);

  program.nodes.clear();
  for (auto& [stage, nodes] : schedule) {
    if (stage.is_loop && nodes.size() > 1) {
      program.nodes.push_back(make_sample_loop(program, nodes, samples, escapes));
    } else {
      for (TiledNode& tiled : nodes) program.nodes.push_back(std::move(tiled.node));
    }
  }
}

}  // namespace tarn::cpu
