// Fashion-MNIST for the examples. Their first argument is its folder, and the second the number of training images.
#pragma once

#include <tarn/tarn.hpp>

/// With pixels from 0 to 1, and a channel axis.
inline tarn::IdxData load_fashion(int argc, char** argv, int64_t default_count) {
  using namespace tarn;
  const IdxData all = load_idx_folder(argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist");
  const std::vector<Slice> first{{0, argc > 2 ? std::stoll(argv[2]) : default_count}};
  const auto images = [&](const Tensor& x) { return ops::expand_dims(ops::slice(x, first), -1) / 255; };
  return {images(all.x_train), ops::slice(all.y_train, first), images(all.x_test), ops::slice(all.y_test, first)};
}
