#include <thread>

#include "tests/deploy/allocations.hpp"
#include "tests/deploy/models.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// A predictor with a buffer for each input and output.
struct BoundPredictor {
  Predictor predictor;
  std::vector<std::vector<float>> memory{};
  std::vector<std::span<const float>> inputs{};
  std::vector<std::span<float>> outputs{};

  BoundPredictor(const Model& model, const Tensors& x, int threads = 1)
      : predictor(model, {.batch_size = x[0].shape()[0], .threads = threads}) {
    for (const Tensor& input : x) inputs.emplace_back(memory.emplace_back(input.to_vector()));
    for (const Shape& shape : predictor.output_shapes()) outputs.emplace_back(memory.emplace_back(shape.size()));
  }

  /// Gives the number of allocations.
  int64_t predict() {
    const int64_t before = allocation_count();
    predictor.predict(inputs, outputs);
    return allocation_count() - before;
  }

  Tensor output(size_t number = 0) const {
    return floats(predictor.output_shapes()[number], {outputs[number].begin(), outputs[number].end()});
  }
};

void check_predictor(const Model& model, const Tensors& x, int threads = 1) {
  BoundPredictor bound(model, x, threads);
  bound.predict();
  const Tensors expected = model.predict(x);
  for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(bound.output(i), expected[i].to(DType::float32), 1e-5);
  for (int call = 0; call < 3; ++call) CHECK_EQ(bound.predict(), 0);
}

Tensor predicted_from(const Model& model, const ImageView& image) {
  Predictor predictor(model);
  std::vector<float> result(predictor.output_size());
  predictor.predict(image, result);
  return floats(predictor.output_shapes()[0], result);
}

}  // namespace

TEST_CASE("the counter of allocations sees operator new" * doctest::skip(is_sanitized)) {
  const int64_t before = allocation_count();
  const std::string text(100, 'x');
  CHECK_GT(allocation_count(), before);
}

TEST_CASE("with every layer, a predictor gives what predict gives, and allocates only in its first call") {
  for (const LayerCase& entry : layer_cases()) {
    INFO(entry.title());
    check_predictor(model_of(entry), entry.inputs);
  }
  check_predictor(masked_reader(), {masked_tokens()});
}

TEST_CASE("so does one with threads, for one sample and for a batch") {
  const Model model = small_classifier(96);
  for (const int64_t samples : {1, 7}) check_predictor(model, {pixels_for(model, samples)}, 3);
}

TEST_CASE("an image's pitch, order of colours and alpha are undone") {
  // Two rows of two pixels, as blue, green, red and alpha, with two bytes between the rows.
  const std::vector<uint8_t> bytes{3, 2, 1, 99, 6, 5, 4, 99, 77, 77, 9, 8, 7, 99, 12, 11, 10, 99};
  ImageView image{.pixels = bytes.data(), .height = 2, .width = 2, .channels = 4, .row_pitch = 10, .is_bgr = true};
  const Sequential colour{Input({2, 2, 3}), Flatten()};
  CHECK_CLOSE(predicted_from(colour, image), floats({1, 12}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}), 0);
  const Sequential planar{Input({3, 2, 2}), MaxPooling2D({.pool_size = 2, .data_format = "channels_first"})};
  CHECK_CLOSE(predicted_from(planar, image), floats({1, 3, 1, 1}, {10, 11, 12}), 0);
  // 0.299 red + 0.587 green + 0.114 blue, rounded.
  CHECK_CLOSE(predicted_from(Sequential{Input({2, 2, 1}), Flatten()}, image), floats({1, 4}, {2, 5, 8, 11}), 0);

  image.pixels += 10;
  image.row_pitch = -10;
  CHECK_CLOSE(predicted_from(colour, image), floats({1, 12}, {7, 8, 9, 10, 11, 12, 1, 2, 3, 4, 5, 6}), 0);
}

TEST_CASE("an image reaches a model in the form that it learnt from") {
  const std::vector<uint8_t> bytes{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  const Sequential planar{Input({3, 2, 2}), Flatten()};
  planar.set_data_facts({.images = ImageOptions{.height = 2, .width = 2, .data_format = "channels_first"}});
  const ImageView image{.pixels = bytes.data(), .height = 2, .width = 2};
  CHECK_CLOSE(predicted_from(planar, image), floats({1, 12}, {1, 4, 7, 10, 2, 5, 8, 11, 3, 6, 9, 12}), 0);
  const Sequential flat{Input({4}), Flatten()};
  CHECK_CLOSE(predicted_from(flat, image), floats({1, 4}, {2, 5, 8, 11}), 0);
  flat.set_data_facts({.images = ImageOptions{.height = 2, .width = 2, .channels = 1, .depth = 16}});
  CHECK_ERROR(predicted_from(flat, image), "16-bit");
}

TEST_CASE("a predictor keeps the weights that it was made with, and outlives its model") {
  std::optional<Model> model = small_classifier();
  const Tensor x = pixels_for(*model);
  const Tensor expected = model->predict(x);
  BoundPredictor bound(*model, {x});
  model->compile({.optimizer = "adam", .loss = "mse"});
  model->fit(x, noise({1, 4}, 1), {.epochs = 3});
  CHECK_NE(difference(model->predict(x), expected, 1e-3), "");
  model.reset();
  std::thread([&] { bound.predict(); }).join();
  CHECK_CLOSE(bound.output(), expected, 1e-5);
}

TEST_CASE("the states of a stateful model are the predictor's own") {
  const Model model = model_from_json(R"({"class_name": "Sequential", "config": {"layers": [
      {"class_name": "InputLayer", "config": {"batch_shape": [1, 3, 2]}},
      {"class_name": "GRU", "config": {"units": 4, "stateful": true}}]}})");
  const Tensor x = noise({1, 3, 2}, 1);
  BoundPredictor bound(model, {x});
  Tensors steps;
  for (int call = 0; call < 2; ++call) {
    bound.predict();
    steps.push_back(bound.output());
  }
  for (const Tensor& step : steps) CHECK_CLOSE(step, model.predict(x), 1e-5);
  bound.predictor.reset_states();
  bound.predict();
  CHECK_CLOSE(bound.output(), steps[0], 0);
}

TEST_CASE("wrong buffers, images and options are named") {
  const Model model = small_classifier();
  Predictor predictor(model);
  std::vector<float> input(predictor.input_size());
  std::vector<float> output(predictor.output_size());
  CHECK_ERROR(predictor.predict(std::span(input).first(5), output), "input 0 has 5 floats", "(1, 12, 12, 3)", "432");
  CHECK_ERROR(predictor.predict(input, std::span(output).first(3)), "output 0 has 3 floats");
  CHECK_ERROR(predictor.predict(std::span<const float>(), output), "null pointer");
  const std::vector<uint8_t> bytes(input.size());
  CHECK_ERROR(predictor.predict(ImageView{bytes.data(), 12, 11}, output), "11 by 12", "12 by 12");
  CHECK_ERROR(predictor.predict(ImageView{bytes.data(), 12, 12, 3, 35}, output), "row pitch is 35", "36");
  CHECK_ERROR(predictor.predict(ImageView{nullptr, 12, 12}, output), "null pointer");
  CHECK_ERROR(Predictor(model, {.threads = 0}), "thread");

  const Sequential any_size{Input({unknown, unknown, 3}), GlobalAveragePooling2D()};
  CHECK_ERROR(Predictor(any_size), "free sizes", "input_shapes");
  CHECK_EQ(Predictor(any_size, {.input_shapes = {{5, 4, 3}}}).input_size(), 60);
}
