// Layers whose values `./run keras` cannot compare, since they are random or need TensorFlow there.
#include <tarn/keras.hpp>

#include <numbers>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("IntegerLookup puts the mask token and the unknown ones before the vocabulary") {
  const std::vector<int64_t> vocabulary{12, 36, 1138, 42};
  const Tensor x = integers({2, 3}, {12, 1138, 42, 37, 1000, 0});
  CHECK_CLOSE(IntegerLookup({.vocabulary = vocabulary})(x), integers({2, 3}, {1, 3, 4, 0, 0, 0}));
  CHECK_CLOSE(IntegerLookup({.num_oov_indices = 2, .mask_token = 0, .vocabulary = vocabulary})(x),
              integers({2, 3}, {3, 5, 6, 2, 1, 0}));
  CHECK_CLOSE(IntegerLookup({.mask_token = 0, .vocabulary = vocabulary, .output_mode = "count"})(x),
              floats({2, 5}, {0, 1, 0, 1, 1, 2, 0, 0, 0, 0}));
  CHECK_CLOSE(IntegerLookup({.vocabulary = vocabulary, .invert = true})(integers({1, 3}, {4, 0, 9})),
              integers({1, 3}, {42, -1, -1}));
  CHECK_ERROR(IntegerLookup({.num_oov_indices = 0, .vocabulary = vocabulary, .name = "ids"})(x), "'ids'",
              "not in the vocabulary");
  CHECK_ERROR(IntegerLookup({.vocabulary = {1, 2, 1}}), "lists 1 twice");
  CHECK_ERROR(CategoryEncoding(3, {.name = "kinds"})(integers({1, 2}, {0, 3})), "'kinds'", "3");
}

TEST_CASE("GaussianDropout and AlphaDropout keep the moments that they promise") {
  const Tensor scaled = GaussianDropout(0.2)(ops::ones({100, 200}), {.training = true});
  CHECK_CLOSE(ops::stack({ops::mean(scaled), ops::var(scaled)}), floats({2}, {1, 0.25}), 0.02);
  const Tensor x = noise({100, 200}, 1);
  const Tensor dropped = AlphaDropout(0.3)(x, {.training = true});
  CHECK_CLOSE(ops::stack({ops::mean(dropped), ops::var(dropped)}), floats({2}, {0, 1}), 0.04);
  CHECK_GT(ops::mean(ops::abs(dropped - x)).item(), 0.2);
}

TEST_CASE("a spectrogram's angle is the phase of each frequency") {
  const auto of_mode = [](const char* mode) {
    return STFTSpectrogram({.mode = mode, .frame_length = 16})(noise({2, 64, 1}, 1));
  };
  const Tensor angle = of_mode("angle");
  CHECK_CLOSE(of_mode("magnitude") * ops::cos(angle), of_mode("real"), 1e-4);
  CHECK_CLOSE(of_mode("magnitude") * ops::sin(angle), of_mode("imag"), 1e-4);
  CHECK_LE(ops::max(ops::abs(angle)).item(), std::numbers::pi + 1e-6);
}
