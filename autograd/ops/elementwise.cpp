// Elementwise ops of several operands.

#include <algorithm>

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

class BinaryOp final : public BroadcastingOp {
 public:
  BinaryOp(Binary code, std::string_view name) : code_(code), name_(name) {}

  std::string_view name() const override { return name_; }
  ir::Kind kind() const override { return ir::BinaryFunction{code_}; }
  Specs infer(const Specs& in) const override {
    return {{broadcast_shapes(in[0].shape, in[1].shape), is_comparison(code_) ? DType::boolean : in[0].dtype}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.binary(code_, in[0], in[1], out[0]);
  }

  Tensors vjp(const Pullback& call) const override {
    Tensors gradients(2);
    for (size_t side = 0; side < 2; ++side) {
      const Tensor full = call.wanted[side] ? partial(call, side == 0) : Tensor();
      if (full.defined()) gradients[side] = sum_to(full, call.inputs[side].shape());
    }
    return gradients;
  }

 private:
  /// The gradient of one operand of y = f(a, b) for the upstream g, still in the output's shape.
  Tensor partial(const Pullback& call, bool is_left) const {
    const Tensor& a = call.inputs[0];
    const Tensor& b = call.inputs[1];
    const Tensor& y = call.outputs[0];
    const Tensor& g = call.upstream[0];
    switch (code_) {
      case Binary::add: return g;
      case Binary::subtract: return is_left ? g : -g;
      case Binary::multiply: return g * (is_left ? b : a);
      case Binary::divide: return is_left ? g / b : -(g * y / b);
      case Binary::mod: return is_left ? g : -(g * ops::floor_divide(a, b));
      // The two `where`s keep 0^0 from giving NaN.
      case Binary::power:
        return is_left ? g * b * ops::power(a, ops::where(ops::equal(b, 0), 1, b - 1))
                       : g * y * ops::log(ops::where(ops::equal(a, 0), 1, a));
      case Binary::maximum:
      case Binary::minimum:
        return ops::where(ops::equal(a, b), 0.5 * g, ops::where(ops::equal(is_left ? a : b, y), g, 0));
      case Binary::keep_where_positive: return is_left ? keep_where_positive(g, b) : Tensor();
      case Binary::floor_divide:
      case Binary::equal:
      case Binary::not_equal:
      case Binary::less:
      case Binary::less_equal: break;
    }
    return {};
  }

  Binary code_;
  std::string_view name_;
};

class Where final : public BroadcastingOp {
 public:
  std::string_view name() const override { return "where"; }
  ir::Kind kind() const override { return ir::Select{}; }
  Specs infer(const Specs& in) const override {
    return {{broadcast_shapes(in[0].shape, broadcast_shapes(in[1].shape, in[2].shape)), in[1].dtype}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.select(in[0], in[1], in[2], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensors& in = call.inputs;
    return {{},
            call.wanted[1] ? sum_to(ops::where(in[0], call.upstream[0], 0), in[1].shape()) : Tensor(),
            call.wanted[2] ? sum_to(ops::where(in[0], 0, call.upstream[0]), in[2].shape()) : Tensor()};
  }
};

Tensor binary(Binary code, std::string_view name, const Operand& a, const Operand& b, DType least = DType::boolean) {
  return apply_op<BinaryOp>(Operand::unify(a, b, least), code, name);
}

bool fits(int64_t number, DType dtype) {
  if (dtype == DType::uint8) return number == static_cast<uint8_t>(number);
  return dtype == DType::int32 ? number == static_cast<int32_t>(number) : dtype != DType::boolean;
}

const Variable& assign_result(const Variable& variable, const Tensor& result) {
  if (is_floating(result.dtype()) && !is_floating(variable.dtype())) {
    fail("variable '{}' is {}, and cannot hold a {} result; convert it and call assign()", variable.name(),
         variable.dtype(), result.dtype());
  }
  variable.assign(result);
  return variable;
}

}  // namespace

const Variable& operator+=(const Variable& variable, const Operand& y) { return assign_result(variable, variable + y); }
const Variable& operator-=(const Variable& variable, const Operand& y) { return assign_result(variable, variable - y); }
const Variable& operator*=(const Variable& variable, const Operand& y) { return assign_result(variable, variable * y); }
const Variable& operator/=(const Variable& variable, const Operand& y) { return assign_result(variable, variable / y); }

Operand::Operand(Tensor tensor) : tensor_(std::move(tensor)) { tensor_.spec(); }

Tensors Operand::unify(const Operand& a, const Operand& b, DType least, Device device) {
  // The tensors settle the type. A number widens it only if an integer type cannot hold it.
  DType dtype = least;
  for (const Operand* operand : {&a, &b}) {
    if (!operand->tensor_.defined()) continue;
    dtype = promote_types(dtype, operand->tensor_.dtype());
    device = operand->tensor_.device();
  }
  for (const Operand* operand : {&a, &b}) {
    if (operand->tensor_.defined() || is_floating(dtype)) continue;
    if (!operand->is_integer_) {
      dtype = DType::float32;
    } else if (!fits(operand->integer_, dtype)) {
      dtype = DType::int64;
    }
  }
  const auto converted = [&](const Operand& operand) {
    if (operand.tensor_.defined()) return operand.tensor_.to(dtype);
    if (dtype == DType::int64) return Tensor({}, std::vector{operand.integer_}, device);
    return Tensor::scalar(operand.is_integer_ ? static_cast<double>(operand.integer_) : operand.real_, dtype, device);
  };
  return {converted(a), converted(b)};
}

Tensor keep_where_positive(const Tensor& gradient, const Tensor& x) {
  return binary(Binary::keep_where_positive, "relu_gradient", gradient, x);
}

namespace ops {

Tensor add(const Operand& a, const Operand& b) { return binary(Binary::add, "add", a, b); }
Tensor subtract(const Operand& a, const Operand& b) { return binary(Binary::subtract, "subtract", a, b); }
Tensor multiply(const Operand& a, const Operand& b) { return binary(Binary::multiply, "multiply", a, b); }
Tensor divide(const Operand& a, const Operand& b) { return binary(Binary::divide, "divide", a, b, DType::float32); }
Tensor power(const Operand& a, const Operand& b) { return binary(Binary::power, "power", a, b, DType::float32); }
Tensor floor_divide(const Operand& a, const Operand& b) { return binary(Binary::floor_divide, "floor_divide", a, b); }
Tensor mod(const Operand& a, const Operand& b) { return binary(Binary::mod, "mod", a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return binary(Binary::maximum, "maximum", a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return binary(Binary::minimum, "minimum", a, b); }
Tensor clip(const Tensor& x, const Operand& low, const Operand& high) { return minimum(maximum(x, low), high); }

Tensor equal(const Operand& a, const Operand& b) { return binary(Binary::equal, "equal", a, b); }
Tensor not_equal(const Operand& a, const Operand& b) { return binary(Binary::not_equal, "not_equal", a, b); }
Tensor less(const Operand& a, const Operand& b) { return binary(Binary::less, "less", a, b); }
Tensor less_equal(const Operand& a, const Operand& b) { return binary(Binary::less_equal, "less_equal", a, b); }
Tensor greater(const Operand& a, const Operand& b) { return binary(Binary::less, "greater", b, a); }
Tensor greater_equal(const Operand& a, const Operand& b) { return binary(Binary::less_equal, "greater_equal", b, a); }

Tensor logical_and(const Tensor& a, const Tensor& b) { return minimum(a.to(DType::boolean), b.to(DType::boolean)); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return maximum(a.to(DType::boolean), b.to(DType::boolean)); }
Tensor logical_not(const Tensor& x) { return equal(x, 0); }

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  const Tensors choices = Operand::unify(if_true, if_false, DType::boolean, condition.device());
  return apply_op<Where>({condition.to(DType::boolean), choices[0], choices[1]});
}

}  // namespace ops
}  // namespace tarn
