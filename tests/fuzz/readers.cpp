#include "tests/fuzz/readers.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <tarn/tarn.hpp>

#include <fstream>
#include <sstream>
#include <stdexcept>

#include "framework/io/zip_file.hpp"

namespace tarn::testing {
namespace {

/// The path of a file in memory, which the next call overwrites.
std::string file_of(const std::string& bytes) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// A model may rightly be huge, so only a small one is run.
bool is_small(const Model& model) {
  constexpr int64_t most = 20'000;
  bool holds = model.built() && model.count_params() < most;
  for (const Layer& layer : model.layers()) {
    holds = holds && !layer.class_name().starts_with("Sequential") && layer.class_name() != "Functional";
    if (!holds || layer.class_name() == "InputLayer") continue;
    const Shape shape = model.output_of(layer.name()).shape();
    holds = shape.rank() > 0 && shape.from(1).is_known() && shape.from(1).size() < most && shape[0] == unknown;
  }
  for (const TensorSpec& spec : model.input_specs())
    holds = holds && spec.shape.from(1).is_known() && spec.shape.from(1).size() < most;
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
}

/// Mutations seldom survive a zip's checksums, so a config, a zero byte and weights are also packed here.
std::string archive_of(const std::string& bytes) {
  const size_t end = bytes.find('\0');
  if (bytes.starts_with("PK") || end == std::string::npos) return bytes;
  const std::string_view all = bytes;
  return zip_bytes({{"config.json", all.substr(0, end)}, {"model.weights.h5", all.substr(end + 1)}});
}

}  // namespace

void feed_reader(const std::string& reader, const std::string& bytes) {
  if (reader == "config") return use(model_from_json(bytes));
  if (reader == "archive") return use(load_model(file_of(archive_of(bytes))));
  if (reader == "idx" || reader == "npy") {
    (reader == "idx" ? load_idx : load_npy)(file_of(bytes)).to_vector<double>();
  } else if (reader == "csv") {
    const std::optional<Dataset> data = open_dataset(file_of(bytes), {.class_count = 3}).training;
    if (data) data->get(0, data->size());
  } else {
    throw std::invalid_argument("there is no reader " + reader);
  }
}

}  // namespace tarn::testing
