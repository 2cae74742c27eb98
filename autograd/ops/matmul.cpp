#include <tarn/ops/matmul.hpp>

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

Shape leading_axes(const Shape& matrices) { return matrices.slice(0, matrices.rank() - 2); }

/// Both inputs have the same leading axes.
class Matmul final : public BuiltinOp {
 public:
  explicit Matmul(const ops::MatmulOptions& options)
      : transpose_a_(options.transpose_a), transpose_b_(options.transpose_b) {}

  std::string_view name() const override { return "matmul"; }
  ir::Kind kind() const override { return ir::Matmul{transpose_a_, transpose_b_}; }
  Specs infer(const Specs& in) const override {
    const MatmulGeometry sizes = geometry(in[0].shape, in[1].shape);
    const int64_t depth_of_b = in[1].shape[transpose_b_ ? -1 : -2];
    if (!sizes_agree(sizes.depth, depth_of_b)) {
      fail("shapes {} and {} do not multiply: {} columns meet {} rows", in[0].shape, in[1].shape, sizes.depth,
           depth_of_b);
    }
    return {{join(leading_axes(in[0].shape), {sizes.rows, sizes.columns}), float_type(in)}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.matmul(geometry(in[0].shape(), in[1].shape()), in[0], in[1], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensor& a = call.inputs[0];
    const Tensor& b = call.inputs[1];
    const Tensor& g = call.upstream[0];
    // For y = a b, the gradients are g b^T and a^T g. That of a transposed operand is transposed too.
    Tensors gradients(2);
    if (call.wanted[0]) {
      gradients[0] = transpose_a_ ? ops::matmul(b, g, {transpose_b_, true}) : ops::matmul(g, b, {false, !transpose_b_});
    }
    if (call.wanted[1]) {
      gradients[1] = transpose_b_ ? ops::matmul(g, a, {true, transpose_a_}) : ops::matmul(a, g, {!transpose_a_, false});
    }
    return gradients;
  }
  Tensors batch(const Batch& call) const override {
    return {ops::matmul(call.inputs[0], call.inputs[1], {transpose_a_, transpose_b_})};
  }
  std::optional<double> flops(std::span<const In> in, std::span<const Out> out) const override {
    return 2 * static_cast<double>(out[0].size()) * static_cast<double>(geometry(in[0].shape(), in[1].shape()).depth);
  }

 private:
  MatmulGeometry geometry(const Shape& a, const Shape& b) const {
    return {a.size_of_axes(0, a.rank() - 2),
            a[transpose_a_ ? -1 : -2],
            b[transpose_b_ ? -2 : -1],
            a[transpose_a_ ? -2 : -1],
            transpose_a_,
            transpose_b_};
  }

  bool transpose_a_;
  bool transpose_b_;
};

}  // namespace

Tensor ops::matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options) {
  if (a.rank() == 0 || b.rank() == 0) {
    fail("matmul: shapes {} and {} need at least one axis each", a.shape(), b.shape());
  }
  if (a.rank() == 1) {
    return squeeze(matmul(expand_dims(a, 0), b, {false, options.transpose_b}), b.rank() == 1 ? -1 : -2);
  }
  if (b.rank() == 1) return squeeze(matmul(a, expand_dims(b, 1), {options.transpose_a, false}), -1);
  Tensors operands = Operand::unify(a, b, DType::float32);
  if (b.rank() == 2 && a.rank() > 2 && !options.transpose_a) {
    // One tall product, with no copies of b.
    const Shape rows = a.shape().slice(0, a.rank() - 1);
    const Tensor flat = apply_op<Matmul>({view_as(operands[0], {rows.size(), a.shape()[-1]}), operands[1]}, options);
    return view_as(flat, join(rows, {flat.shape()[1]}));
  }
  const Shape leading =
      in_context("matmul", [&] { return broadcast_shapes(leading_axes(a.shape()), leading_axes(b.shape())); });
  for (Tensor& operand : operands) {
    operand = broadcast_to(operand, join(leading, operand.shape().from(operand.rank() - 2)));
  }
  return apply_op<Matmul>(operands, options);
}

}  // namespace tarn
