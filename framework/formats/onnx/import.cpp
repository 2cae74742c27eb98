#include "framework/formats/onnx/import.hpp"

#include "backends/support/files/files.hpp"
#include "framework/formats/onnx/model_builder.hpp"
#include "framework/models/data_facts.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

onnx::GraphFile graph_file_at(const ModelSource& source) {
  // Protobuf's own limit. A larger model keeps its weights as external data.
  constexpr int64_t most_bytes = INT32_MAX;
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(source.path, error);
  if (!error && size > most_bytes) fail("the file has {} bytes, and an ONNX file holds at most 2 GB", size);
  return onnx::read_graph_file(source.start(most_bytes), source.folder());
}

}  // namespace

Model import_onnx(const ModelSource& source, const LoadOptions& options) {
  if (!options.replacements.empty()) fail("layers cannot be replaced in an ONNX file; export it to .keras first");
  const onnx::ProbedGraph graph(graph_file_at(source), options.input_shapes);
  Model model = onnx::ModelBuilder(graph).build();
  if (!graph.mixing.empty()) {
    const int64_t batch = model.input_specs()[0].shape[0];
    warn(batch == unknown ? graph.mixing + ", so a prediction takes all its data at once"
                          : fmt::format("{}, so the batch size stays {}", graph.mixing, batch));
  }
  if (const auto facts = graph.file.metadata.find(data_facts_key); facts != graph.file.metadata.end()) {
    model.set_data_facts(in_context(facts->first, [&] { return data_facts_from(Config::parse(facts->second)); }));
  }
  return model;
}

}  // namespace tarn
