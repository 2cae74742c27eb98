#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("per-sample gradients are those of each sample alone") {
  const Sequential model{Input({7, 6, 2}),
                         Conv2D({.filters = 5, .kernel_size = 3, .activation = "relu"}),
                         BatchNormalization(),
                         MaxPooling2D(),
                         Flatten(),
                         Dense({.units = 3, .activation = "softmax"})};
  const Loss loss = "sparse_categorical_crossentropy";
  model.compile({.loss = loss});
  const Tensor x = noise({4, 7, 6, 2}, 1);
  const Tensor y = integers({4}, {2, 0, 1, 2});
  const Tensors all = per_sample_gradients(model, x, y);
  for (int64_t sample = 0; sample < 4; ++sample) {
    const std::vector<Slice> row{{sample, sample + 1}};
    GradientTape tape;
    const Tensors own = tape.gradient(loss(ops::slice(y, row), model(ops::slice(x, row))), model.trainable_weights());
    for (size_t i = 0; i < own.size(); ++i) CHECK_CLOSE(ops::squeeze(ops::slice(all[i], row), 0), own[i], 1e-5);
  }
}

TEST_CASE("a stateless call runs an ensemble, and leaves the model as it was") {
  const Sequential model{Input({3}), Dense({.units = 2, .use_bias = false}),
                         BatchNormalization({.center = false, .scale = false})};
  const Tensors before = model.get_weights();
  const Tensor x = noise({5, 3}, 1);
  const Tensor kernels = noise({4, 3, 2}, 2);
  const auto member = [&](const Tensor& kernel) { return model.stateless_call({kernel}, {x}, {.training = true})[0]; };
  const Tensor y = ops::matmul(x, kernels);
  CHECK_CLOSE(vmap(member)(kernels), (y - ops::mean(y, 1, true)) / ops::sqrt(ops::var(y, 1, true) + 1e-3), 1e-5);
  for (size_t i = 0; i < before.size(); ++i) CHECK_CLOSE(model.get_weights()[i], before[i], 0);
  CHECK_ERROR(model.stateless_call({x}, {x}), "kernel", "(3, 2)", "(5, 3)");
  CHECK_ERROR(model.stateless_call({x, x}, {x}), "2 weights", "1 trainable");
}

TEST_CASE("an attention mask is an input that a keyword names, and survives saving") {
  const Input tokens({3, 4});
  const Input mask({3, 3}, {.dtype = DType::boolean});
  const Layer attention = MultiHeadAttention({.num_heads = 2, .key_dim = 3});
  const Model model({tokens, mask},
                    attention({tokens, tokens, mask}, Config::parse(R"({"attention_mask": {"input": 2}})")));
  const TemporaryFolder folder;
  model.save(folder.path("masked.keras"));

  const Tensor x = noise({1, 3, 4}, 1);
  const Tensor causal = attention.call({x, x}, {.arguments = Config::object({{"use_causal_mask", true}})})[0];
  CHECK_CLOSE(
      load_model(folder.path("masked.keras")).predict(Tensors{x, integers({1, 3, 3}, {1, 0, 0, 1, 1, 0, 1, 1, 1})})[0],
      causal);
  CHECK_NE(difference(attention.call({x, x})[0], causal), "");
  CHECK_ERROR(GroupQueryAttention({.head_dim = 2, .num_query_heads = 3, .num_key_value_heads = 2}),
              "multiple of num_key_value_heads");
}
