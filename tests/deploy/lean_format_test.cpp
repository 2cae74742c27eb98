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

TEST_CASE("weights follow the names that a user gave, with their optimizer's state, but not automatic names") {
  const auto two_branches = [](const std::string& first, const std::string& second) {
    const Symbol x = Input({3});
    Model model({x}, {Dense({.units = 2, .name = first})(x), Dense({.units = 2, .name = second})(x)});
    model.compile({.optimizer = Adam({.learning_rate = 0.1}), .loss = "mse"});
    return model;
  };
  const Tensor x = noise({4, 3}, 1);
  const Tensors y{noise({4, 2}, 2), noise({4, 2}, 3)};
  const TemporaryFolder folder;
  const auto check = [&](const std::string& first, const std::string& second, size_t place_of_first) {
    const Model saved = two_branches(first, second);
    saved.train_on_batch(x, y);
    saved.save(folder.path("m.safetensors"));
    const Model swapped = two_branches(second, first);
    swapped.load_weights(folder.path("m.safetensors"));
    saved.train_on_batch(x, y);
    swapped.train_on_batch(x, Tensors{y[place_of_first], y[1 - place_of_first]});
    CHECK_CLOSE(swapped.predict(Tensors{x})[place_of_first], saved.predict(Tensors{x})[0], 1e-6);
  };
  check("left", "right", 1);
  check("dense1", "dense2", 1);
  check("dense", "dense_1", 0);
}

TEST_CASE("weights of another kind are refused, and stray tensors are named") {
  const TemporaryFolder folder;
  const std::string path = folder.path("m.safetensors");
  Sequential{Input({5, 5, 2}), Conv2D({.filters = 2, .kernel_size = 3, .name = "c"})}.save(path);
  const Sequential transposed{Input({5, 5, 2}), Conv2DTranspose({.filters = 2, .kernel_size = 3})};
  CHECK_ERROR(transposed.load_weights(path), "Conv2DTranspose", "'c/kernel' of a Conv2D");

  Safetensors contents = load_safetensors(path);
  contents.tensors["stray"] = ops::zeros({1});
  save_safetensors(path, contents);
  CHECK_CONTAINS(load_model(path).warnings().at(0), "stray");
  contents.tensors["c/kernel"] = contents.tensors["c/kernel"].to(DType::int32);
  save_safetensors(path, contents);
  CHECK_ERROR(load_model(path), "'c/kernel' holds integers");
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
