#pragma once

#include <numeric>
#include <utility>

#include "autograd/capture/passes.hpp"

namespace tarn::capture {

/// Goes through a program's nodes in order, and lets a rule put other ops in the place of each.
class Rewriter {
 public:
  explicit Rewriter(Program& rewritten) : program(rewritten), uses_(program.use_counts()) {}

  /// rule(node) gives the values that replace the node's outputs, or none to keep it. What is then dead is removed.
  template <class Rule>
  void run(const Rule& rule) {
    std::vector<size_t> renamed(program.values.size());
    std::iota(renamed.begin(), renamed.end(), 0);
    const auto rename = [&](Ref& ref) { ref.value = renamed[ref.value]; };
    for (Node& node : std::exchange(program.nodes, {})) {
      std::for_each(node.inputs.begin(), node.inputs.end(), rename);
      const Refs replacements = rule(std::as_const(node));
      uses_.resize(program.values.size());
      for (size_t i = 0; i < replacements.size(); ++i) {
        renamed[node.outputs[i].value] = replacements[i].value;
        uses_[replacements[i].value] += uses_[node.outputs[i].value];
      }
      if (replacements.empty()) program.nodes.push_back(std::move(node));
    }
    program.for_each_result(rename);
    remove_dead_nodes(program);
  }

  Refs emit(const TensorFunction& function, const Refs& inputs) { return trace_into(program, function, inputs); }
  Refs emit(const OpPtr& op, const Refs& inputs) {
    return emit([&](const Tensors& tensors) { return tarn::apply(op, tensors); }, inputs);
  }

  /// A copy of the node that gives `ref`, if there is one and it has that form.
  template <class Form>
  std::optional<Node> producer(const Ref& ref) {
    for (producers_.resize(program.values.size()); indexed_ < program.nodes.size(); ++indexed_) {
      for (const Ref& output : program.nodes[indexed_].outputs) producers_[output.value] = indexed_;
    }
    const std::optional<size_t> place = producers_[ref.value];
    return place && program.nodes[*place].as<Form>() != nullptr ? std::optional(program.nodes[*place]) : std::nullopt;
  }

  /// The same, if nothing else reads the value.
  template <class Form>
  std::optional<Node> private_producer(const Ref& ref) {
    return ref.value < uses_.size() && uses_[ref.value] == 1 ? producer<Form>(ref) : std::nullopt;
  }

  Program& program;

 private:
  std::vector<int> uses_;
  std::vector<std::optional<size_t>> producers_;
  size_t indexed_ = 0;
};

}  // namespace tarn::capture
