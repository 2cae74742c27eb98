// A program's own "LSTM" or "dice" wins over the built-in one. Registrations last, so this file has its own process.
#include <tarn/layers/recurrent.hpp>
#include <tarn/task_losses.hpp>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

class OwnLstm final : public LayerImpl {
 public:
  std::string class_name() const override { return "LSTM"; }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override { return {inputs[0] + 1}; }
};

}  // namespace

TEST_CASE("a user's layer and loss win over built-in ones that came later, also in saved files") {
  const auto make = [] { return Layer(std::make_shared<OwnLstm>()); };
  const TemporaryFolder folder;
  const Sequential unregistered{Input({2, 1}), make()};
  unregistered.save(folder.path("unregistered.keras"));
  CHECK_ERROR(load_model(folder.path("unregistered.keras")), "LSTM", "register");

  register_layer("LSTM", [make](const Config& /*config*/) { return make(); });
  register_loss("dice", [](const Tensor& y_true, const Tensor& y_pred) { return ops::sum(y_pred - y_true, -1); });
  const Sequential own{Input({2, 1}), make()};
  own.compile({.optimizer = "sgd", .loss = "dice", .metrics = {"dice"}});
  own.save(folder.path("own.keras"));
  const Tensor x = floats({1, 2, 1}, {1, 3});
  for (const Model& model : {Model(own), load_model(folder.path("own.keras"))}) {
    CHECK_CLOSE(model.predict(x), x + 1);
    Logs logs = model.evaluate(x, ops::zeros_like(x));
    CHECK_EQ(logs["loss"], 3);
    CHECK_EQ(logs["dice"], 3);
  }
  CHECK_CLOSE(model_from_json(sequential_json("2, 1", R"({"class_name": "LSTM"})")).predict(x), x + 1);

  // The built-in classes still serve under their C++ names.
  const Sequential builtin{Input({2, 1}), Bidirectional(LSTM(1))};
  builtin.compile({.optimizer = "sgd", .loss = Dice()});
  builtin.save(folder.path("builtin.keras"));
  const Model again = load_model(folder.path("builtin.keras"));
  const Tensor y = builtin.predict(x);
  CHECK_CLOSE(again.predict(x), y);
  const double both = ops::sum(y).item();
  CHECK_EQ(again.evaluate(x, ops::ones({1, 2}))["loss"], doctest::Approx(1 - 2 * both / (2 + both)));

  for (const char* name : {"kld", "logcosh", "cosine", "Tversky"}) {
    register_loss(name, [](const Tensor& /*y_true*/, const Tensor& y_pred) { return ops::sum(0 * y_pred, -1) + 7; });
    own.compile({.optimizer = "sgd", .loss = name, .metrics = {name}});
    for (const auto& log : model_from_json(own.to_json()).evaluate(x, x)) CHECK_EQ(log.second, 7);
  }

  CHECK_ERROR(register_layer("Dense", [make](const Config& /*config*/) { return make(); }), "built in");
}
