// One harness for every registered layer.
#include <set>

#include "tests/layers/layer_cases.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

Specs specs_of(const Tensors& tensors) {
  Specs specs;
  for (const Tensor& tensor : tensors) specs.push_back(tensor.spec());
  return specs;
}

/// In training, from the same weights and random state each time.
Tensors outputs_on(Device device, const Config& description, Tensors inputs) {
  set_random_seed(3);
  const Layer layer = layer_from_config(description);
  layer.to(device);
  for (Tensor& input : inputs) input = input.to(device);
  return layer.call(inputs, {.training = true});
}

}  // namespace

TEST_CASE("every registered layer has a case") {
  std::set<std::string> covered{"InputLayer", "OnnxOperator"};  // The tests of ONNX files cover the second.
  for (const LayerCase& entry : layer_cases()) covered.insert(entry.description["class_name"].as_string());
  for (const std::string& name : registered_layers()) CHECK_MESSAGE(covered.contains(name), name);
}

TEST_CASE("a config survives the round trip through JSON, and means the same") {
  for (const LayerCase& entry : layer_cases()) {
    INFO(entry.title());
    const Config saved = Config::parse(serialize_layer(layer_from_config(entry.description)).dump());
    const Layer again = layer_from_config(saved);
    CHECK(again.warnings().empty());
    CHECK_EQ(serialize_layer(again).dump(), saved.dump());
    CHECK_CLOSE(outputs_on("cpu", saved, entry.inputs)[0], outputs_on("cpu", entry.description, entry.inputs)[0], 0);
  }
}

TEST_CASE("inferred shapes are the computed ones, also with a free batch axis") {
  for (const LayerCase& entry : layer_cases()) {
    INFO(entry.title());
    const Layer layer = layer_from_config(entry.description);
    Specs inputs = specs_of(entry.inputs);
    Specs expected = specs_of(layer.call(entry.inputs));
    CHECK(layer.compute_output_specs(inputs) == expected);
    for (Specs* specs : {&inputs, &expected}) {
      for (TensorSpec& spec : *specs) spec.shape[0] = unknown;
    }
    CHECK(layer.compute_output_specs(inputs) == expected);
  }
}

TEST_CASE("every layer passes gradcheck") {
  for (const LayerCase& entry : layer_cases()) {
    INFO(entry.title());
    const Layer layer = layer_from_config(entry.description);
    const bool gives_floats = is_floating(layer.compute_output_specs(specs_of(entry.inputs))[0].dtype);
    const bool reads_floats = is_floating(entry.inputs[0].dtype()) || !layer.weights().empty();
    if (!gives_floats || !reads_floats) continue;
    const GradcheckReport report = gradcheck(layer, entry.inputs, {.samples = 3, .device = tested_device()});
    CHECK_MESSAGE(report.passed(), report);
  }
}

TEST_CASE("the tested device agrees with the reference") {
  for (const LayerCase& entry : layer_cases()) {
    INFO(entry.title());
    const Tensors expected = outputs_on("reference", entry.description, entry.inputs);
    const Tensors got = outputs_on(tested_device(), entry.description, entry.inputs);
    for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(got[i], expected[i], 1e-5);
  }
}
