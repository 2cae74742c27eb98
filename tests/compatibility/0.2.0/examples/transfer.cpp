// Fine-tunes a model from a hub's folder on 50 images of each Fashion-MNIST class, and trains the same architecture
// on them from scratch. The arguments are that folder, which holds a ResNet-18, and Fashion-MNIST's.
#include <tarn/keras.hpp>

#include <iostream>

using namespace tarn;

namespace {

constexpr int64_t classes = 10;
constexpr int64_t images_per_class = 50;
constexpr int64_t image_size = 112;
constexpr int64_t frozen_epochs = 6;
constexpr int64_t epochs = 12;
constexpr int64_t batch_size = 25;

Tensor first_of_each_class(const Tensor& labels) {
  std::vector<int64_t> counts(classes);
  std::vector<int64_t> rows;
  const std::vector<int64_t> all = labels.to_vector<int64_t>();
  for (int64_t row = 0; row < std::ssize(all); ++row) {
    if (counts[all[row]]++ < images_per_class) rows.push_back(row);
  }
  return Tensor({std::ssize(rows)}, rows);
}

/// From (count, 28, 28) to colour images whose pixels run from 0 to `brightest`.
Dataset enlarged(const Tensor& images, const Tensor& labels, double brightest) {
  const Layer resizing = Resizing({.height = image_size, .width = image_size});
  return Dataset(Examples{{images}, {labels}}).map([=](const Examples& batch) {
    const Tensor grey = resizing(ops::expand_dims(batch.x[0].to(DType::float32), -1) * (brightest / 255));
    return Examples{{ops::concatenate({grey, grey, grey}, -1)}, batch.y};
  });
}

double test_accuracy(const Model& model, const IdxData& data, double brightest, const FitOptions& options) {
  const Tensor rows = first_of_each_class(data.y_train);
  model.compile({.optimizer = Adam({.learning_rate = 0.001}),
                 .loss = SparseCategoricalCrossentropy({.from_logits = true}),
                 .metrics = {"accuracy"}});
  model.fit(enlarged(ops::take(data.x_train, rows, 0), ops::take(data.y_train, rows, 0), brightest), options);
  return model.evaluate(enlarged(data.x_test, data.y_test, brightest))["accuracy"];
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: transfer HUB_FOLDER [FASHION_MNIST_FOLDER]\n";
    return 2;
  }
  const IdxData data = load_idx_folder(argc > 2 ? argv[2] : "/usr/share/datasets/fashion-mnist");
  const Shape image_shape{image_size, image_size, 3};
  set_random_seed(0);

  const Model pretrained = with_new_head(load_model(argv[1], {.input_shapes = {image_shape}}), classes);
  const FitOptions fine_tuning{.epochs = epochs, .batch_size = batch_size, .freeze_epochs = frozen_epochs};
  const double tuned = test_accuracy(pretrained, data, 255, fine_tuning);
  std::cout << "test accuracy, fine-tuned:   " << tuned << std::endl;

  const Model fresh = applications::ResNet18({.input_shape = image_shape, .classes = classes});
  const double from_scratch = test_accuracy(fresh, data, 1, {.epochs = epochs, .batch_size = batch_size});
  std::cout << "test accuracy, from scratch: " << from_scratch << '\n';
}
