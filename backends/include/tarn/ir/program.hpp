// A recorded step as plain data, which `Backend::lower` may rewrite. Each value is written once. A reshape leaves no
// node: each use of a value carries its own shape.
#pragma once

#include <tarn/ir/kinds.hpp>

#include <memory>

namespace tarn::ir {

enum class Origin {
  node,
  input,
  constant,
  variable  ///< What a variable holds when the step starts.
};

struct Value {
  TensorSpec spec;
  Origin origin = Origin::node;
  size_t number = 0;           ///< Its place among the step's inputs, constants or variables.
  const void* data = nullptr;  ///< A constant's elements, in the backend's memory.

  int64_t bytes() const { return spec.shape.size() * size_of(spec.dtype); }
};

/// One use of a value, under any shape with as many elements.
struct Ref {
  size_t value = 0;  ///< The index in `Program::values`.
  Shape shape{};
};
using Refs = std::vector<Ref>;

struct Node;
using Nodes = std::vector<Node>;

/// The code that runs a node. Derive from it to give a backend a fusion of its own.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual std::string_view name() const = 0;
  /// The outputs' shapes and types.
  virtual std::vector<TensorSpec> infer(const std::vector<TensorSpec>& inputs) const = 0;
  /// No operand is empty, and no output shares memory with an input. Several threads may call it at once.
  virtual void run(Backend& backend, std::span<const In> inputs, std::span<const Out> outputs) const = 0;

  /// For profiles: the arithmetic of the plain definition. By default, one operation for each element.
  virtual double flops(std::span<const In> inputs, std::span<const Out> outputs) const;
  /// The memory that its own tables take, which counts towards the limit of a cache of plans.
  virtual int64_t table_bytes() const { return 0; }
  /// For printing: the nodes that it runs within itself, if any.
  virtual const Nodes* body() const { return nullptr; }
};
using KernelPtr = std::shared_ptr<const Kernel>;

struct Node {
  Kind kind;
  KernelPtr kernel;
  Refs inputs;  ///< In the order of the kind's `Operand`.
  Refs outputs;

  /// Whether an optional operand is present.
  bool has(size_t operand) const { return operand < inputs.size(); }
};

/// A variable's next value. It takes effect when the step ends.
struct Assignment {
  size_t variable = 0;  ///< The index in `Program::values`.
  Ref source;
  bool is_guarded = true;
};

/// A step runs `hoisted` if a variable that they read has changed, then `nodes`, and then, if the guard holds,
/// `updates` and `assignments`. In each list a node comes after those that feed it.
struct Program {
  std::vector<Value> values{};
  Refs inputs{};
  Nodes hoisted{};
  Nodes nodes{};
  /// Optimizer steps that work in place: output i is written over input i, which is a variable.
  Nodes updates{};
  std::vector<Assignment> assignments{};
  /// A bool scalar. If it is false, there is no update and no guarded assignment.
  std::optional<Ref> guard{};
  Refs outputs{};

  /// A backend on the host may set it.
  bool runs_on_one_thread = false;

  Ref add_value(Value value);
  TensorSpec spec_of(const Ref& ref) const { return {ref.shape, values[ref.value].spec.dtype}; }
  std::vector<TensorSpec> specs_of(const Refs& refs) const;

  /// Each use of a value that comes after the last of `nodes`.
  std::vector<Ref*> results();
  std::vector<const Ref*> results() const;
  /// How often `nodes` and the results read each value.
  std::vector<int> use_counts() const;
  /// The values of the variables that the step changes, by an assignment or an update.
  std::vector<size_t> changed_variables() const;
};

/// One line for each node, with the kind's attributes and the operands' names.
std::string to_string(const Program& program);

/// Fails, and names the node, unless each value is written once before it is read, and all shapes and types agree.
void verify(const Program& program);

}  // namespace tarn::ir
