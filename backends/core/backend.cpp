#include <tarn/backend.hpp>
#include <tarn/device.hpp>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "backends/support/fail.hpp"

namespace tarn {

Backend& Backend::fallback(std::string_view kernel, DType operand, DType other_operand) const {
  const DType widest = promote_types(operand, other_operand);
  if (!uses_host_memory() || reference_ == nullptr || this == reference_) {
    fail("device '{}' has no {} kernel for {}", name(), kernel, widest);
  }
  if (widest == DType::float32) {
    const char* setting = std::getenv("TARN_NO_FALLBACK");
    if (setting != nullptr && std::string_view(setting) == "1") {
      fail("device '{}' has no float32 {} kernel, and TARN_NO_FALLBACK=1 forbids using the reference", name(), kernel);
    }
  }
  return *reference_;
}

void* Backend::allocate(int64_t bytes) {
  void* data = std::malloc(std::max<int64_t>(bytes, 1));
  if (data == nullptr) fail("out of memory: could not allocate {} bytes", bytes);
  return data;
}

void Backend::release(void* data, int64_t /*bytes*/) noexcept { std::free(data); }
void Backend::upload(const void* host, void* data, int64_t bytes) { std::memcpy(data, host, bytes); }
void Backend::download(const void* data, void* host, int64_t bytes) { std::memcpy(host, data, bytes); }

void Backend::transfer(std::span<const Transfer> transfers) {
  for (const auto& [from, to, enabled] : transfers) {
    if (uses_host_memory()) {
      if (!enabled || *enabled.as<bool>()) std::memcpy(to.data, from.data, from.size() * size_of(from.dtype));
    } else if (enabled) {
      // Reading the flag would wait for the device.
      select(enabled, from, {to.data, to.dtype, to.sizes}, to);
    } else {
      copy({from.size()}, {0, {1}}, {0, {1}}, from, to);
    }
  }
}

void Backend::set_precision(MatmulPrecision precision) {
  if (precision != MatmulPrecision::float32) fail("device '{}' has no TF32; use float32, or a CUDA device", name());
}

void Backend::fill(double value, Out y) { fallback("fill", y.dtype).fill(value, y); }
void Backend::cast(In x, Out y) { fallback("cast", x.dtype, y.dtype).cast(x, y); }
void Backend::copy(const Shape& block, const Layout& from, const Layout& to, In x, Out y) {
  fallback("copy", x.dtype).copy(block, from, to, x, y);
}
void Backend::gather(In x, In indices, Out y) { fallback("gather", x.dtype).gather(x, indices, y); }
void Backend::scatter_add(In x, In indices, Out y) { fallback("scatter_add", x.dtype).scatter_add(x, indices, y); }

void Backend::unary(Unary code, In x, Out y) { fallback("unary", x.dtype).unary(code, x, y); }
void Backend::binary(Binary code, In a, In b, Out y) { fallback("binary", a.dtype).binary(code, a, b, y); }
void Backend::select(In condition, In a, In b, Out y) { fallback("select", a.dtype).select(condition, a, b, y); }

void Backend::reduce(Reduction code, AxisSplit split, In x, Out y) {
  fallback("reduce", x.dtype).reduce(code, split, x, y);
}
void Backend::arg_reduce(Reduction code, AxisSplit split, In x, Out y) {
  fallback("arg_reduce", x.dtype).arg_reduce(code, split, x, y);
}
void Backend::softmax(bool take_log, In x, Out y) { fallback("softmax", x.dtype).softmax(take_log, x, y); }

void Backend::matmul(const MatmulGeometry& geometry, In a, In b, Out y) {
  fallback("matmul", a.dtype).matmul(geometry, a, b, y);
}
void Backend::conv(const ConvGeometry& geometry, bool relu, In x, In kernel, In bias, Out y) {
  fallback("conv", x.dtype).conv(geometry, relu, x, kernel, bias, y);
}
void Backend::conv_input_gradient(const ConvGeometry& geometry, In dy, In kernel, Out dx) {
  fallback("conv_input_gradient", dy.dtype).conv_input_gradient(geometry, dy, kernel, dx);
}
void Backend::conv_filter_gradient(const ConvGeometry& geometry, In x, In dy, Out dkernel) {
  fallback("conv_filter_gradient", x.dtype).conv_filter_gradient(geometry, x, dy, dkernel);
}

void Backend::max_pool(const PoolGeometry& geometry, In x, Out y, Out indices) {
  fallback("max_pool", x.dtype).max_pool(geometry, x, y, indices);
}
void Backend::max_pool_gradient(const PoolGeometry& geometry, In dy, In indices, Out dx) {
  fallback("max_pool_gradient", dy.dtype).max_pool_gradient(geometry, dy, indices, dx);
}
void Backend::average_pool(const PoolGeometry& geometry, In x, Out y) {
  fallback("average_pool", x.dtype).average_pool(geometry, x, y);
}
void Backend::average_pool_gradient(const PoolGeometry& geometry, In dy, Out dx) {
  fallback("average_pool_gradient", dy.dtype).average_pool_gradient(geometry, dy, dx);
}
void Backend::lp_pool(const PoolGeometry& geometry, double power, In x, Out y) {
  fallback("lp_pool", x.dtype).lp_pool(geometry, power, x, y);
}
void Backend::lp_pool_gradient(const PoolGeometry& geometry, double power, In x, In dy, Out dx) {
  fallback("lp_pool_gradient", x.dtype).lp_pool_gradient(geometry, power, x, dy, dx);
}

void Backend::channel_moments(AxisSplit split, In x, Out mean, Out variance) {
  fallback("channel_moments", x.dtype).channel_moments(split, x, mean, variance);
}
void Backend::batch_norm(AxisSplit split, bool relu, In x, In mean, In inverse_deviation, In gamma, In beta,
                         In residual, Out y) {
  fallback("batch_norm", x.dtype).batch_norm(split, relu, x, mean, inverse_deviation, gamma, beta, residual, y);
}
void Backend::batch_norm_sums(AxisSplit split, In dy, In x, In mean, Out plain, Out centered) {
  fallback("batch_norm_sums", x.dtype).batch_norm_sums(split, dy, x, mean, plain, centered);
}
void Backend::batch_norm_gradient(AxisSplit split, In dy, In x, In mean, In a, In b, In c, Out dx) {
  fallback("batch_norm_gradient", x.dtype).batch_norm_gradient(split, dy, x, mean, a, b, c, dx);
}

void Backend::random(Distribution distribution, int64_t sample_size, In key, Out y) {
  fallback("random", y.dtype).random(distribution, sample_size, key, y);
}
void Backend::optimizer_step(const UpdateRule& rule, In rates, In enabled, std::span<const In> gradients,
                             std::span<const In> state, std::span<const Out> next) {
  fallback("optimizer_step", rates.dtype).optimizer_step(rule, rates, enabled, gradients, state, next);
}

void Backend::run_fused_kernel(const ir::Kind& /*kind*/, std::span<const In> /*inputs*/,
                               std::span<const Out> /*outputs*/) {
  fail("device '{}' says that it has a fused kernel, but does not override run_fused_kernel", name());
}

}  // namespace tarn
