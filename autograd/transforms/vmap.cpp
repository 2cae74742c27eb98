#include <tarn/ops/shape.hpp>
#include <tarn/vmap.hpp>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"

namespace tarn {
namespace {

/// Stands between a function that sees single slices and the levels below, which see them stacked. Mapped over
/// (8, 3), the function sees a tensor of shape (3) without values. Its sum over axis 0 arrives here, and the batching
/// rule sums the (8, 3) over axis 1; the function gets back a slice of shape () that stands for those 8 sums.
class VmapLevel final : public Interpreter {
 public:
  explicit VmapLevel(int64_t size) : size_(size) {}

  Tensor slice_of(const Tensor& stacked) const {
    return TensorData::make({{stacked.shape().from(1), stacked.dtype()}, stacked.device(), nullptr, stacked, serial()});
  }

  /// No tensor if this level does not map it.
  Tensor stack_of(const Tensor& tensor) const {
    const TensorData& data = TensorData::of(tensor);
    return data.vmap_level == serial() ? data.stacked : Tensor();
  }

  Tensors handle(const OpPtr& op, const Tensors& inputs) override {
    Batch call{op, inputs, std::vector<bool>(inputs.size()), size_};
    bool any_mapped = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor stacked = stack_of(inputs[i]);
      if (!stacked.defined()) continue;
      call.inputs[i] = stacked;
      call.mapped[i] = true;
      any_mapped = true;
    }
    if (!any_mapped) return tarn::apply(op, inputs);
    const Specs specs = infer_outputs(*op, inputs);
    Tensors outputs = op->batch(call);
    if (outputs.size() != specs.size()) {
      fail("{}: its batching rule gave {} outputs; expected {}", op->name(), outputs.size(), specs.size());
    }
    for (size_t i = 0; i < specs.size(); ++i) {
      const Shape expected = join({size_}, specs[i].shape);
      if (!compatible(outputs[i].shape(), expected)) {
        fail("{}: its batching rule gave shape {}; expected {}", op->name(), outputs[i].shape(), expected);
      }
      outputs[i] = slice_of(outputs[i]);
    }
    return outputs;
  }

  void assign(const Variable& variable, const Tensor& value) override {
    if (stack_of(value).defined()) {
      fail(
          "vmap: a mapped value is assigned to variable '{}', which has room for only one slice; return the value "
          "from the mapped function, or call layers with training off",
          variable.name());
    }
    variable.assign(value);
  }

 private:
  int64_t size_;
};

void check_axis(std::string_view key, int64_t axis, size_t number, const Shape& shape) {
  if (axis >= -shape.rank() && axis < shape.rank()) return;
  fail("vmap: {} gives axis {} for tensor {}, of shape {}; use an axis from {} to {}, or `unmapped`", key, axis, number,
       shape, -shape.rank(), shape.rank() - 1);
}

}  // namespace

Tensors detail::map_slices(const TensorFunction& function, const Tensors& leaves,
                           const std::vector<size_t>& leaf_counts, const VmapOptions& options) {
  const std::vector<int64_t> in_axes = options.in_axes.expanded(static_cast<int>(leaf_counts.size()), "vmap: in_axes");
  Tensors stacks(leaves.size());
  std::optional<int64_t> size;
  for (size_t argument = 0, leaf = 0; argument < leaf_counts.size(); ++argument) {
    for (const size_t end = leaf + leaf_counts[argument]; leaf < end; ++leaf) {
      if (in_axes[argument] == unmapped) continue;
      check_axis("in_axes", in_axes[argument], leaf, leaves[leaf].shape());
      stacks[leaf] = ops::move_axis(leaves[leaf], in_axes[argument], 0);
      if (size && *size != stacks[leaf].shape()[0]) {
        fail(
            "vmap: argument {} has {} slices along its mapped axis, but an earlier one has {}; map axes of equal size, "
            "or mark it `unmapped` in in_axes",
            argument, stacks[leaf].shape()[0], *size);
      }
      size = stacks[leaf].shape()[0];
    }
  }
  if (!size) fail("vmap: no argument is mapped; give at least one an axis in in_axes");

  Batch results{nullptr, {}, {}, *size};
  {
    VmapLevel level(*size);
    Tensors slices = leaves;
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (stacks[i].defined()) slices[i] = level.slice_of(stacks[i]);
    }
    for (const Tensor& result : function(slices)) {
      results.mapped.push_back(level.stack_of(result).defined());
      results.inputs.push_back(results.mapped.back() ? level.stack_of(result) : result);
    }
  }

  Tensors outputs = results.inputs;
  const std::vector<int64_t> out_axes = options.out_axes.expanded(static_cast<int>(outputs.size()), "vmap: out_axes");
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (out_axes[i] == unmapped) {
      if (results.mapped[i]) fail("vmap: result {} differs between slices; give it an axis in out_axes", i);
      continue;
    }
    const Tensor stacked = results.stacked(i);
    check_axis("out_axes", out_axes[i], i, stacked.shape());
    outputs[i] = ops::move_axis(stacked, 0, out_axes[i]);
  }
  return outputs;
}

}  // namespace tarn
