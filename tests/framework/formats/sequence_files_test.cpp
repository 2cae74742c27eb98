// What only Keras 2, or Keras on TensorFlow, can save. The files are made here.
#include <tarn/keras.hpp>

#include "backends/support/fail.hpp"
#include "framework/formats/keras/hdf5_file.hpp"
#include "framework/formats/zip_file.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("Keras 2's merging layers show a step only if all their inputs do") {
  for (const std::string merge : {"Add", "Concatenate"}) {
    const Model model = model_from_json(
        R"({"keras_version": "2.15.0", "class_name": "Functional", "config": {"layers": [
      {"name": "x", "class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [null, 3, 1]}, "inbound_nodes": []},
      {"name": "m", "class_name": "Masking", "config": {"name": "m"}, "inbound_nodes": [[["x", 0, 0, {}]]]},
      {"name": "both", "class_name": ")" +
        merge + R"(", "config": {"name": "both"}, "inbound_nodes": [[["m", 0, 0, {}], ["x", 0, 0, {}]]]},
      {"name": "mean", "class_name": "GlobalAveragePooling1D", "config": {"name": "mean"}, "inbound_nodes": [[["both", 0, 0, {}]]]}],
      "input_layers": [["x", 0, 0]], "output_layers": [["mean", 0, 0]]}})");
    for (const Model& opened : {model, model_from_json(model.to_json())}) {
      CHECK_EQ(ops::sum(opened.predict(floats({1, 3, 1}, {2, 0, 4}))).item(), 6);
    }
  }
}

TEST_CASE("an IntegerLookup takes its vocabulary from the archive's assets") {
  const TemporaryFolder folder;
  const std::string config = sequential_json("3", R"({"class_name": "IntegerLookup", "config": {"vocabulary": null}})");
  const std::string weights = hdf5_bytes({"vars"}, {});
  const std::string path =
      folder.write("model.keras", zip_bytes({{"config.json", config},
                                             {"model.weights.h5", weights},
                                             {"assets/layers/integer_lookup/vocabulary.txt", "-1\n40\n7"}}));
  CHECK_CLOSE(load_model(path).predict(floats({1, 3}, {7, 40, 5})), integers({1, 3}, {2, 1, 0}));
}

TEST_CASE("a layer that replaces a Lambda warns if it keeps a mask") {
  const std::string json =
      sequential_json("3, 1", R"({"class_name": "Masking"}, {"class_name": "Lambda", "config": {"name": "twice"}})");
  const Model model = model_from_json(json, {.replacements = {{"twice", Rescaling(2, {.name = "twice"})}}});
  CHECK_CONTAINS(comma_separated(model.warnings()), "'twice'", "passes masks on");
}
