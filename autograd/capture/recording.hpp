// Tracing: running a step on placeholders, to get its ops as a program.
#pragma once

#include <tarn/error.hpp>
#include <tarn/ir/program.hpp>
#include <tarn/op.hpp>
#include <tarn/tree.hpp>
#include <tarn/variable.hpp>

#include "autograd/core/recording_notes.hpp"

namespace tarn {
class Communicator;
}

namespace tarn::capture {

/// The part of a recording that one call of a user's layer made.
struct UserCall {
  TensorFunction repeat;  ///< Makes the call again.
  ir::Refs inputs{};
  ir::Refs outputs{};
  size_t first_node = 0;
  size_t end_node = 0;
};

/// A program, and what its values and nodes stand for outside it.
struct Recording {
  Device device;
  ir::Program program{};
  Tensors constants{};    ///< By `Value::number`.
  Variables variables{};  ///< By `Value::number`.
  Communicator* ranks = nullptr;
  std::vector<Dependency> dependencies{};

  /// Whether the step ran a user's layer, whose members may change without tarn's knowing.
  bool runs_users_code = false;
  /// Those calls, unless one had effects beyond its outputs: a gradient, a penalty or an assignment.
  std::optional<std::vector<UserCall>> user_calls = std::vector<UserCall>();

  /// These give none for a value of another origin.
  Tensor constant_of(const ir::Ref& ref) const;
  Variable variable_of(size_t value) const;
};

/// The step does something that a replay could not repeat, such as reading a value. It may still run op by op.
class NotCapturable : public Error {
 public:
  NotCapturable(const std::string& reason, std::vector<Dependency> read)
      : Error(reason), dependencies(std::move(read)) {}

  std::vector<Dependency> dependencies;  ///< The settings that the step had read until then.
};

/// Records `step` on inputs of these shapes and types, without running it or changing a variable.
Recording trace(const TensorFunction& step, const Specs& inputs, Device device);
Recording trace(const TensorFunction& step, const Tensors& inputs);

/// Records more ops at the end of a program, and gives their results.
ir::Refs trace_into(Recording& recording, const TensorFunction& function, const ir::Refs& inputs);

/// Gives call(inputs), and notes it as a user's code if a step is being recorded. The recording keeps `call`, if
/// `stands_alone` says that it can be repeated outside the step.
Tensors call_users_code(const TensorFunction& call, const Tensors& inputs, bool stands_alone);

/// While recording, makes `condition` the program's guard and gives true. Otherwise reads it.
/// `verdict` has been assigned already, and keeps that value whatever the condition is.
bool proceeds_if(const Tensor& condition, const Variable& verdict);

}  // namespace tarn::capture
