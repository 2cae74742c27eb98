#include <tarn/ir/rewriter.hpp>

#include <numeric>
#include <utility>

#include "backends/ir/strict.hpp"
#include "backends/support/fail.hpp"

namespace tarn::ir {

Rewriter::Rewriter(Program& program) : program_(program), use_counts_(program.use_counts()) {}

void Rewriter::run(const Rule& rule) {
  std::vector<size_t> renamed(program_.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  for (Node& node : std::exchange(program_.nodes, {})) {
    for (Ref& input : node.inputs) input.value = renamed[input.value];
    const Refs replacements = rule(node);
    if (replacements.empty()) {
      program_.nodes.push_back(std::move(node));
      continue;
    }
    if (replacements.size() > node.outputs.size())
      fail("a rule gave {} values for the {} outputs of {}", replacements.size(), node.outputs.size(),
           node.kernel->name());
    use_counts_.resize(program_.values.size());
    for (size_t i = 0; i < replacements.size(); ++i) {
      renamed[node.outputs[i].value] = replacements[i].value;
      use_counts_[replacements[i].value] += use_counts_[node.outputs[i].value];
    }
  }
  for (Ref* result : program_.results()) result->value = renamed[result->value];
  remove_dead_nodes(program_);
}

Refs Rewriter::emit(Kind kind, KernelPtr kernel, const Refs& inputs) {
  Refs outputs;
  for (const TensorSpec& spec : kernel->infer(program_.specs_of(inputs))) outputs.push_back(program_.add_value({spec}));
  program_.nodes.push_back({std::move(kind), std::move(kernel), inputs, outputs});
  return outputs;
}

std::optional<Node> Rewriter::producer(const Ref& ref) {
  producers_.resize(program_.values.size());
  for (; indexed_nodes_ < program_.nodes.size(); ++indexed_nodes_) {
    for (const Ref& output : program_.nodes[indexed_nodes_].outputs) producers_[output.value] = indexed_nodes_;
  }
  const std::optional<size_t> index = producers_[ref.value];
  return index ? std::optional(program_.nodes[*index]) : std::nullopt;
}

std::optional<Node> Rewriter::single_use_producer(const Ref& ref) {
  return use_count(ref) == 1 ? producer(ref) : std::nullopt;
}

int Rewriter::use_count(const Ref& ref) const { return ref.value < use_counts_.size() ? use_counts_[ref.value] : 0; }

void run_pass(Program& program, std::string_view name, const std::function<void(Program&)>& pass) {
  in_context([&] { return fmt::format("the pass '{}'", name); },
             [&] {
               pass(program);
               if (is_capture_strict()) verify(program);
             });
}

}  // namespace tarn::ir
