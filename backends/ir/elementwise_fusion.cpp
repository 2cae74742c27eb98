// For y = x * sigmoid(x) and its gradient, where * marks the roots, which are the values that stay in memory:
//
//   s = sigmoid(x)            read by both expressions, and computed in each
//   y = x * s              *  sigmoid, multiply (x)
//   d = g * x * s * (1 - s)
//   dx = g * s + d         *  sigmoid, multiply, ..., add (x, g)

#include "backends/ir/elementwise_fusion.hpp"

#include <tarn/ir/rewriter.hpp>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "backends/support/fail.hpp"

namespace tarn::ir {
namespace {

/// An expression's temporaries must fit the cache, and building it recurses once for each level.
constexpr size_t most_instructions = 96;
/// What is worth computing a second time to save a store and a load.
constexpr size_t most_repeated_instructions = 12;

bool keeps_bools(Binary code) { return is_comparison(code) || code == Binary::maximum || code == Binary::minimum; }

bool is_fusable(const Program& program, const Node& node) {
  if (!node.kind.is_elementwise()) return false;
  const auto has_type = [&](const Ref& ref, DType dtype) { return program.values[ref.value].spec.dtype == dtype; };
  const auto is_float_or_bool = [&](const Ref& ref) {
    return has_type(ref, DType::float32) || has_type(ref, DType::boolean);
  };
  if (!is_float_or_bool(node.outputs[0])) return false;
  if (node.kind.is<Cast>() && has_type(node.inputs[Cast::x], DType::uint8)) return true;
  if (!std::ranges::all_of(node.inputs, is_float_or_bool)) return false;
  // Arithmetic on bools has rules of its own.
  if (!has_type(node.inputs[0], DType::boolean) || node.kind.is<Select, Cast, Broadcast>()) return true;
  const auto* binary = node.kind.as<BinaryFunction>();
  return binary != nullptr && keeps_bools(binary->code);
}

bool is_plain_norm(const Program& program, const Node& node) {
  const auto* norm = node.kind.as<BatchNorm>();
  if (norm == nullptr || norm->relu || node.has(BatchNorm::residual)) return false;
  const Shape& shape = node.outputs[0].shape;
  const bool has_rows_of_channels = shape[0] > 1 && shape[1] > 1 && shape[2] == 1;
  return has_rows_of_channels && program.spec_of(node.outputs[0]).dtype == DType::float32;
}

class ElementwiseFusion {
 public:
  explicit ElementwiseFusion(Program& program)
      : program_(program), nodes_(program.nodes), producers_(program.values.size()), is_root_(nodes_.size()) {
    std::vector<int> other_uses = program.use_counts();
    for (size_t n = nodes_.size(); n-- > 0;) {
      const Node& node = nodes_[n];
      const bool joins_readers = is_plain_norm(program, node) && other_uses[node.outputs[0].value] == 0;
      if (!joins_readers && !is_fusable(program, node)) continue;
      producers_[node.outputs[0].value] = n;
      for (const Ref& input : node.inputs) --other_uses[input.value];
    }
    mark_stored_values();
    measure_cones();
    mark_shared_values();
  }

  void run(const std::function<KernelPtr(Expression)>& make_kernel) {
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (!is_root_[n]) continue;
      Builder builder(*this, n);
      if (KernelPtr kernel = make_kernel(std::move(builder.expression))) {
        program_.nodes[n] = {Lowered{}, std::move(kernel), builder.inputs, nodes_[n].outputs};
      }
    }
    remove_dead_nodes(program_);
  }

 private:
  /// All that a node would compute itself if it were a root.
  struct Cone {
    std::set<size_t> nodes;
    std::set<size_t> large_inputs;
  };

  /// Gathers the expression of one root.
  class Builder {
   public:
    Builder(const ElementwiseFusion& fusion, size_t root) : fusion_(fusion) {
      const Term result = term_of_node(root);
      const auto number = [&](const Term& term) { return term.is_input ? term.index : inputs.size() + term.index; };
      for (size_t i = 0; i < operands_.size(); ++i) {
        for (const Term& term : operands_[i]) expression.instructions[i].operands.push_back(number(term));
      }
      expression.result = number(result);
      expression.spec = fusion.program_.spec_of(fusion.nodes_[root].outputs[0]);
      expression.name = comma_separated(names_);
    }

    Expression expression;
    Refs inputs;

   private:
    struct Term {
      bool is_input;
      size_t index;
    };

    Term term_of_node(size_t n) {
      if (const auto known = terms_.find(n); known != terms_.end()) return known->second;
      const Node& node = fusion_.nodes_[n];
      std::vector<Term> operands;
      for (Ref input : node.inputs) {
        // A normalization sees its data as (outer, channels, 1).
        if (node.kind.is<BatchNorm>() && input.shape.rank() == 1) input.shape = {input.shape[0], 1};
        const std::optional<size_t> inner = fusion_.inlined_producer(input, node);
        operands.push_back(inner ? term_of_node(*inner) : term_of_input(input, node.outputs[0].shape));
      }
      names_.emplace_back(node.kernel->name());
      const bool gives_float = fusion_.program_.spec_of(node.outputs[0]).dtype == DType::float32;
      if (node.kind.is<Broadcast>() || (node.kind.is<Cast>() && gives_float)) return terms_[n] = operands[0];

      Expression::Instruction instruction{Cast{}, {}};
      if (const auto* unary = node.kind.as<UnaryFunction>()) instruction.function = *unary;
      if (const auto* binary = node.kind.as<BinaryFunction>()) instruction.function = *binary;
      if (node.kind.is<Select>()) instruction.function = Select{};
      if (node.kind.is<BatchNorm>()) instruction.function = BatchNorm{};
      expression.instructions.push_back(instruction);
      operands_.push_back(operands);
      return terms_[n] = {false, operands_.size() - 1};
    }

    Term term_of_input(const Ref& input, const Shape& result) {
      const Expression::Runs runs = Expression::runs_of(input.shape, result);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].value == input.value && expression.inputs[i] == runs) return {true, i};
      }
      // Without axes of size 1 in front, so that the first axis is the one that a batch would be split along.
      Shape kept;
      for (const Expression::Run& run : runs) kept.push_back(run.is_broadcast ? 1 : run.size);
      inputs.push_back({input.value, kept});
      expression.inputs.push_back(runs);
      return {true, inputs.size() - 1};
    }

    const ElementwiseFusion& fusion_;
    std::unordered_map<size_t, Term> terms_;   ///< By node.
    std::vector<std::vector<Term>> operands_;  ///< By instruction.
    std::vector<std::string> names_;
  };

  bool is_member(size_t n) const { return producers_[nodes_[n].outputs[0].value] == n; }
  static bool is_large(const Ref& input, const Node& reader) {
    return input.shape.size() == reader.outputs[0].shape.size();
  }

  std::optional<size_t> inlined_producer(const Ref& input, const Node& reader) const {
    const std::optional<size_t> n = producers_[input.value];
    return n && !is_root_[*n] && is_large(input, reader) ? n : std::nullopt;
  }

  /// A value must be stored if it is a result, if another kind of op reads it, or if it is broadcast.
  void mark_stored_values() {
    const auto store = [&](const Ref& ref) {
      if (producers_[ref.value]) is_root_[*producers_[ref.value]] = true;
    };
    for (const Ref* result : std::as_const(program_).results()) store(*result);
    for (size_t n = 0; n < nodes_.size(); ++n) {
      for (const Ref& input : nodes_[n].inputs) {
        if (!is_member(n) || !is_large(input, nodes_[n])) store(input);
      }
    }
  }

  /// Also cuts any expression that has grown too long.
  void measure_cones() {
    cones_.resize(nodes_.size());
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (!is_member(n)) continue;
      Cone& cone = cones_[n];
      cone.nodes = {n};
      for (const Ref& input : nodes_[n].inputs) {
        if (const std::optional<size_t> inner = inlined_producer(input, nodes_[n])) {
          cone.nodes.insert(cones_[*inner].nodes.begin(), cones_[*inner].nodes.end());
          cone.large_inputs.insert(cones_[*inner].large_inputs.begin(), cones_[*inner].large_inputs.end());
        } else if (is_large(input, nodes_[n])) {
          cone.large_inputs.insert(input.value);
        }
      }
      if (cone.nodes.size() >= most_instructions / 3) is_root_[n] = true;  // A node has at most three large operands.
    }
  }

  /// Makes a root of each value that several expressions read and that is too costly to repeat.
  void mark_shared_values() {
    std::vector<std::set<size_t>> reading_roots(nodes_.size());
    for (size_t n = nodes_.size(); n-- > 0;) {
      if (!is_member(n)) continue;
      const Cone& cone = cones_[n];
      const bool is_cheap = cone.large_inputs.size() <= 1 && cone.nodes.size() <= most_repeated_instructions;
      if (reading_roots[n].size() > 1 && !is_cheap) is_root_[n] = true;
      if (is_root_[n]) reading_roots[n] = {n};
      for (const Ref& input : nodes_[n].inputs) {
        if (const std::optional<size_t> inner = inlined_producer(input, nodes_[n]))
          reading_roots[*inner].insert(reading_roots[n].begin(), reading_roots[n].end());
      }
    }
  }

  Program& program_;
  const Nodes nodes_;                             ///< As they were before the pass.
  std::vector<std::optional<size_t>> producers_;  ///< By value, for those that a fusable node writes.
  std::vector<bool> is_root_;                     ///< These two are by node.
  std::vector<Cone> cones_;
};

}  // namespace

Expression::Runs Expression::runs_of(const Shape& input, const Shape& result) {
  Expression::Runs runs;
  for (int axis = -result.rank(); axis < 0; ++axis) {
    if (result[axis] == 1) continue;
    const bool is_broadcast = axis < -input.rank() || input[axis] == 1;
    if (runs.empty() || runs.back().is_broadcast != is_broadcast) runs.push_back({1, is_broadcast});
    runs.back().size *= result[axis];
  }
  if (runs.empty()) runs.emplace_back();
  return runs;
}

void fuse_elementwise(Program& program, const std::function<KernelPtr(Expression)>& make_kernel) {
  ElementwiseFusion(program).run(make_kernel);
}

}  // namespace tarn::ir
