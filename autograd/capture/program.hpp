// A recorded step, as data. Reshapes leave no node: each use of a value carries its own shape.
#pragma once

#include <tarn/op.hpp>
#include <tarn/tree.hpp>
#include <tarn/variable.hpp>

#include <optional>

#include "autograd/ops/forms.hpp"
#include "backends/core/communicator.hpp"

namespace tarn::capture {

/// An input, a constant, what a variable holds when the step starts, or the output of one node.
struct Value {
  TensorSpec spec;
  Tensor constant{};
  Variable variable{};

  int64_t bytes() const { return spec.shape.size() * size_of(spec.dtype); }
};

struct Ref {
  size_t value = 0;
  Shape shape{};
};
using Refs = std::vector<Ref>;

struct Node {
  OpPtr op;
  Refs inputs;
  Refs outputs;

  template <class Form>
  const Form* as() const {
    return form_of<Form>(*op);
  }
};
using Nodes = std::vector<Node>;

/// Marks an op that talks to other processes. It runs at each step, and keeps its order among those of its kind.
struct Ordered {
  Communicator& ranks;
  bool is_in_background;  ///< Whether it only starts an exchange.
};

/// It takes effect when the step ends.
struct Assignment {
  size_t variable;
  Ref source;
  bool is_guarded = true;
};

struct Program {
  Device device;
  std::vector<Value> values{};
  Refs inputs{};
  Nodes nodes{};  ///< Each after those that feed it.
  Refs outputs{};
  std::vector<Assignment> assignments{};
  /// A bool without which no update and no guarded assignment happens.
  std::optional<Ref> guard{};

  /// What `separate_steady` and `separate_updates` take out of `nodes`.
  Nodes steady{};
  Nodes updates{};

  Ref add_value(Value value) {
    values.push_back(std::move(value));
    return {values.size() - 1, values.back().spec.shape};
  }

  /// Calls visit(Ref&) for each value that is needed after the last of `nodes`.
  template <class Visit>
  void for_each_result(const Visit& visit) {
    for (Ref& output : outputs) visit(output);
    for (Assignment& assignment : assignments) visit(assignment.source);
    for (Node& update : updates) std::for_each(update.inputs.begin(), update.inputs.end(), visit);
    if (guard) visit(*guard);
  }

  /// How often each value is read.
  std::vector<int> use_counts() {
    std::vector<int> counts(values.size());
    for (const Node& node : nodes) {
      for (const Ref& input : node.inputs) ++counts[input.value];
    }
    for_each_result([&](const Ref& result) { ++counts[result.value]; });
    return counts;
  }
};

/// Records `step`, without running it or changing a variable. What cannot be recorded is an Error.
Program trace(const TensorFunction& step, const Tensors& inputs);

/// Records more ops at the end of a program, and gives their results.
Refs trace_into(Program& program, const TensorFunction& function, const Refs& inputs);

/// While recording, makes `condition` the program's guard and gives true. Otherwise reads it.
/// `verdict` has been assigned already, and keeps that value whatever the condition is.
bool proceeds_if(const Tensor& condition, const Variable& verdict);

}  // namespace tarn::capture
