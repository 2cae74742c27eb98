#include "backends/cuda/libraries/dnn_graph.hpp"

#include <algorithm>
#include <span>

namespace tarn::cuda {
namespace {

using Numbers = std::vector<int64_t>;

/// The last two are virtual: they never reach memory.
enum TensorId : int64_t { x_id = 1, kernel_id, y_id, bias_id, product_id, sum_id };

/// cuDNN takes two or three spatial axes, so a 1D convolution is a 2D one of height 1.
std::span<const ConvAxis> spatial_axes(const ConvGeometry& g) {
  const ConvAxis& depth = g.axes[0];
  const bool is_flat = depth.input == 1 && depth.output == 1 && depth.kernel == 1 && depth.pad == 0;
  return std::span(g.axes).subspan(is_flat ? 1 : 0);
}

Numbers for_each_axis(const ConvGeometry& g, int64_t ConvAxis::*member, Numbers leading = {}) {
  for (const ConvAxis& axis : spatial_axes(g)) leading.push_back(axis.*member);
  return leading;
}

/// Sizes are always listed as (samples or filters, channels, spatial axes...), whatever the order in memory.
Numbers strides_of(const Numbers& sizes, KernelLayout layout) {
  Numbers strides(sizes.size());
  strides[1] = layout == KernelLayout::keras ? sizes[0] : 1;
  int64_t stride = strides[1] * sizes[1];
  for (size_t axis = sizes.size() - 1; axis >= 2; --axis) {
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  strides[0] = layout == KernelLayout::keras ? 1 : stride;
  return strides;
}

Descriptor make_tensor(TensorId id, const Numbers& sizes, KernelLayout layout = KernelLayout::packed) {
  constexpr int64_t alignment = 32;  // Every tensor and every place in an arena has at least this.
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, int64_t{id})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignment)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides_of(sizes, layout))
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id >= product_id)
      .finalize();
}

/// The names that one pass gives to the same six attributes.
struct OperationNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name x, kernel, y, windows, alpha, beta;
};

OperationNames names_of(Pass pass) {
  switch (pass) {
    case Pass::forward:
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
    case Pass::input_gradient:
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
    case Pass::filter_gradient: break;
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

std::optional<Descriptor> make_windows(const ConvGeometry& g) {
  Numbers after;
  for (const ConvAxis& axis : spatial_axes(g)) {
    const std::optional<int64_t> padding = padding_after(axis);
    if (!padding) return std::nullopt;
    after.push_back(*padding);
  }
  Descriptor windows(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  windows.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{std::ssize(after)})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, for_each_axis(g, &ConvAxis::pad))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, after)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, for_each_axis(g, &ConvAxis::dilation))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, for_each_axis(g, &ConvAxis::stride));
  return windows.try_finalize() ? std::optional(windows) : std::nullopt;
}

/// Not yet finalized, since an addition needs a second operand.
Descriptor make_pointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const Descriptor& y) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN)
      .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {y});
}

}  // namespace

std::optional<int64_t> padding_after(const ConvAxis& axis) {
  const int64_t extent = extent_of(axis);
  const int64_t least = std::max<int64_t>((axis.output - 1) * axis.stride + extent - axis.input - axis.pad, 0);
  for (const int64_t after : {axis.pad, least}) {
    const int64_t room = axis.pad + axis.input + after - extent;
    // Many engines assume that each window holds some of the input.
    const bool is_within_reach = axis.pad >= 0 && axis.pad < extent && after < extent;
    if (is_within_reach && room >= 0 && room / axis.stride + 1 == axis.output) return after;
  }
  return std::nullopt;
}

std::optional<Descriptor> make_operation_graph(cudnnHandle_t handle, const ConvTask& task, KernelLayout layout) {
  const ConvGeometry& g = task.g;
  const int64_t largest =
      std::max({g.batch * g.input_cells() * g.channels, g.batch * g.output_cells() * g.filters, g.kernel_size()});
  if (largest > INT32_MAX) return std::nullopt;
  const std::optional<Descriptor> windows = make_windows(g);
  if (!windows) return std::nullopt;

  const Numbers y_sizes = for_each_axis(g, &ConvAxis::output, {g.batch, g.filters});
  Descriptor result = make_tensor(task.has_bias || task.relu ? product_id : y_id, y_sizes);
  const OperationNames names = names_of(task.pass);
  std::vector<Descriptor> operations{
      Descriptor(names.operation)
          .set(names.x, {make_tensor(x_id, for_each_axis(g, &ConvAxis::input, {g.batch, g.channels}))})
          .set(names.kernel,
               {make_tensor(kernel_id, for_each_axis(g, &ConvAxis::kernel, {g.filters, g.group_channels()}), layout)})
          .set(names.y, {result})
          .set(names.windows, {*windows})
          .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
          .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)};
  if (task.has_bias) {
    Numbers bias_sizes(y_sizes.size(), 1);
    bias_sizes[1] = g.filters;
    const Descriptor sum = make_tensor(task.relu ? sum_id : y_id, y_sizes);
    operations.push_back(make_pointwise(CUDNN_POINTWISE_ADD, result, sum)
                             .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {make_tensor(bias_id, bias_sizes)}));
    result = sum;
  }
  if (task.relu) operations.push_back(make_pointwise(CUDNN_POINTWISE_RELU_FWD, result, make_tensor(y_id, y_sizes)));
  if (!std::ranges::all_of(operations, &Descriptor::try_finalize)) return std::nullopt;

  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle).set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
  return graph.try_finalize() ? std::optional(graph) : std::nullopt;
}

Descriptor make_variant_pack(const ConvArrays& arrays, void* workspace) {
  Numbers ids{x_id, kernel_id, y_id};
  std::vector<const void*> pointers{arrays.x, arrays.kernel, arrays.y};
  if (arrays.bias != nullptr) {
    ids.push_back(bias_id);
    pointers.push_back(arrays.bias);
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
}

}  // namespace tarn::cuda
