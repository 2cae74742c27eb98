// layer_cases.json, in which "#" in a class name stands for each of its ranks. "shape" is that of a sample of each
// input, and "shapes" lists one for each.
#pragma once

#include <algorithm>

#include "backends/support/fail.hpp"
#include "tests/support/support.hpp"

namespace tarn::testing {

struct LayerCase {
  Config description;
  Tensors inputs;

  std::string title() const { return description.dump(); }
};

inline LayerCase layer_case(const Config& entry, int64_t rank) {
  std::string class_name = entry["class"].as_string();
  std::replace(class_name.begin(), class_name.end(), '#', static_cast<char>('0' + rank));
  const Shape sizes = Shape{7, 6, 5}.slice(0, static_cast<int>(rank));
  Shape sample = entry["config"]["data_format"] == "channels_first" ? join({4}, sizes) : join(sizes, {4});
  if (entry.contains("shape")) from_config(entry["shape"], sample);

  LayerCase result{Config::object({{"class_name", class_name}, {"config", entry["config"]}}), {}};
  std::vector<Shape> samples(entry.contains("inputs") ? entry["inputs"].as_integer() : 1, sample);
  if (entry.contains("shapes")) from_config(entry["shapes"], samples);
  for (const Shape& shape : samples) result.inputs.push_back(noise(join({3}, shape), std::ssize(result.inputs)));
  if (entry.contains("indices")) {
    result.inputs.back() = random::uniform(join({3}, sample), {.maxval = 5, .seed = 9}).to(DType::int64);
  }
  return result;
}

inline std::vector<LayerCase> layer_cases() {
  std::vector<LayerCase> cases;
  const Config entries = Config::parse(contents_of(source_path("tests/layers/layer_cases.json")));
  for (const Config& entry : entries.items()) {
    std::vector<int64_t> ranks{2};
    if (entry["class"].as_string().find('#') != std::string::npos) ranks = {1, 2, 3};
    if (entry.contains("ranks")) from_config(entry["ranks"], ranks);
    for (const int64_t rank : ranks) cases.push_back(layer_case(entry, rank));
  }
  return cases;
}

}  // namespace tarn::testing
