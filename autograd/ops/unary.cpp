// Elementwise ops of one tensor.

#include <numbers>

#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

class UnaryOp final : public LeadingAxesOp {
 public:
  UnaryOp(Unary code, std::string_view name) : code_(code), name_(name) {}

  std::string_view name() const override { return name_; }
  ir::Kind kind() const override { return ir::UnaryFunction{code_}; }
  Specs infer(const Specs& inputs) const override { return inputs; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.unary(code_, in[0], out[0]);
  }

  Tensors vjp(const Pullback& call) const override {
    const Tensor& x = call.inputs[0];
    const Tensor& y = call.outputs[0];
    const Tensor& g = call.upstream[0];
    switch (code_) {
      case Unary::negative: return {-g};
      case Unary::abs: return {g * ops::sign(x)};
      case Unary::relu: return {keep_where_positive(g, y)};
      case Unary::sqrt: return {g / (2 * y)};
      case Unary::rsqrt: return {g * (-0.5 * y * y * y)};
      case Unary::exp: return {g * y};
      case Unary::expm1: return {g * (y + 1)};
      case Unary::log: return {g / x};
      case Unary::log1p: return {g / (x + 1)};
      case Unary::tanh: return {g * (1 - y * y)};
      case Unary::sigmoid: return {g * (y * (1 - y))};
      case Unary::softplus: return {g * ops::sigmoid(x)};
      case Unary::erf: return {g * (2 * std::numbers::inv_sqrtpi * ops::exp(-(x * x)))};
      case Unary::sin: return {g * ops::cos(x)};
      case Unary::cos: return {-(g * ops::sin(x))};
      case Unary::sign:
      case Unary::floor:
      case Unary::round: break;
    }
    return {};
  }

 private:
  Unary code_;
  std::string_view name_;
};

class Cast final : public LeadingAxesOp {
 public:
  explicit Cast(DType dtype) : dtype_(dtype) {}

  std::string_view name() const override { return "cast"; }
  ir::Kind kind() const override { return ir::Cast{}; }
  Specs infer(const Specs& inputs) const override { return {{inputs[0].shape, dtype_}}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.cast(in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override { return {call.upstream[0].to(call.inputs[0].dtype())}; }

 private:
  DType dtype_;
};

/// A copy to another device.
class Transfer final : public LeadingAxesOp {
 public:
  explicit Transfer(Device target) : target_(target) {}

  std::string_view name() const override { return "transfer"; }
  ir::Kind kind() const override { return ir::Copy{}; }
  Specs infer(const Specs& inputs) const override { return inputs; }
  Device output_device(Device /*input_device*/) const override { return target_; }
  void run(Backend& source, std::span<const In> in, std::span<const Out> out) const override {
    const int64_t bytes = in[0].size() * size_of(in[0].dtype);
    if (source.uses_host_memory()) {
      target_.backend().upload(in[0].data, out[0].data, bytes);
    } else if (target_.backend().uses_host_memory()) {
      source.download(in[0].data, out[0].data, bytes);
    } else {
      std::vector<char> staged(bytes);
      source.download(in[0].data, staged.data(), bytes);
      target_.backend().upload(staged.data(), out[0].data, bytes);
    }
  }
  Tensors vjp(const Pullback& call) const override { return {call.upstream[0].to(call.inputs[0].device())}; }

 private:
  Device target_;
};

/// The same memory as another tensor on any tape.
class Identity final : public ViewOp {
 public:
  explicit Identity(bool passes_gradient) : passes_gradient_(passes_gradient) {}

  std::string_view name() const override { return passes_gradient_ ? "identity" : "stop_gradient"; }
  Specs infer(const Specs& inputs) const override { return inputs; }
  Tensors vjp(const Pullback& call) const override { return passes_gradient_ ? call.upstream : Tensors(); }
  Tensors batch(const Batch& call) const override { return tarn::apply(call.op, call.inputs); }

 private:
  bool passes_gradient_;
};

Tensor unary(Unary code, std::string_view name, const Tensor& x) {
  const bool needs_floats = code > Unary::relu;  // The enum lists the functions of integers first.
  return apply_op<UnaryOp>({needs_floats ? as_float(x) : x}, code, name);
}

}  // namespace

OpPtr make_op(const ir::Cast& /*cast*/, DType dtype) { return std::make_shared<Cast>(dtype); }

Tensor Tensor::to(Device device) const {
  return device == this->device() ? *this : apply_op<Transfer>({*this}, device);
}
Tensor fresh_identity(const Tensor& x) { return apply_op<Identity>({x}, true); }
Tensor stop_gradient(const Tensor& x) { return apply_op<Identity>({x}, false); }

namespace ops {

Tensor cast(const Tensor& x, DType dtype) { return dtype == x.dtype() ? x : apply_op<Cast>({x}, dtype); }

Tensor negative(const Tensor& x) { return unary(Unary::negative, "negative", x); }
Tensor abs(const Tensor& x) { return unary(Unary::abs, "abs", x); }
Tensor sign(const Tensor& x) { return unary(Unary::sign, "sign", x); }
Tensor floor(const Tensor& x) { return unary(Unary::floor, "floor", x); }
Tensor ceil(const Tensor& x) { return is_floating(x.dtype()) ? -floor(-x) : x; }
Tensor round(const Tensor& x) { return unary(Unary::round, "round", x); }
Tensor relu(const Tensor& x) { return unary(Unary::relu, "relu", x); }
Tensor square(const Tensor& x) { return x * x; }
Tensor sqrt(const Tensor& x) { return unary(Unary::sqrt, "sqrt", x); }
Tensor rsqrt(const Tensor& x) { return unary(Unary::rsqrt, "rsqrt", x); }
Tensor exp(const Tensor& x) { return unary(Unary::exp, "exp", x); }
Tensor expm1(const Tensor& x) { return unary(Unary::expm1, "expm1", x); }
Tensor log(const Tensor& x) { return unary(Unary::log, "log", x); }
Tensor log1p(const Tensor& x) { return unary(Unary::log1p, "log1p", x); }
Tensor tanh(const Tensor& x) { return unary(Unary::tanh, "tanh", x); }
Tensor sigmoid(const Tensor& x) { return unary(Unary::sigmoid, "sigmoid", x); }
Tensor softplus(const Tensor& x) { return unary(Unary::softplus, "softplus", x); }
Tensor erf(const Tensor& x) { return unary(Unary::erf, "erf", x); }
Tensor sin(const Tensor& x) { return unary(Unary::sin, "sin", x); }
Tensor cos(const Tensor& x) { return unary(Unary::cos, "cos", x); }

}  // namespace ops
}  // namespace tarn
