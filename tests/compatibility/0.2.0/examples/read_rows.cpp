// Reads rows of one to four Fashion-MNIST items, as one would read a line of text. The labels say which items a row
// holds and not where they are, and the CTC loss works out the alignment.
#include <tarn/keras.hpp>

#include <iostream>
#include <random>

#include "examples/fashion.hpp"

namespace {

using namespace tarn;

constexpr int64_t item_size = 28;
constexpr int64_t most_items = 4;
constexpr int64_t widest_gap = 8;
constexpr int64_t row_width = most_items * (item_size + widest_gap);

struct Rows {
  Tensor images;  ///< (rows, item_size, row_width, 1)
  Tensor labels;  ///< (rows, most_items). Class 0 is CTC's blank and pads a label, so the items count from 1.
};

Rows rows_of(const Tensor& items, const Tensor& classes) {
  const std::vector<float> pixels = items.to_vector<float>();
  const std::vector<int64_t> kinds = classes.to_vector<int64_t>();
  const int64_t count = std::ssize(kinds) / most_items;
  std::mt19937 random(1);
  std::vector<float> images(count * item_size * row_width);
  std::vector<int64_t> labels(count * most_items);
  for (int64_t row = 0; row < count; ++row) {
    int64_t left = 0;
    for (int64_t place = 0; place <= row % most_items; ++place) {
      const int64_t item = row * most_items + place;
      left += std::uniform_int_distribution<int64_t>(0, widest_gap)(random);
      for (int64_t line = 0; line < item_size; ++line) {
        std::copy_n(&pixels[(item * item_size + line) * item_size], item_size,
                    &images[(row * item_size + line) * row_width + left]);
      }
      labels[item] = kinds[item] + 1;
      left += item_size;
    }
  }
  return {Tensor({count, item_size, row_width, 1}, images), Tensor({count, most_items}, labels)};
}

}  // namespace

int main(int argc, char** argv) {
  const IdxData data = load_fashion(argc, argv, 60'000);
  const Rows training = rows_of(data.x_train, data.y_train);
  const Rows test = rows_of(data.x_test, data.y_test);

  Sequential model{Input({item_size, row_width, 1})};
  for (const int64_t filters : {16, 32, 48}) {
    model.add(Conv2D(filters, 3, {.padding = "same", .use_bias = false}));
    model.add(BatchNormalization({.momentum = 0.9}));
    model.add(ReLU());
    model.add(MaxPooling2D(2));
  }
  // Each column of features is one step of the sequence.
  model.add(Permute({2, 1, 3}));
  model.add(TimeDistributed(Flatten()));
  model.add(Bidirectional(LSTM(48, {.return_sequences = true})));
  model.add(Dense(11));
  model.compile({.optimizer = Adam({.learning_rate = 0.002}), .loss = "ctc"});
  model.fit(training.images, training.labels, {.epochs = 6, .verbose = true});

  // Decoding pads with -1, and has one place for each step.
  const Tensor read = ops::maximum(ops::ctc_greedy_decode(model.predict(test.images)), 0);
  const Tensor wanted = ops::pad(test.labels, {{0, 0}, {0, read.shape()[1] - most_items}});
  const Tensor is_right = ops::equal(ops::sum(ops::not_equal(read, wanted), 1), 0);
  std::cout << "rows read without a mistake: " << 100 * ops::mean(is_right.to(DType::float32)).item() << "%\n";
  const std::vector<Slice> first{{0, 4}, {0, most_items}};
  std::cout << "read\n" << ops::slice(read, first) << "\nlabels\n" << ops::slice(wanted, first) << '\n';
}
