// Sends each convolution to cuBLAS, cuDNN or tarn's own kernels, and puts its operands in the form that cuDNN takes.

#include "backends/cuda/cuda_backend.hpp"
#include "backends/cuda/direct_conv.hpp"
#include "backends/cuda/dnn.hpp"

namespace tarn::cuda {
namespace {

int64_t extent(const ConvAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

/// A 1x1 convolution is a matrix product.
bool is_plain_product(const ConvGeometry& g) {
  const auto is_pointwise = [](const ConvAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
  };
  return g.groups == 1 && std::all_of(g.axes.begin(), g.axes.end(), is_pointwise);
}

/// The same convolution with even padding. Where that gives another size, the zeros become part of the input.
ConvGeometry evenly_padded(ConvGeometry g) {
  for (ConvAxis& axis : g.axes) {
    const int64_t room = axis.input + 2 * axis.pad - extent(axis);
    if (room >= 0 && room / axis.stride + 1 == axis.output && axis.pad < extent(axis)) continue;
    axis.input = std::max(axis.input + axis.pad, (axis.output - 1) * axis.stride + extent(axis));
    axis.pad = 0;
  }
  return g;
}

Shape image_shape(const ConvGeometry& g) {
  return {g.batch, g.axes[0].input, g.axes[1].input, g.axes[2].input, g.channels};
}

/// Runs a pass in cuDNN, and gives false if that has no way to. The pass's result is one of the three arrays.
bool run_in_dnn(CudaBackend& backend, Context& context, Dnn& dnn, const ConvGeometry& g, Pass pass, const void* x,
                const void* kernel, const void* y) {
  const ConvGeometry even = evenly_padded(g);
  const Shape image = image_shape(g);
  const Shape padded = image_shape(even);
  if (std::max({padded.size(), g.batch * g.output_cells() * g.filters, g.kernel_size()}) > INT32_MAX) return false;
  const DnnConv& conv = dnn.conv(even, pass);
  if (!conv.is_supported()) return false;

  const bool is_padded = padded != image;
  const int64_t float_bytes = sizeof(float);
  const std::vector<void*> parts = context.workspace(
      {float_bytes * g.kernel_size(), is_padded ? float_bytes * padded.size() : 0, conv.workspace_bytes()});
  void* const dnn_kernel = parts[0];  // With the filters first.
  void* const padded_x = parts[1];
  void* const dnn_workspace = parts[2];
  const auto move = [&](const Shape& block, const Layout& from, const Layout& to, const void* source,
                        const void* target) {
    backend.copy(block, from, to, {source, DType::float32, &block},
                 {const_cast<void*>(target), DType::float32, &block});
  };
  Layout inside{0, padded.strides()};
  for (int axis = 0; axis < 3; ++axis) {
    inside.offset += (g.axes[axis].pad - even.axes[axis].pad) * inside.strides[axis + 1];
  }
  const int64_t depth = g.kernel_size() / g.filters;

  if (pass != Pass::filter_gradient) move({g.filters, depth}, {0, {1, g.filters}}, {0, {depth, 1}}, kernel, dnn_kernel);
  if (is_padded && pass != Pass::input_gradient) {
    backend.fill(0, {padded_x, DType::float32, &padded});
    move(image, {0, image.strides()}, inside, x, padded_x);
  }
  const auto floats = [](const void* data) { return static_cast<float*>(const_cast<void*>(data)); };
  conv.run(floats(is_padded ? padded_x : x), floats(dnn_kernel), floats(y), dnn_workspace);
  if (is_padded && pass == Pass::input_gradient) move(image, inside, {0, image.strides()}, padded_x, x);
  if (pass == Pass::filter_gradient) move({depth, g.filters}, {0, {1, depth}}, {0, {g.filters, 1}}, dnn_kernel, kernel);
  return true;
}

bool suits_dnn(const ConvGeometry& g) { return g.sets == 1 && (g.groups == 1 || g.group_channels() > 1); }

}  // namespace

Dnn& CudaBackend::dnn() {
  if (!dnn_) dnn_ = std::make_shared<Dnn>(context_);
  return *dnn_;
}

void CudaBackend::conv(const ConvGeometry& g, bool relu, In x, In kernel, In bias, Out y) {
  if (x.dtype != DType::float32) {
    Backend::conv(g, relu, x, kernel, bias, y);
    return;
  }
  const Context::Session session(context_);
  if (g.sets == 1 && is_plain_product(g)) {
    matmul({1, g.batch * g.output_cells(), g.filters, g.channels}, x, kernel, y);
  } else if (!suits_dnn(g) || !run_in_dnn(*this, context_, dnn(), g, Pass::forward, x.data, kernel.data, y.data)) {
    direct_conv(context_, g, relu, x.as<float>(), kernel.as<float>(), bias.as<float>(), y.as<float>());
    return;
  }
  add_bias(context_, y.size(), g.filters, bias.as<float>(), relu, y.as<float>());
}

void CudaBackend::conv_input_gradient(const ConvGeometry& g, In dy, In kernel, Out dx) {
  if (dy.dtype != DType::float32) {
    Backend::conv_input_gradient(g, dy, kernel, dx);
    return;
  }
  const Context::Session session(context_);
  if (is_plain_product(g)) {
    matmul({g.sets, g.batch * g.output_cells(), g.channels, g.filters, false, true}, dy, kernel, dx);
    return;
  }
  if (suits_dnn(g) && run_in_dnn(*this, context_, dnn(), g, Pass::input_gradient, dx.data, kernel.data, dy.data)) {
    return;
  }
  direct_input_gradient(context_, g, dy.as<float>(), kernel.as<float>(), dx.as<float>());
}

void CudaBackend::conv_filter_gradient(const ConvGeometry& g, In x, In dy, Out dkernel) {
  if (x.dtype != DType::float32) {
    Backend::conv_filter_gradient(g, x, dy, dkernel);
    return;
  }
  const Context::Session session(context_);
  if (is_plain_product(g)) {
    matmul({g.sets, g.channels, g.filters, g.batch * g.output_cells(), true, false}, x, dy, dkernel);
    return;
  }
  if (suits_dnn(g) && run_in_dnn(*this, context_, dnn(), g, Pass::filter_gradient, x.data, dkernel.data, dy.data)) {
    return;
  }
  direct_filter_gradient(context_, g, x.as<float>(), dy.as<float>(), dkernel.as<float>());
}

}  // namespace tarn::cuda
