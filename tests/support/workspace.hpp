#pragma once

#include "tests/support/support.hpp"

namespace tarn::testing {

/// A folder with model.json, a small CNN with batch normalization, dropout and a schedule, and 50 samples for it.
struct TrainingFolder : TemporaryFolder {
  TrainingFolder() {
    set_random_seed(0);
    const Sequential model{Input({6, 5, 2}),
                           RandomFlip(),
                           Conv2D({.filters = 5, .kernel_size = 3, .use_bias = false, .kernel_regularizer = "l2"}),
                           BatchNormalization(),
                           ReLU(),
                           Dropout({.rate = 0.3}),
                           Flatten(),
                           Dense({.units = 3, .activation = "softmax"})};
    model.compile({.optimizer = SGD({.learning_rate = CosineDecay({0.05, 5000}), .momentum = 0.9}),
                   .loss = "sparse_categorical_crossentropy",
                   .metrics = {"accuracy"}});
    write("model.json", model.to_json());
    save_npy(path("x.npy"), x);
    save_npy(path("y.npy"), y);
  }

  /// All the weights of a saved model, in one row.
  Tensor weights_in(const std::string& name) const {
    Tensors rows;
    for (const Tensor& weight : load_model(path(name)).get_weights()) rows.push_back(ops::reshape(weight, {-1}));
    return ops::concatenate(rows);
  }

  const Tensor x = noise({50, 6, 5, 2}, 1) + 3;
  const Tensor y = ops::argmax(noise({50, 3}, 2));
  const std::string train = "train model.json --x x.npy --y y.npy --threads 1 ";
};

}  // namespace tarn::testing
