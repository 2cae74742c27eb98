#include <tarn/deploy.hpp>
#include <tarn/tape.hpp>

#include <algorithm>

#include "autograd/capture/passes.hpp"
#include "autograd/capture/plan.hpp"
#include "backends/support/arithmetic.hpp"
#include "backends/support/fork.hpp"
#include "backends/support/team.hpp"
#include "framework/data/images/luma.hpp"
#include "framework/models/classes.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/batch_reader.hpp"

namespace tarn {
namespace {

Specs predictor_inputs(const Model& model, const PredictorOptions& options) {
  check_batch_size(options.batch_size);
  Specs specs = known_inputs(model);
  if (!options.input_shapes.empty() && options.input_shapes.size() != specs.size()) {
    fail("{} input shapes were given, but the model has {} inputs", options.input_shapes.size(), specs.size());
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    const Shape& declared = specs[i].shape;
    const Shape sample = options.input_shapes.empty() ? declared.from(1) : options.input_shapes[i];
    if (!compatible(sample, declared.from(1))) fail("the input shape {} does not fit the model's {}", sample, declared);
    if (!sample.is_known()) fail("the input shape {} has free sizes; fix them with input_shapes", declared);
    specs[i] = {join({options.batch_size}, sample), DType::float32};
  }
  return specs;
}

capture::Recording prediction_step(const Model& model, const Specs& inputs, OwnTeam& team) {
  if (!model.device().backend().uses_host_memory())
    fail("a Predictor needs a model on the host, and this one is on '{}'", model.device().name());
  const OwnTeam::Scope scope(team);
  const NoGradient no_gradient;
  const auto step = [&](const Tensors& x) {
    Tensors outputs = model.call(x);
    for (Tensor& output : outputs) output = output.to(DType::float32);
    return outputs;
  };
  capture::Recording recording = capture::trace(step, inputs, model.device());
  capture::optimise(recording);
  return recording;
}

template <class Value>
void check_buffers(const char* kind, std::span<const std::span<Value>> buffers, const std::vector<Shape>& shapes) {
  if (buffers.size() != shapes.size())
    fail("the model has {} {}s, but was given {}", shapes.size(), kind, buffers.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (buffers[i].data() == nullptr) fail("{} {} is a null pointer", kind, i);
    if (std::ssize(buffers[i]) != shapes[i].size()) {
      fail("{} {} has {} floats, but the shape {} needs {}", kind, i, buffers[i].size(), shapes[i], shapes[i].size());
    }
  }
}

/// With the channels and the layout that `load_image` would give.
void copy_pixels(const ImageView& image, const ImageOptions& wanted, float* input) {
  const int64_t pitch = image.row_pitch != 0 ? image.row_pitch : image.width * image.channels;
  const bool is_planar = wanted.data_format.channels_first();
  const int64_t pixel_step = is_planar ? 1 : wanted.channels;
  const int64_t channel_step = is_planar ? image.height * image.width : 1;
  const bool is_grey = image.channels == 1;
  const int64_t red = image.is_bgr && !is_grey ? 2 : 0;
  const int64_t green = is_grey ? 0 : 1;
  const int64_t blue = is_grey ? 0 : 2 - red;
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      const uint8_t* from = image.pixels + y * pitch + x * image.channels;
      float* to = input + (y * image.width + x) * pixel_step;
      if (wanted.channels == 1) {
        to[0] = static_cast<float>(luma_of(from[red], from[green], from[blue]));
        continue;
      }
      to[0] = from[red];
      to[channel_step] = from[green];
      to[2 * channel_step] = from[blue];
      if (wanted.channels == 4) to[3 * channel_step] = image.channels == 4 ? from[3] : UINT8_MAX;
    }
  }
}

/// Nothing if the model takes no single image.
std::optional<ImageOptions> image_input_of(const Model& model, const Specs& inputs) {
  const Shape& shape = inputs[0].shape;
  if (inputs.size() != 1 || shape[0] != 1) return std::nullopt;
  ImageOptions found;
  try {
    found = image_options(model);
  } catch (const Error&) {
    return std::nullopt;
  }
  // The model's sizes may be free, and the predictor's are not.
  if (shape.rank() >= 3) {
    const int first_spatial_axis = shape.rank() == 4 && found.data_format.channels_first() ? 2 : 1;
    found.height = shape[first_spatial_axis];
    found.width = shape[first_spatial_axis + 1];
  }
  const bool has_image_channels = found.channels == 1 || found.channels == 3 || found.channels == 4;
  if (!has_image_channels || found.height * found.width * found.channels != shape.size()) return std::nullopt;
  return found;
}

}  // namespace

struct Predictor::State {
  Specs inputs;
  OwnTeam team;
  capture::Plan plan;
  capture::Plan::Session session{plan};
  std::optional<ImageOptions> image;
  std::vector<Shape> input_shapes{};
  std::vector<Shape> output_shapes{};
  bool has_rehearsed = false;

  State(const Model& model, const PredictorOptions& options)
      : inputs(predictor_inputs(model, options)),
        team(options.threads),
        plan(prediction_step(model, inputs, team)),
        image(image_input_of(model, inputs)) {
    for (const TensorSpec& input : inputs) input_shapes.push_back(input.shape);
    for (const ir::Ref& output : plan.recording().program.outputs) output_shapes.push_back(output.shape);
  }

  /// Each thread keeps the working memory that it has once needed. A part of a kernel goes to its helper or to the
  /// caller, whichever is ready, so the first call lets both meet it.
  void rehearse() {
    for (const OwnTeam::Sharing sharing : {OwnTeam::Sharing::only_the_caller, OwnTeam::Sharing::only_the_helpers}) {
      const OwnTeam::Scope scope(team, sharing);
      session.run();
      session.reset_state();
    }
    has_rehearsed = true;
  }

  void run(std::span<const std::span<float>> outputs) {
    const ForkBarrier fork_barrier;
    if (!has_rehearsed) rehearse();
    const OwnTeam::Scope scope(team);
    session.run();
    for (size_t i = 0; i < outputs.size(); ++i)
      std::copy_n(session.output(i).as<float>(), outputs[i].size(), outputs[i].data());
  }
};

Predictor::Predictor(const Model& model, const PredictorOptions& options)
    : state_(in_context("Predictor", [&] { return std::make_unique<State>(model, options); })) {}
Predictor::Predictor(Predictor&& other) noexcept = default;
Predictor& Predictor::operator=(Predictor&& other) noexcept = default;
Predictor::~Predictor() = default;

Predictor::State& Predictor::state() const {
  if (!state_) fail("the Predictor has been moved from");
  return *state_;
}

const std::vector<Shape>& Predictor::input_shapes() const { return state().input_shapes; }
const std::vector<Shape>& Predictor::output_shapes() const { return state().output_shapes; }

size_t Predictor::input_size(size_t input) const {
  return input_shapes()[checked_index(static_cast<int64_t>(input), std::ssize(input_shapes()))].size();
}
size_t Predictor::output_size(size_t output) const {
  return output_shapes()[checked_index(static_cast<int64_t>(output), std::ssize(output_shapes()))].size();
}

void Predictor::predict(std::span<const float> input, std::span<float> output) {
  predict(std::span(&input, 1), std::span(&output, 1));
}

void Predictor::predict(std::span<const std::span<const float>> inputs, std::span<const std::span<float>> outputs) {
  check_buffers("input", inputs, input_shapes());
  check_buffers("output", outputs, output_shapes());
  for (size_t i = 0; i < inputs.size(); ++i) std::ranges::copy(inputs[i], state_->session.input(i).as<float>());
  state_->run(outputs);
}

void Predictor::predict(const ImageView& image, std::span<float> output) {
  const std::optional<ImageOptions>& wanted = state().image;
  if (!wanted) fail("the model's input has shape {}, which is not a batch of one image", input_shapes()[0]);
  if (wanted->depth != 8) fail("the model learnt from 16-bit images, so 8-bit pixels would misstate them; pass floats");
  if (image.pixels == nullptr) fail("the image's pixels are a null pointer");
  if (image.height != wanted->height || image.width != wanted->width) {
    fail("the image has {} by {} pixels, but the model takes {} by {}; resize it first", image.width, image.height,
         wanted->width, wanted->height);
  }
  if (image.channels != 1 && image.channels != 3 && image.channels != 4)
    fail("an image has 1, 3 or 4 channels, got {}", image.channels);
  if (image.row_pitch != 0 && std::abs(image.row_pitch) < image.width * image.channels) {
    fail("the row pitch is {} bytes, but a row has {}", image.row_pitch, image.width * image.channels);
  }
  check_buffers<float>("output", std::span(&output, 1), output_shapes());
  copy_pixels(image, *wanted, state_->session.input(0).as<float>());
  state_->run(std::span(&output, 1));
}

void Predictor::reset_states() { state().session.reset_state(); }

}  // namespace tarn
