// Weights from PyTorch, and fine-tuning. make_pretrained_files.py wrote the files.
#include <tarn/keras.hpp>

#include <filesystem>

#include "tests/support/workspace.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

std::string torch_file(const std::string& name) { return source_path("tests/framework/files/pretrained/" + name); }

/// The CNN of those files, channels-last.
Model torch_cnn(int64_t classes) {
  return Sequential{Input({8, 8, 3}),
                    ZeroPadding2D({.padding = 1}),
                    Conv2D({.filters = 4, .kernel_size = 3, .strides = 2, .name = "conv"}),
                    BatchNormalization({.epsilon = 1e-5, .name = "norm"}),
                    ReLU({.max_value = 6}),
                    AveragePooling2D({.pool_size = 3, .strides = 2, .padding = 1, .ceil_mode = true}),
                    Flatten(),
                    Dense({.units = classes, .name = "fc"})};
}

double largest_change(const Tensor& a, const Tensor& b) { return ops::max(ops::abs(a - b)).item<double>(); }

}  // namespace

TEST_CASE("safetensors files keep their values, and floats of 16 bits round as in PyTorch") {
  const NamedTensors values = load_safetensors(torch_file("values.safetensors")).tensors;
  const TemporaryFolder folder;
  const Safetensors contents{{{"thirds", floats({3}, {1.0F / 3, -2e4F, 6e-8F})}, {"steps", integers({1, 2}, {-1, 7})}},
                             {{"note", "\"quoted\""}}};
  for (const std::string type : {"float16", "bfloat16"}) {
    CHECK_CLOSE(values.at(type), values.at(type + "_widened"), 0);
    save_safetensors(folder.path("own.safetensors"), contents, {.float_type = type});
    const Safetensors read = load_safetensors(folder.path("own.safetensors"));
    CHECK_CLOSE(read.tensors.at("thirds"), values.at(type + "_widened"), 0);
    CHECK_CLOSE(read.tensors.at("steps"), contents.tensors.at("steps"), 0);
    CHECK(read.metadata == contents.metadata);
  }
  const std::string whole = contents_of(torch_file("cnn.safetensors"));
  CHECK_ERROR(load_safetensors(folder.write("cut.safetensors", whole.substr(0, whole.size() - 5))), "cut.safetensors");
}

TEST_CASE("a state dictionary gives PyTorch's results, and what does not fit is listed") {
  const NamedTensors values = load_safetensors(torch_file("values.safetensors")).tensors;
  const Model model = torch_cnn(5);
  model.load_weights(torch_file("cnn.safetensors"));
  CHECK_CLOSE(model.predict(ops::transpose(values.at("x"), {0, 2, 3, 1})), values.at("y"), 1e-5);

  NamedTensors state = load_safetensors(torch_file("cnn.safetensors")).tensors;
  state["extra"] = state.at("conv.bias");
  state.erase("conv.bias");
  CHECK_ERROR(load_state_dict(model, state), "missing: conv.bias", "unused: extra");
  const StateDictReport report = load_state_dict(torch_cnn(2), state, {.strict = false, .skip_mismatch = true});
  CHECK(report.missing == std::vector<std::string>{"conv.bias"});
  CHECK(report.unused == std::vector<std::string>{"extra"});
  CHECK(report.skipped == std::vector<std::string>{"fc.weight", "fc.bias"});
}

TEST_CASE("the ready architectures have as many trainable weights as timm's") {
  using namespace applications;
  const auto count = [](const Model& model) {
    int64_t total = 0;
    for (const Variable& weight : model.trainable_weights()) total += weight.shape().size();
    return total;
  };
  CHECK_EQ(count(ResNet18()), 11'689'512);
  CHECK_EQ(count(ResNet34()), 21'797'672);
  CHECK_EQ(count(ResNet50()), 25'557'032);
  CHECK_EQ(count(MobileNetV2()), 3'504'872);
  CHECK_EQ(count(MobileNetV3Small()), 2'542'856);
  CHECK_EQ(count(MobileNetV3Large()), 5'483'032);
  CHECK_EQ(count(EfficientNetB0()), 5'288'548);
}

TEST_CASE("frozen epochs equal training with the base frozen, and later ones train all but the statistics") {
  const Tensor x = noise({12, 8, 8, 3}, 1);
  const Tensor y = noise({12, 2}, 2);
  const auto fresh = [] {
    set_random_seed(0);
    Model model = torch_cnn(5);
    model.load_weights(torch_file("cnn.safetensors"));
    return with_new_head(model, 2);
  };
  const auto train = [&](const Model& model, int64_t epochs, std::optional<int64_t> freeze_epochs) {
    model.compile({.optimizer = SGD({.learning_rate = 0.01}), .loss = "mse"});
    model.fit(x, y, {.epochs = epochs, .batch_size = 4, .shuffle = false, .freeze_epochs = freeze_epochs});
    return model.get_weights();
  };
  const Model by_hand = fresh();
  for (const char* name : {"conv", "norm"}) by_hand.get_layer(name).set_trainable(false);
  const Tensors expected = train(by_hand, 2, {});
  const Tensors frozen = train(fresh(), 2, 2);
  for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(frozen[i], expected[i], 1e-5);

  const Model model = fresh();
  const Tensors unfrozen = train(model, 3, 2);
  CHECK_EQ(model.compile_options()->optimizer.learning_rate(), doctest::Approx(0.01));
  for (size_t i = 0; i < unfrozen.size(); ++i) {
    const bool is_statistic = model.named_weights()[i].path.find("moving") != std::string::npos;
    CHECK_EQ(largest_change(unfrozen[i], frozen[i]) == 0, is_statistic);
  }
}

TEST_CASE_FIXTURE(TrainingFolder, "fine-tuning resumes in either stage, and saves without the optimizer") {
  const std::string tune = train + "--new-head --freeze-epochs 2 --optimizer adam --learning-rate 0.01 ";
  REQUIRE_EQ(run_tarn(*this, tune + "--epochs 4 --output whole.keras").status, 0);
  for (const char* epochs : {"1", "3", "4"}) {
    const std::string flags = "--checkpoint-dir kept --resume --no-optimizer --output parts.keras --epochs ";
    REQUIRE_EQ(run_tarn(*this, tune + flags + epochs).status, 0);
  }
  CHECK_CLOSE(weights_in("parts.keras"), weights_in("whole.keras"), 0);
  CHECK(std::filesystem::file_size(path("parts.keras")) < std::filesystem::file_size(path("whole.keras")));
}

TEST_CASE("Grad-CAM behind global pooling is the class's own sum of the feature maps") {
  const Sequential features{Input({5, 6, 2}), Conv2D({.filters = 4, .kernel_size = 2, .activation = "relu"})};
  const Layer head = Dense({.units = 3, .activation = "softmax"});
  const Model model(features.inputs(), head(GlobalAveragePooling2D()(features.outputs()[0])));
  const Tensor x = noise({2, 5, 6, 2}, 1);
  head.weights()[0].assign(noise({4, 3}, 2) + 1);
  const Tensor sum = ops::relu(ops::sum(features.predict(x) * ops::transpose(head.weights()[0])[{1}], -1));
  CHECK_CLOSE(grad_cam(model, x, 1), sum / ops::max(sum, {1, 2}, true), 1e-5);
}
