#include "backends/cuda/libraries/conv_route.hpp"

#include <algorithm>

#include "backends/cuda/kernels/direct_conv.hpp"
#include "backends/cuda/kernels/transposition.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

/// A 1x1 convolution is a matrix product.
bool is_plain_product(const ConvGeometry& g) {
  const auto is_pointwise = [](const ConvAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.input == axis.output;
  };
  return g.groups == 1 && std::ranges::all_of(g.axes, is_pointwise);
}

/// tarn's direct kernels are made for the rest: depthwise convolution, and one set of weights for each sample.
bool suits_dnn(const ConvGeometry& g) { return g.sets == 1 && (g.groups == 1 || g.group_channels() > 1); }

/// cuDNN's deterministic engines without tensor cores do not split a filter gradient's sum over the pixels, so only a
/// layer with many weights gives them enough blocks.
bool has_few_weights(const ConvGeometry& g) {
  constexpr int64_t most_weights = int64_t{1} << 20;
  return g.kernel_size() < most_weights;
}

/// The same convolution with even padding. Where that gives another size, the zeros become part of the input.
ConvGeometry evenly_padded(ConvGeometry g) {
  for (ConvAxis& axis : g.axes) {
    if (padding_after(axis) == axis.pad || axis.pad < 0) continue;
    axis.input = std::max(axis.input + axis.pad, (axis.output - 1) * axis.stride + extent_of(axis));
    axis.pad = 0;
  }
  return g;
}

Shape image_shape(const ConvGeometry& g) {
  return {g.batch, g.axes[0].input, g.axes[1].input, g.axes[2].input, g.channels};
}

const float* floats(const void* data) { return static_cast<const float*>(data); }
float* written(const void* data) { return static_cast<float*>(const_cast<void*>(data)); }

}  // namespace

ConvRoute::ConvRoute(CudaBackend& backend, const ConvTask& task) : task_(task), dnn_task_(task) {
  const ConvGeometry& g = task.g;
  const MatmulPrecision precision = backend.precision();
  // Each set has its own bias, which only the direct kernel knows.
  if (is_plain_product(g) && (g.sets == 1 || task.pass != Pass::forward)) {
    way_ = Way::product;
  } else if (prefers_split_sum(backend.switches(), precision)) {
    way_ = Way::split_sum;
  } else if (suits_dnn(g)) {
    // In a transform, later inputs cancel only to within rounding, and a NaN not at all.
    task_.must_be_direct = !backend.may_use_winograd() || std::ranges::any_of(g.axes, &ConvAxis::is_causal);
    const Context::Session session(backend.context());
    plan_in_dnn(backend.dnn(), precision);
    const bool can_split_sum = task.pass == Pass::filter_gradient && g.groups == 1 &&
                               backend.switches().filter_gradient == Switches::FilterGradient::automatic;
    const bool is_slow = !plan_ || plan_->is_last_resort() || (!plan_->uses_tensor_cores && has_few_weights(g));
    if (can_split_sum && is_slow) {
      way_ = Way::split_sum;
      return;
    }
    way_ = plan_ ? Way::dnn : Way::direct;
    packs_kernel_ = plan_ && backend.switches().packs_kernels;
    warn_if_slow(backend);
  }
}

bool ConvRoute::prefers_split_sum(const Switches& switches, MatmulPrecision precision) const {
  const ConvGeometry& g = task_.g;
  if (task_.pass != Pass::filter_gradient || g.sets > 1 || g.groups > 1) return false;
  switch (switches.filter_gradient) {
    case Switches::FilterGradient::own: return true;
    case Switches::FilterGradient::cudnn: return false;
    case Switches::FilterGradient::automatic: break;
  }
  return precision == MatmulPrecision::float32 && has_few_weights(g);
}

/// Takes the first of these that has a good engine: all in one, the convolution alone, and that on a padded copy.
void ConvRoute::plan_in_dnn(Dnn& dnn, MatmulPrecision precision) {
  const DnnPlanPtr fused = task_.has_bias || task_.relu ? dnn.plan_for(task_, precision) : nullptr;
  dnn_task_ = {.g = task_.g, .pass = task_.pass, .must_be_direct = task_.must_be_direct};
  plan_ = dnn.plan_for(dnn_task_, precision);
  // Saving one pass over the result is not worth giving up the tensor cores.
  if (fused && (!plan_ || fused->uses_tensor_cores || !plan_->uses_tensor_cores)) {
    dnn_task_ = task_;
    plan_ = fused;
  }
  if (plan_ && !plan_->is_last_resort()) return;

  const ConvTask padded{.g = evenly_padded(task_.g), .pass = task_.pass, .must_be_direct = task_.must_be_direct};
  const DnnPlanPtr on_copy = dnn.plan_for(padded, precision);
  if (on_copy && (!plan_ || !on_copy->is_last_resort())) {
    dnn_task_ = padded;
    plan_ = on_copy;
  }
}

void ConvRoute::warn_if_slow(CudaBackend& backend) const {
  // Below this, the launch costs more than the arithmetic of any kernel.
  constexpr double least_noticed_flops = 1e8;
  const ConvGeometry& g = task_.g;
  const double flops = 2 * static_cast<double>(g.batch * g.output_cells()) * static_cast<double>(g.kernel_size());
  if ((plan_ && !plan_->is_last_resort()) || flops < least_noticed_flops) return;
  constexpr std::array pass_names{"convolution", "input gradient of the convolution",
                                  "filter gradient of the convolution"};
  backend.warn(
      fmt::format("cuDNN has no fast deterministic engine for the {} of {} with {} filters of {}x{}x{}, so a slow "
                  "kernel computes it; another size, padding, precision or version of cuDNN may have one",
                  pass_names.at(static_cast<size_t>(task_.pass)), image_shape(g), g.filters, g.axes[0].kernel,
                  g.axes[1].kernel, g.axes[2].kernel));
}

std::string ConvRoute::name() const {
  switch (way_) {
    case Way::product: return "cuBLAS";
    case Way::split_sum: return "split sum";
    case Way::direct: return suits_dnn(task_.g) ? "direct, for lack of a cuDNN engine" : "direct";
    case Way::dnn: break;
  }
  const bool is_padded = image_shape(dnn_task_.g) != image_shape(task_.g);
  const bool is_fused = dnn_task_.has_bias || dnn_task_.relu;
  return fmt::format("cuDNN engine {}{}{}{}", plan_->engine, plan_->uses_tensor_cores ? ", tensor cores" : "",
                     is_fused ? ", fused" : "", is_padded ? ", padded copy" : "");
}

void ConvRoute::run(CudaBackend& backend, const ConvArrays& arrays, bool is_kernel_packed) const {
  Context& context = backend.context();
  const Context::Session session(context);
  switch (way_) {
    case Way::product: run_product(backend, arrays); break;
    case Way::dnn: run_dnn(backend, arrays, is_kernel_packed); break;
    case Way::direct: run_direct(context, arrays); break;
    case Way::split_sum:
      split_filter_gradient(context, task_.g, floats(arrays.x), floats(arrays.y), written(arrays.kernel));
      break;
  }
}

void ConvRoute::add_bias_and_relu(Context& context, const ConvArrays& arrays) const {
  const ConvGeometry& g = task_.g;
  add_bias(context, g.batch * g.output_cells() * g.filters, g.filters, floats(arrays.bias), task_.relu,
           written(arrays.y));
}

void ConvRoute::run_product(CudaBackend& backend, const ConvArrays& arrays) const {
  const ConvGeometry& g = task_.g;
  const int64_t pixels = g.batch * g.output_cells();
  switch (task_.pass) {
    case Pass::forward:
      backend.multiply({1, pixels, g.filters, g.channels}, floats(arrays.x), floats(arrays.kernel), written(arrays.y));
      add_bias_and_relu(backend.context(), arrays);
      break;
    case Pass::input_gradient:
      backend.multiply({g.sets, pixels, g.channels, g.filters, false, true}, floats(arrays.y), floats(arrays.kernel),
                       written(arrays.x));
      break;
    case Pass::filter_gradient:
      backend.multiply({g.sets, g.channels, g.filters, pixels, true, false}, floats(arrays.x), floats(arrays.y),
                       written(arrays.kernel));
      break;
  }
}

void ConvRoute::run_direct(Context& context, const ConvArrays& arrays) const {
  const ConvGeometry& g = task_.g;
  switch (task_.pass) {
    case Pass::forward:
      direct_conv(context, g, task_.relu, floats(arrays.x), floats(arrays.kernel), floats(arrays.bias),
                  written(arrays.y));
      break;
    case Pass::input_gradient:
      direct_input_gradient(context, g, floats(arrays.y), floats(arrays.kernel), written(arrays.x));
      break;
    case Pass::filter_gradient:
      direct_filter_gradient(context, g, floats(arrays.x), floats(arrays.y), written(arrays.kernel));
      break;
  }
}

void ConvRoute::run_dnn(CudaBackend& backend, const ConvArrays& arrays, bool is_kernel_packed) const {
  constexpr int64_t float_bytes = sizeof(float);
  Context& context = backend.context();
  const ConvGeometry& g = task_.g;
  const Pass pass = task_.pass;
  const Shape image = image_shape(g);
  const Shape padded = image_shape(dnn_task_.g);
  const bool is_padded = padded != image;
  const bool transposes = packs_kernel_ && !is_kernel_packed;
  const std::vector<void*> parts =
      context.workspace({transposes ? float_bytes * g.kernel_size() : 0, is_padded ? float_bytes * padded.size() : 0,
                         plan_->workspace_bytes});
  void* const packed_kernel = parts[0];
  void* const padded_x = parts[1];
  void* const dnn_workspace = parts[2];

  const Layout whole{0, image.strides()};
  Layout inside{0, padded.strides()};
  for (size_t axis = 0; axis < g.axes.size(); ++axis) {
    inside.offset += (g.axes[axis].pad - dnn_task_.g.axes[axis].pad) * inside.strides[axis + 1];
  }
  const int64_t depth = g.kernel_size() / g.filters;

  if (transposes && pass != Pass::filter_gradient) {
    transpose_together(context, {{arrays.kernel, packed_kernel, depth, g.filters}});
  }
  if (is_padded && pass != Pass::input_gradient) {
    backend.fill(0, {padded_x, DType::float32, &padded});
    backend.copy(image, whole, inside, {arrays.x, DType::float32, &image}, {padded_x, DType::float32, &padded});
  }
  backend.dnn().run(plan_,
                    {.x = is_padded ? padded_x : arrays.x,
                     .kernel = transposes ? packed_kernel : arrays.kernel,
                     .y = arrays.y,
                     .bias = dnn_task_.has_bias ? arrays.bias : nullptr},
                    dnn_workspace);
  if (is_padded && pass == Pass::input_gradient) {
    backend.copy(image, inside, whole, {padded_x, DType::float32, &padded},
                 {written(arrays.x), DType::float32, &image});
  }
  if (transposes && pass == Pass::filter_gradient) {
    transpose_together(context, {{packed_kernel, written(arrays.kernel), g.filters, depth}});
  }
  if (!dnn_task_.has_bias && !dnn_task_.relu) add_bias_and_relu(context, arrays);
}

Dnn& CudaBackend::dnn() {
  const KernelLayout layout = switches_.packs_kernels ? KernelLayout::packed : KernelLayout::keras;
  if (!dnn_) dnn_ = std::make_shared<Dnn>(context_, layout);
  return *dnn_;
}

void CudaBackend::conv(const ConvGeometry& g, bool relu, In x, In kernel, In bias, Out y) {
  if (x.dtype != DType::float32) {
    Backend::conv(g, relu, x, kernel, bias, y);
    return;
  }
  ConvRoute(*this, {g, Pass::forward, static_cast<bool>(bias), relu})
      .run(*this, {x.data, kernel.data, y.data, bias.data});
}

void CudaBackend::conv_input_gradient(const ConvGeometry& g, In dy, In kernel, Out dx) {
  if (dy.dtype != DType::float32) {
    Backend::conv_input_gradient(g, dy, kernel, dx);
    return;
  }
  ConvRoute(*this, {g, Pass::input_gradient}).run(*this, {dx.data, kernel.data, dy.data});
}

void CudaBackend::conv_filter_gradient(const ConvGeometry& g, In x, In dy, Out dkernel) {
  if (x.dtype != DType::float32) {
    Backend::conv_filter_gradient(g, x, dy, dkernel);
    return;
  }
  ConvRoute(*this, {g, Pass::filter_gradient}).run(*this, {x.data, dkernel.data, dy.data});
}

}  // namespace tarn::cuda
