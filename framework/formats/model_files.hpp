// How `load_model` and `Model::save`, which are part of tarn::framework, reach the formats of tarn::io.
#pragma once

#include <tarn/model.hpp>

#include "backends/support/files/files.hpp"

namespace tarn {

/// A model's file, or its bytes in memory.
struct ModelSource {
  std::string path{};
  std::optional<std::string_view> bytes{};

  /// At most the first `limit` bytes.
  std::string start(int64_t limit) const {
    return bytes ? std::string(bytes->substr(0, limit)) : read_start(path, limit);
  }
  /// Where the files lie that it refers to. Nothing in memory.
  std::optional<std::string> folder() const {
    return bytes ? std::nullopt : std::optional(std::filesystem::path(path).parent_path().string());
  }
};

enum class ModelFormat { archive, hdf5, onnx, safetensors, hub_folder, text };

struct IoFormats {
  /// For the first three formats.
  Model (*load)(const ModelSource& source, ModelFormat format, const LoadOptions& options);
  /// For the first two. It gives the names of the weights that it skipped.
  std::vector<std::string> (*load_weights)(const Model& model, const std::string& path, ModelFormat format,
                                           const LoadWeightsOptions& options);
  /// False if the shards that a TensorFlow.js manifest names are not in the folder.
  bool (*load_shards)(const Model& model, const Config& manifest, const std::string& folder);
  void (*save_archive)(const Model& model, const std::string& path, const SaveOptions& options);
  void (*save_weights)(const Model& model, const std::string& path, const SaveOptions& options);
};

/// The optimizer's variables in the order of Keras's files; none if the model has no optimizer that tarn can run.
Variables optimizer_state(const Model& model);

}  // namespace tarn

/// Defined in tarn::io. Its address is null in a program that does not link that.
extern "C" [[gnu::weak]] const tarn::IoFormats tarn_io_formats;
