#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// Its inner layers get other automatic names each time, and two of its weights have one name.
class Bottleneck final : public LayerImpl {
 public:
  Bottleneck()
      : body_(add_layer("body",
                        Sequential{Dense({.units = 2, .use_bias = false}), Dense({.units = 4, .use_bias = false})})) {}
  std::string class_name() const override { return "Bottleneck"; }
  void build(const Specs& /*inputs*/) override {
    first_ = add_weight({.name = "gain", .shape = {4}});
    second_ = add_weight({.name = "gain", .shape = {4}});
  }
  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    return {body_(inputs[0], options) * first_ + second_};
  }

 private:
  Layer body_;
  Variable first_;
  Variable second_;
};

std::string joined_paths(const Layer& layer) {
  std::string text;
  for (const NamedWeight& weight : layer.named_weights()) text += weight.path + " ";
  return text;
}

}  // namespace

TEST_CASE("weight paths are unique, follow weights(), and survive saving") {
  register_layer("Bottleneck", [](const Config& /*config*/) { return Layer(std::make_shared<Bottleneck>()); });
  const Layer block(std::make_shared<Bottleneck>());
  const Layer shared = Dense({.units = 4, .use_bias = false, .name = "shared"});
  const Sequential encoder({Input({4}), Dense({.units = 4, .name = "fc"}), shared}, "encoder");
  const Input x({4});
  const Model model(x, Dense({.units = 1, .name = "fc"})(block(shared(encoder(x)))));

  const std::string in_block = block.name() + "/";
  CHECK_EQ(joined_paths(model), "encoder/fc/kernel encoder/fc/bias encoder/shared/kernel " + in_block + "gain " +
                                    in_block + "gain_1 " + in_block + "body/dense/kernel " + in_block +
                                    "body/dense_1/kernel fc/kernel fc/bias ");
  Variables variables;
  for (const NamedWeight& weight : model.named_weights()) variables.push_back(weight.variable);
  CHECK(variables == model.weights());

  const TemporaryFolder folder;
  model.save(folder.path("model.keras"));
  const Model loaded = load_model(folder.path("model.keras"));
  CHECK_EQ(joined_paths(loaded), joined_paths(model));
  for (const NamedWeight& weight : model.named_weights()) CHECK_CLOSE(loaded.weight(weight.path), weight.variable, 0);
}

TEST_CASE("a weight that is not found gets a suggestion") {
  const Layer dense = Dense({.units = 2, .name = "fc"});
  CHECK_ERROR(dense.weight("kernel"), "build it first");
  const Sequential model{Input({3}), dense};
  CHECK(dense.weight("kernel") == model.weight("fc/kernel"));
  CHECK_ERROR(dense.weight("kernal"), "layer 'fc'", "did you mean 'kernel'");
  CHECK_ERROR(model.weight("bias"), "did you mean 'fc/bias'");
  CHECK_ERROR(dense.weight("gamma"), "its weights are kernel, bias");
}
