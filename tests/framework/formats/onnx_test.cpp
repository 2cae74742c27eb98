// ONNX files in and out. make_pretrained_files.py wrote those that come from PyTorch.
#include <tarn/keras.hpp>

#include <filesystem>

#include "backends/support/fail.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

std::string onnx_file(const std::string& name) { return source_path("tests/framework/files/pretrained/" + name); }

void check_onnx_round_trip(const std::filesystem::path& folder) {
  const Config facts = Config::parse(contents_of(folder / "case.json"));
  Model model = load_model(folder / facts["model"].as_string());
  if (facts.contains("weights")) model.load_weights(folder / facts["weights"].as_string());
  const auto arrays = [&](const char* name, size_t count) {
    Tensors all;
    while (all.size() < count) all.push_back(load_npy(folder / fmt::format("{}{}.npy", name, all.size())));
    return all;
  };
  const TemporaryFolder scratch;
  model.export_onnx(scratch.path("model.onnx"));
  const Tensors got = load_model(scratch.path("model.onnx")).predict(arrays("x", model.inputs().size()));
  const Tensors expected = arrays("before", model.outputs().size());
  REQUIRE_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) CHECK_CLOSE(got[i], expected[i], 5e-5);
}

}  // namespace

TEST_CASE("a CNN that PyTorch exported at a batch of 1 gives its results and gradients at a batch of 3") {
  const NamedTensors values = load_safetensors(onnx_file("values.safetensors")).tensors;
  const Model model = load_model(onnx_file("cnn.onnx"));
  CHECK(model.warnings().empty());
  CHECK_EQ(model.get_layer("norm").class_name(), "BatchNormalization");
  CHECK_CLOSE(model.predict(values.at("x")), values.at("y"), 1e-5);

  const Tensor& x = values.at("x");
  GradientTape tape;
  tape.watch(x);
  CHECK_CLOSE(tape.gradient(ops::sum(ops::square(model(x))), x), values.at("gradient"), 1e-5);

  const TemporaryFolder folder;
  model.save(folder.path("saved.keras"));
  CHECK_CLOSE(load_model(folder.path("saved.keras")).predict(x), values.at("y"), 1e-5);
}

TEST_CASE("a strided view that keeps every element in its place leaves the batch free") {
  const Tensor x = noise({3, 2}, 1);
  CHECK_CLOSE(load_model(onnx_file("strided_view.onnx")).predict(x), x, 0);
}

TEST_CASE("another size than the exported one is warned of") {
  const Model model = load_model(onnx_file("cnn.onnx"), {.input_shapes = {{3, 7, 7}}});
  REQUIRE_EQ(model.warnings().size(), 1);
  CHECK_CONTAINS(model.warnings()[0], "(3, 8, 8)", "keeps its old value");
}

TEST_CASE("every model from Keras keeps Keras's numbers through export to ONNX and import") {
  for (const auto& entry : std::filesystem::directory_iterator(source_path("tests/conformance/models"))) {
    INFO(entry.path().filename().string());

    CHECK_NOTHROW(check_onnx_round_trip(entry.path()));
  }
}

TEST_CASE("free sizes stay free in ONNX, or the op that needs them fixed is named") {
  const TemporaryFolder folder;
  const Sequential model{
      Input({unknown, unknown, 2}), Conv2D({.filters = 3, .kernel_size = 3, .strides = 2, .padding = "same"}),
      MaxPooling2D({.pool_size = 2}), UpSampling2D({.size = 3, .interpolation = "bilinear"}), GlobalAveragePooling2D()};
  model.export_onnx(folder.path("free.onnx"));
  const Model imported = load_model(folder.path("free.onnx"));
  for (const Tensor& x : {noise({2, 9, 12, 2}, 1), noise({1, 16, 7, 2}, 2)}) {
    CHECK_CLOSE(imported.predict(x), model.predict(x), 1e-5);
  }

  const Sequential cubic{Input({unknown, unknown, 1}), Resizing({.height = 4, .width = 4, .interpolation = "bicubic"})};
  CHECK_ERROR(cubic.export_onnx(folder.path("cubic.onnx")), "resample", "--input-shape");
}

TEST_CASE("a bad ONNX file is refused with its cause") {
  CHECK_ERROR(load_model(onnx_file("unsupported.onnx")), "Det", "Loop (control flow)", "QuantizeLinear (quantized");
  CHECK_ERROR(load_model(onnx_file("cycle.onnx")), "cycle");
  CHECK_ERROR(load_model(onnx_file("oversized.onnx")), "initializer 'w'");
  CHECK_ERROR(load_model(onnx_file("outside.onnx")), "outside the model's folder");

  const TemporaryFolder folder;
  const std::string whole = contents_of(onnx_file("cnn.onnx"));
  for (const size_t length : {size_t{12}, whole.size() / 2, whole.size() - 3}) {
    CHECK_ERROR(load_model(folder.write("cut.onnx", whole.substr(0, length))), "cut off");
  }
}
