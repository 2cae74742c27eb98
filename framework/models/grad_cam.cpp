#include <tarn/ops.hpp>
#include <tarn/pretrained.hpp>
#include <tarn/tape.hpp>

#include "backends/support/arithmetic.hpp"
#include "framework/models/classes.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/samples.hpp"
#include "layers/activations/logits.hpp"
#include "layers/base/call_scope.hpp"

namespace tarn {
namespace {

/// Watches the calls of a model for the last value that has the shape of its last convolution's result. Convolutions of
/// one pixel, as in a gate, do not count.
class LastFeatureMap {
 public:
  void see(const Layer& layer, const Tensor& input) {
    if (shape_ == input.shape()) map_ = {input, channel_axis_};
    const std::string kind = layer.class_name();
    if (kind == "Permute") shape_.reset();
    if (kind.find("Conv") == std::string::npos || input.rank() != 4) return;
    const int channel_axis = layer.get_config()["data_format"] == "channels_first" ? 1 : 3;
    const Shape shape = output_shape_of(layer, input);
    if (shape.rank() != 4 || shape.from(1).size() == shape[channel_axis]) return;
    shape_ = shape;
    channel_axis_ = channel_axis;
  }

  struct Map {
    Tensor values;
    int channel_axis = 0;
  };
  const Map& map() const {
    if (!map_.values.defined()) fail("Grad-CAM needs a 2D convolution whose result has several pixels");
    return map_;
  }

 private:
  /// Finding it calls the layer, which must not be seen again.
  static Shape output_shape_of(const Layer& layer, const Tensor& input) {
    CallScope scope;
    scope.observer = nullptr;
    return layer.compute_output_shape(input.shape());
  }

  std::optional<Shape> shape_;
  int channel_axis_ = 0;
  Map map_;
};

/// (batch, classes), before any softmax or sigmoid.
Tensor class_scores_of(const Tensor& output) {
  Tensor scores = output;
  for (const LogitActivation kind : {LogitActivation::softmax, LogitActivation::sigmoid}) {
    if (const Tensor logits = logits_behind(kind, output); logits.defined()) scores = logits;
  }
  return scores.shape()[1] == 1 ? ops::concatenate({-scores, scores}, 1) : scores;
}

}  // namespace

Tensor grad_cam(const Model& model, const Tensor& images, std::optional<int64_t> class_number) {
  const Tensor x = fitted_inputs(model, {images})[0].to(model.device()).to(model.dtype());
  if (class_count(model) == 0) fail("Grad-CAM needs a classifier, with one output of (batch, classes)");
  GradientTape tape({.persistent = false, .watch_accessed_variables = false});
  tape.watch(x);
  LastFeatureMap last;
  Tensor scores;
  {
    CallScope scope;
    scope.observer = [&](const Layer& layer, const Tensors& inputs, const CallOptions& /*options*/) {
      last.see(layer, inputs[0]);
    };
    scores = class_scores_of(model(x));
  }
  const Tensor chosen =
      class_number
          ? scores[{Slice{}, in_context("the class", [&] { return checked_index(*class_number, scores.shape()[1]); })}]
          : ops::take_along_axis(scores, ops::expand_dims(ops::argmax(scores), 1), 1);
  const auto& [features, channel_axis] = last.map();
  const Tensor gradient = ops::move_axis(tape.gradient(chosen, features), channel_axis, -1);
  const NoGradient no_gradient;
  const Tensor heat =
      ops::relu(ops::sum(ops::mean(gradient, {1, 2}, true) * ops::move_axis(features, channel_axis, -1), -1));
  return (heat / ops::maximum(ops::max(heat, {1, 2}, true), std::numeric_limits<float>::min())).to(images.device());
}

}  // namespace tarn
