#include "tests/deploy/models.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

Model from_bytes(const std::string& bytes) { return load_model_from_memory(bytes.data(), bytes.size()); }

/// A safetensors file: the header's length in 8 bytes, the header, and the data.
std::string with_header(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

}  // namespace

TEST_CASE("a model learns, is saved lean, and resumes as if it had not stopped") {
  set_random_seed(1);
  const Model model = small_classifier();
  const Tensor x = pixels_for(model, 16);
  const Tensor y = ops::mod(ops::arange(16), 4);
  model.compile({.optimizer = Adam({.learning_rate = 0.01}), .loss = "sparse_categorical_crossentropy"});
  model.set_data_facts({.class_names = {"ash", "birch", "c\"edar", "dogwood"}});
  const History history = model.fit(x, y, {.epochs = 25, .batch_size = 16, .shuffle = false});
  CHECK_LT(history["loss"].back(), history["loss"].front() / 2);

  const TemporaryFolder folder;
  model.save(folder.path("m.safetensors"));
  const Model loaded = load_model(folder.path("m.safetensors"));
  CHECK(loaded.warnings().empty());
  CHECK_EQ(loaded.data_facts().class_names, model.data_facts().class_names);
  CHECK_CLOSE(loaded.predict(x), model.predict(x), 0);
  for (const Model& each : {model, loaded}) each.fit(x, y, {.epochs = 2, .batch_size = 16, .shuffle = false});
  CHECK_CLOSE(loaded.predict(x), model.predict(x), 0);
}

TEST_CASE("every layer survives the lean format") {
  const TemporaryFolder folder;
  for (const LayerCase& entry : layer_cases()) {
    INFO(entry.title());
    const Model model = model_of(entry);
    model.save(folder.path("m.safetensors"));
    const Model loaded = load_model(folder.path("m.safetensors"));
    CHECK_EQ(loaded.to_json(), model.to_json());
    REQUIRE_EQ(loaded.weights().size(), model.weights().size());
    for (size_t i = 0; i < model.weights().size(); ++i) CHECK_CLOSE(loaded.weights()[i], model.weights()[i], 0);
  }
}

TEST_CASE("the weights lie under their paths, and load into a model with other names") {
  const Model model = small_classifier();
  const TemporaryFolder folder;
  model.save(folder.path("m.safetensors"));
  const NamedTensors stored = load_safetensors(folder.path("m.safetensors")).tensors;
  for (const NamedWeight& weight : model.named_weights()) CHECK_CLOSE(stored.at(weight.path), weight.variable, 0);
  const Model other = small_classifier();
  other.load_weights(folder.path("m.safetensors"));
  CHECK_CLOSE(other.predict(pixels_for(model)), model.predict(pixels_for(model)), 0);
}

TEST_CASE("a cut-off, foreign or newer file is named as that") {
  const TemporaryFolder folder;
  small_classifier().save(folder.path("m.safetensors"));
  const std::string whole = contents_of(folder.path("m.safetensors"));
  for (const size_t length : {size_t{5}, size_t{100}, whole.size() - 1}) {
    CAPTURE(length);
    CHECK_ERROR(load_model(folder.write("cut.safetensors", whole.substr(0, length))), "cut.safetensors", "cut off");
  }
  const std::string foreign = with_header(R"({"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})", "abcd");
  CHECK_ERROR(from_bytes(foreign), "weights but no model");
  CHECK_ERROR(from_bytes(with_header(R"({"__metadata__":{"tarn_format_version":"2"}})", "")), "format 2", "up to 1");
  CHECK_ERROR(load_model_from_memory(nullptr, 4), "null pointer");
  CHECK_ERROR(from_bytes(""), "empty");
}

TEST_CASE("each kind of model file loads from memory" * doctest::skip(TARN_IS_CORE_ONLY != 0)) {
  const Model model = small_classifier();
  const TemporaryFolder folder;
  model.save(folder.path("m.safetensors"));
  model.save(folder.path("m.keras"));
  model.export_onnx(folder.path("m.onnx"));
  for (const char* name : {"m.safetensors", "m.keras", "m.onnx"}) {
    CAPTURE(name);
    const Model loaded = from_bytes(contents_of(folder.path(name)));
    CHECK_CLOSE(loaded.predict(pixels_for(model)), model.predict(pixels_for(model)), 1e-5);
  }
  CHECK_EQ(from_bytes(model.to_json()).count_params(), model.count_params());
}

TEST_CASE("what the build left out is an error that names the option" * doctest::skip(TARN_IS_CORE_ONLY == 0)) {
  const TemporaryFolder folder;
  CHECK_ERROR(small_classifier().save(folder.path("m.keras")), "TARN_WITH_HDF5");
  CHECK_ERROR(small_classifier().export_onnx(folder.path("m.onnx")), "TARN_WITH_PROTOZERO");
  CHECK_ERROR(load_image(source_path("tests/framework/files/rough.png")), "TARN_WITH_PNG");
}
