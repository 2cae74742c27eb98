// Feeds cv::Mat frames to a Predictor, as an application with a camera would. It draws the frames itself.
//
// A model learns to tell red discs from blue ones. Each frame is then larger than the model's input, and a region of it
// is classified in place: OpenCV's order of colours and the region's row pitch need no copy.
#include <tarn/deploy.hpp>
#include <tarn/tarn.hpp>

#include <opencv2/core/opengl.hpp>  // Without its class Arrays, clang-tidy takes tarn's for the one that is meant.
#include <opencv2/imgproc.hpp>

#include <iostream>

using namespace tarn;

namespace {

constexpr int side = 32;

Model trained_model() {
  constexpr int64_t samples = 256;
  const Tensor labels = ops::mod(ops::arange(samples), 2);
  // A model always gets red first.
  const Tensor colours = ops::take(Tensor({2, 3}, std::vector<float>{255, 0, 0, 0, 0, 255}), labels, 0);
  const Tensor brightness = random::uniform({samples, side, side, 1});
  Sequential model{Input({side, side, 3}), Rescaling({.scale = 1.0 / 255}),
                   Conv2D({.filters = 8, .kernel_size = 3, .activation = "relu"}), GlobalMaxPooling2D(),
                   Dense({.units = 2, .activation = "softmax"})};
  model.compile({.optimizer = Adam({.learning_rate = 0.02}), .loss = "sparse_categorical_crossentropy"});
  model.fit(brightness * ops::reshape(colours, {samples, 1, 1, 3}), labels, {.epochs = 8});
  return model;
}

ImageView view_of(const cv::Mat& frame) {
  return {.pixels = frame.data,
          .height = frame.rows,
          .width = frame.cols,
          .channels = frame.channels(),
          .row_pitch = static_cast<int64_t>(frame.step[0]),
          .is_bgr = true};
}

}  // namespace

int main() {
  set_random_seed(1);
  Predictor predictor(trained_model());
  std::vector<float> scores(predictor.output_size());
  const cv::Scalar red(0, 0, 255);
  const cv::Scalar blue(255, 0, 0);
  int mistakes = 0;
  for (int number = 0; number < 6; ++number) {
    const bool is_red = number % 2 == 0;
    cv::Mat frame = cv::Mat::zeros(120, 160, CV_8UC3);
    const cv::Rect region(20 * number, 40, side, side);
    cv::circle(frame, (region.tl() + region.br()) / 2, side / 3, is_red ? red : blue, cv::FILLED);

    predictor.predict(view_of(frame(region)), scores);
    std::cout << "frame " << number << ": red " << scores[0] << ", blue " << scores[1] << '\n';
    if ((scores[0] > scores[1]) != is_red) ++mistakes;
  }
  return mistakes == 0 ? 0 : 1;
}
