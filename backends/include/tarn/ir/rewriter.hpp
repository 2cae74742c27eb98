// What a pass is made of. examples/own_backend.cpp fuses two ops with it.
#pragma once

#include <tarn/ir/program.hpp>

namespace tarn::ir {

/// Goes through a program's `nodes` in order, and lets a rule put other nodes in the place of each.
class Rewriter {
 public:
  /// Gives the values that replace the node's outputs, or none to keep the node.
  using Rule = std::function<Refs(const Node&)>;

  explicit Rewriter(Program& program);

  /// Applies the rule to each node, and then removes the nodes that nothing reads any more.
  void run(const Rule& rule);

  /// Within a rule: adds a node before the current one, and gives its outputs.
  Refs emit(Kind kind, KernelPtr kernel, const Refs& inputs);

  /// Within a rule: a copy of the node that writes `ref`, if there is one.
  std::optional<Node> producer(const Ref& ref);
  /// The same, if nothing else reads the value, so that the producer goes when its reader is replaced.
  std::optional<Node> single_use_producer(const Ref& ref);
  /// How often nodes and results read the value.
  int use_count(const Ref& ref) const;

  Program& program() const { return program_; }

 private:
  Program& program_;
  std::vector<int> use_counts_;
  std::vector<std::optional<size_t>> producers_;  ///< By value: the index in `nodes`.
  size_t indexed_nodes_ = 0;
};

/// Removes the nodes that no result depends on. An all-reduce always stays.
void remove_dead_nodes(Program& program);

/// Moves to `hoisted` the nodes that depend only on constants and on variables that the step leaves alone. It runs
/// after `Backend::lower`, so a backend gets its weights packed once by making the packing a node of its own.
void hoist_constants(Program& program);

/// By value: whether it is a constant, a variable that the step leaves alone, or the output of a hoisted node.
std::vector<bool> find_invariant_values(const Program& program);

/// Runs a pass. With TARN_STRICT_CAPTURE=1 it then verifies the program, and names the pass in any error.
void run_pass(Program& program, std::string_view name, const std::function<void(Program&)>& pass);

}  // namespace tarn::ir
