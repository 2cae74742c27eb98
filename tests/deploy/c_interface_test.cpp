// The C interface on models that only C++ can make. c_api_test.c drives it from C.
#include <tarn/c_api.h>

#include <array>

#include "tests/deploy/models.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

using Handle = std::unique_ptr<tarn_model, decltype(&tarn_model_free)>;

Handle handle_of(const Model& model) {
  const TemporaryFolder folder;
  model.save(folder.path("m.safetensors"));
  Handle handle(tarn_model_load(folder.path("m.safetensors").c_str()), tarn_model_free);
  REQUIRE_MESSAGE(handle, tarn_last_error());
  return handle;
}

}  // namespace

TEST_CASE("targets in C are class numbers, also for a model that learnt other labels") {
  const Sequential model{Input({1}), Dense({.units = 3, .activation = "softmax"})};
  model.compile({.optimizer = SGD({.learning_rate = 1.0}), .loss = "sparse_categorical_crossentropy"});
  model.set_data_facts({.label_values = {1, 2, 3}});
  const Handle handle = handle_of(model);
  const float one = 1;
  const tarn_input buffer{&one, 1};
  for (int step = 0; step < 30; ++step)
    REQUIRE_EQ(tarn_model_train_on_batch(handle.get(), 1, &buffer, 1, &buffer, 1, nullptr), 0);
  std::array<float, 3> scores{};
  const tarn_output output{scores.data(), scores.size()};
  REQUIRE_EQ(tarn_model_predict(handle.get(), 1, &buffer, 1, &output, 1), 0);
  CHECK_GT(scores[1], 0.9F);
}

TEST_CASE("states in C outlast a refused call, and can be reset") {
  const Model model = model_from_json(R"({"class_name": "Sequential", "config": {"layers": [
      {"class_name": "InputLayer", "config": {"batch_shape": [1, 1, 1]}},
      {"class_name": "SimpleRNN", "config": {"units": 1, "stateful": true, "activation": "linear",
                                             "kernel_initializer": "ones", "recurrent_initializer": "ones"}}]}})");
  const Handle handle = handle_of(model);
  const float one = 1;
  float total = 0;
  const tarn_input input{&one, 1};
  const tarn_output output{&total, 1};
  CHECK_EQ(tarn_model_predict(handle.get(), 1, &input, 1, &output, 1), 0);
  CHECK_EQ(tarn_model_predict(handle.get(), 2, &input, 1, &output, 1), -1);
  CHECK_EQ(tarn_model_predict(handle.get(), 1, &input, 1, &output, 1), 0);
  CHECK_EQ(total, 2);
  CHECK_EQ(tarn_model_reset_states(handle.get()), 0);
  CHECK_EQ(tarn_model_predict(handle.get(), 1, &input, 1, &output, 1), 0);
  CHECK_EQ(total, 1);
}
