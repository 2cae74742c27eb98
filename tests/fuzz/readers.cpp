#include "tests/fuzz/readers.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <tarn/pretrained.hpp>
#include <tarn/tarn.hpp>
#include <tarn/tasks.hpp>

#include <fstream>
#include <sstream>
#include <stdexcept>

#include "framework/formats/keras/weights.hpp"
#include "framework/formats/onnx/import.hpp"
#include "framework/formats/zip_file.hpp"

namespace tarn::testing {
namespace {

constexpr int64_t most_elements = 20'000;

/// The path of a file in memory, which the next call overwrites.
std::string file_of(const std::string& bytes) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// A model may rightly be huge, so only a small one is run.
bool is_small(const Model& model) {
  bool holds = model.built() && model.count_params() < most_elements;
  for (const Layer& layer : model.layers()) {
    holds = holds && !layer.class_name().starts_with("Sequential") && layer.class_name() != "Functional";
    if (!holds || layer.class_name() == "InputLayer") continue;
    const Shape shape = model.output_of(layer.name()).shape();
    holds = shape.rank() > 0 && shape.from(1).is_known() && shape.from(1).size() < most_elements && shape[0] == unknown;
  }
  for (const TensorSpec& spec : model.input_specs())
    holds = holds && spec.shape.from(1).is_known() && spec.shape.from(1).size() < most_elements;
  return holds;
}

void use(const Model& model) {
  std::ostringstream summary;
  model.summary(summary);
  model_from_json(model.to_json());
  if (!is_small(model)) return;
  Tensors inputs;
  for (const TensorSpec& spec : model.input_specs()) inputs.push_back(ops::ones(spec.shape.with(0, 1), spec.dtype));
  model.predict(inputs);
  GradientTape tape;
  for (Tensor& input : inputs) tape.watch(input = input.to(DType::float32));
  tape.gradient(model.call(inputs, {.training = true})[0], inputs);
}

/// The model's own weight file, where each three bytes of `edits` drop, rename, reshape or retype one dataset.
std::string edited_weights(const Model& model, std::string_view edits) {
  std::vector<std::pair<std::string, Tensor>> datasets;
  {
    const Hdf5Reader file = Hdf5Reader::from_bytes(weight_tree_bytes(model));
    for (const std::string& name : file.datasets()) datasets.emplace_back(name, file.read(name, DType::float32));
  }
  for (edits = edits.substr(0, 24); edits.size() >= 3 && !datasets.empty(); edits.remove_prefix(3)) {
    const auto number = [&](int place) { return static_cast<uint8_t>(edits[place]); };
    auto& [name, values] = datasets[number(1) % datasets.size()];
    switch (number(0) % 6) {
      case 0: datasets.erase(datasets.begin() + static_cast<int>(number(1) % datasets.size())); break;
      case 1: name[number(2) % name.size()] = "0_/\\a"[number(0) / 6 % 5]; break;
      case 2: name += std::to_string(number(2)); break;
      case 3: values = ops::ones({number(2) % 5, number(2) / 5}); break;
      case 4: values = -ops::transpose(values.to(DType::float32)) * number(2); break;
      default: values = values.to(static_cast<DType>(number(2) % 6));
    }
  }
  return hdf5_bytes({}, datasets);
}

/// An archive as it is, or one made from a config, metadata and edits to the weights, with zero bytes between.
/// Mutations seldom survive a zip's checksums, and damage inside HDF5 data would test that library and not tarn.
std::string archive_of(const std::string& bytes) {
  if (bytes.starts_with("PK")) return bytes;
  std::istringstream parts(bytes);
  std::string config, metadata, edits;
  for (std::string* part : {&config, &metadata, &edits}) std::getline(parts, *part, '\0');
  const Model model = model_from_json(config);
  if (model.built() && model.count_params() > most_elements) throw Error("the model is too large to try");
  return zip_bytes(
      {{"config.json", config}, {"metadata.json", metadata}, {"model.weights.h5", edited_weights(model, edits)}});
}

}  // namespace

void feed_reader(const std::string& reader, const std::string& bytes) {
  if (reader == "config") return use(model_from_json(bytes));
  if (reader == "archive") return use(load_model(file_of(archive_of(bytes))));
  if (reader == "onnx") return use(import_onnx({.bytes = bytes}, {}));
  if (reader == "safetensors") {
    for (const auto& [name, tensor] : load_safetensors(file_of(bytes)).tensors) tensor.to_vector<double>();
    use(load_model(file_of(bytes)));
  } else if (reader == "idx" || reader == "npy") {
    (reader == "idx" ? load_idx : load_npy)(file_of(bytes)).to_vector<double>();
  } else if (reader == "image") {
    load_image(file_of(bytes), {.height = 5, .width = 7});
    load_mask(file_of(bytes));
  } else if (reader == "csv") {
    const std::optional<Dataset> data = open_dataset(file_of(bytes), {.class_count = 3}).training;
    if (data) data->get(0, data->size());
  } else {
    throw std::invalid_argument("there is no reader " + reader);
  }
}

}  // namespace tarn::testing
