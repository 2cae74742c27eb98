#pragma once

#include <tarn/ir/program.hpp>
#include <tarn/op.hpp>

namespace tarn {

/// An Op as backends see it: without its gradient and batching rules.
class OpKernel final : public ir::Kernel {
 public:
  explicit OpKernel(OpPtr op) : op_(std::move(op)) {}

  std::string_view name() const override { return op_->name(); }
  Specs infer(const Specs& inputs) const override { return op_->infer(inputs); }
  void run(Backend& backend, std::span<const In> inputs, std::span<const Out> outputs) const override {
    op_->run(backend, inputs, outputs);
  }
  double flops(std::span<const In> inputs, std::span<const Out> outputs) const override;

  /// The op behind a node that no backend has lowered.
  static const OpPtr& of(const ir::Node& node) { return dynamic_cast<const OpKernel&>(*node.kernel).op_; }

 private:
  OpPtr op_;
};

}  // namespace tarn
