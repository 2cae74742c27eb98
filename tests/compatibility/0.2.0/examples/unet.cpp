// A U-Net from folders of images and masks to a report and a predicted mask. It draws its own data: discs and squares
// on noise, in the folder shapes/.
#include <tarn/tarn.hpp>
#include <tarn/task_metrics.hpp>
#include <tarn/tasks.hpp>

#include <filesystem>
#include <iostream>

using namespace tarn;

namespace {

constexpr int64_t side = 48;
constexpr int64_t classes = 3;

/// (side, side): 1 in a disc, 2 in a square, and 0 elsewhere.
Tensor random_mask() {
  const Tensor places = ops::arange(side).to(DType::float32);
  const Tensor centres = random::uniform({4}, {.minval = 8, .maxval = side - 8});
  const Tensor radii = random::uniform({2}, {.minval = 5, .maxval = 10});
  const auto down_from = [&](int centre) { return ops::expand_dims(ops::abs(places - centres[centre]), 1); };
  const auto across_from = [&](int centre) { return ops::expand_dims(ops::abs(places - centres[centre]), 0); };
  const Tensor in_disc = ops::square(down_from(0)) + ops::square(across_from(1)) < ops::square(radii[0]);
  const Tensor in_square = ops::maximum(down_from(2), across_from(3)) < radii[1];
  return ops::where(in_square, 2, in_disc.to(DType::int64));
}

/// Both shapes have one colour, so only their outlines tell them apart.
void draw_samples(int count) {
  std::filesystem::create_directories("shapes/images");
  std::filesystem::create_directories("shapes/masks");
  for (int i = 0; i < count; ++i) {
    const Tensor mask = random_mask();
    const Tensor color = random::uniform({3}, {.minval = 120, .maxval = 220});
    const Tensor image =
        ops::where(ops::expand_dims(mask, -1) > 0, color, 50) + random::normal({side, side, 3}, {.stddev = 15});
    save_png("shapes/images/" + std::to_string(i) + ".png", ops::clip(image, 0, 255));
    save_mask("shapes/masks/" + std::to_string(i) + ".png", mask);
  }
}

Symbol two_convolutions(Symbol x, int filters) {
  for (int i = 0; i < 2; ++i) {
    x = Conv2D({.filters = filters, .kernel_size = 3, .padding = "same", .use_bias = false})(x);
    x = ReLU()(BatchNormalization({.momentum = 0.9})(x));
  }
  return x;
}

Model unet() {
  const Symbol input = Input({side, side, 3});
  Symbol x = Rescaling({.scale = 1.0 / 255})(input);
  Symbols skips;
  for (const int filters : {8, 16}) {
    skips.push_back(two_convolutions(x, filters));
    x = MaxPooling2D()(skips.back());
  }
  x = two_convolutions(x, 32);
  for (const int filters : {16, 8}) {
    x = Conv2DTranspose({.filters = filters, .kernel_size = 2, .strides = 2})(x);
    x = two_convolutions(Concatenate()({x, skips.back()}), filters);
    skips.pop_back();
  }
  return {input, Conv2D({.filters = classes, .kernel_size = 1, .activation = "softmax"})(x), "unet"};
}

}  // namespace

int main() {
  draw_samples(400);
  const Model model = unet();
  DataOptions options = data_options_for(model);
  options.class_names = {"background", "disc", "square"};
  const DataSplits splits = open_dataset("shapes", options);
  if (!splits.training) return 1;
  model.compile({.optimizer = Adam({.learning_rate = 0.005}),
                 .loss = "sparse_categorical_crossentropy",
                 .metrics = {MeanIoU({.num_classes = classes, .name = "mean_iou"})}});
  const History history = model.fit(
      augmented(*splits.training, augment_options({"flip", "translate"})),
      {.epochs = 10, .batch_size = 8, .verbose = true, .callbacks = {HtmlReport({"unet"})}, .validation_split = 0.2});
  save_mask("unet/0.png", predict_mask(model, "shapes/images/0.png"));
  std::cout << "mean IoU " << history["val_mean_iou"].back() << "; see unet/report.html and unet/0.png\n";
}
