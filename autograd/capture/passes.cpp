#include "autograd/capture/passes.hpp"

#include "autograd/capture/op_rewriter.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/fused_op.hpp"
#include "backends/support/fail.hpp"

namespace tarn::capture {

void expand_fused_ops(Recording& recording, const std::function<bool(const ir::Node&)>& stays) {
  OpRewriter rewriter(recording);
  rewriter.run([&](const ir::Node& node) -> ir::Refs {
    const auto* fused = dynamic_cast<const FusedOp*>(OpKernel::of(node).get());
    if (fused == nullptr || stays(node)) return {};
    return rewriter.emit_ops([&](const Tensors& inputs) { return fused->unfused(inputs); }, node.inputs);
  });
}

void optimise(Recording& recording) {
  ir::Program& program = recording.program;
  const auto run = [&](std::string_view name, void (*pass)(Recording&)) {
    ir::run_pass(program, name, [&](ir::Program& /*same*/) { pass(recording); });
  };
  ir::run_pass(program, "remove dead nodes", ir::remove_dead_nodes);
  // A weight that cannot be made then fails under its own name, and not as some value derived from it.
  for (const Variable& variable : recording.variables) {
    in_context([&] { return fmt::format("weight '{}'", variable.name()); }, [&] { VariableData::of(variable).load(); });
  }
  run("propagate layouts", propagate_layouts);
  run("fold padding", fold_padding);
  run("fold batch normalization", fold_batch_norm);
  run("fuse", fuse);
  run("update in place", update_in_place);
  run("start all-reduces early", start_all_reduces_early);
  in_context([&] { return fmt::format("lowering for device '{}'", recording.device.name()); },
             [&] {
               recording.device.backend().lower(program);
               // In any mode, since the backend may be a user's, and a wrong program would write outside its memory.
               ir::verify(program);
             });
  ir::run_pass(program, "hoist constants", ir::hoist_constants);
}

}  // namespace tarn::capture
