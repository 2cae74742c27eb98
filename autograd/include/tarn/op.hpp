#pragma once

#include <tarn/backend.hpp>
#include <tarn/tensor.hpp>

#include <span>
#include <string_view>

namespace tarn {

class Op;
using OpPtr = std::shared_ptr<const Op>;
using Specs = std::vector<TensorSpec>;

/// One recorded call, as its gradient rule sees it.
struct Pullback {
  const Tensors& inputs;
  const Tensors& outputs;
  const Tensors& upstream;          ///< One per output; no tensor for an integer output.
  const std::vector<bool>& wanted;  ///< The inputs whose gradients matter.
};

/// One call under vmap, as its batching rule sees it. A mapped input has an extra first axis of length `size`.
struct Batch {
  OpPtr op;
  Tensors inputs;
  std::vector<bool> mapped;
  int64_t size = 0;

  /// Input `index` with the extra axis, repeated along it if it is not mapped.
  Tensor stacked(size_t index) const;
  Tensors all_stacked() const;
  /// The inputs, with axes of size 1 after the extra axis, so that they broadcast as each slice would.
  Tensors aligned() const;
};

/// An operation: typed attributes and four rules. Derive from it to add your own, and call it through `apply`.
class Op {
 public:
  virtual ~Op() = default;

  /// What errors and profiles call the op.
  virtual std::string_view name() const = 0;
  /// The outputs' shapes and types, and every check of the arguments. Any input size may be `unknown`.
  virtual Specs infer(const Specs& inputs) const = 0;
  /// Fills the outputs, of which at least one has elements. If an input has none, the outputs are zeros instead.
  /// The views are in the backend's memory, and give the sizes. Several threads may call it at once, and a captured
  /// step may call it only once for inputs that never change.
  virtual void run(Backend& backend, std::span<const In> inputs, std::span<const Out> outputs) const = 0;
  /// One gradient per input, written with ordinary ops; no tensor stands for zero. The default is an error.
  virtual Tensors vjp(const Pullback& call) const;
  /// The outputs, each with the extra first axis. The default loops over the slices.
  virtual Tensors batch(const Batch& call) const;

  /// Whether the output is the first input's memory under another shape, so that nothing runs.
  virtual bool is_view() const { return false; }
  /// Whether `run` is called even though an input has no elements.
  virtual bool runs_on_empty_input() const { return false; }
  /// Where the outputs are allocated. `run` still gets the inputs' backend.
  virtual Device output_device(Device input_device) const { return input_device; }
};

/// The one way in which ops run. Tapes, vmap and shape inference all work by intercepting it.
Tensors apply(const OpPtr& op, const Tensors& inputs);

/// Makes an op from its attributes, applies it, and returns its first output.
template <class OpType, class... Attributes>
Tensor apply_op(const Tensors& inputs, Attributes&&... attributes) {
  return tarn::apply(std::make_shared<const OpType>(std::forward<Attributes>(attributes)...), inputs).front();
}

}  // namespace tarn
