// Files are told apart by their content, because Keras has written each format under each suffix.

#include <tarn/pretrained.hpp>

#include <filesystem>

#include "backends/support/arithmetic.hpp"
#include "backends/support/files/files.hpp"
#include "framework/formats/keras/vocabularies.hpp"
#include "framework/formats/keras/weights.hpp"
#include "framework/formats/onnx/graph_file.hpp"
#include "framework/formats/onnx/import.hpp"
#include "framework/formats/safetensors/hub_folder.hpp"
#include "framework/formats/safetensors/safetensors.hpp"
#include "framework/formats/zip_file.hpp"
#include "framework/models/data_facts.hpp"
#include "framework/models/model_config.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/config/json_text.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

enum class Format { archive, hdf5, onnx, safetensors, hub_folder, text };

/// Files that people take for models that tarn reads.
void refuse_foreign_format(const std::string& start) {
  constexpr const char* torch_advice =
      "which may run code and is never read. In Python, export the model with torch.onnx.export, or save its "
      "state_dict() with "
      "safetensors.torch.save_file";
  if (start.starts_with("PK\3\4") && start.find("data.pkl") != std::string::npos)
    fail("the file is PyTorch's archive of a pickle, {}", torch_advice);
  if (start.starts_with("\x80")) fail("the file is a pickle, {}", torch_advice);
  if (start.find("TFL3") == 4)
    fail("the file is a TensorFlow Lite model; convert it to ONNX with `python -m tf2onnx.convert --tflite`");
}

Format format_of(const std::string& path) {
  std::error_code error;
  if (std::filesystem::exists(std::filesystem::path(path) / "saved_model.pb", error)) {
    fail("the folder is a TensorFlow SavedModel, which tarn does not read; save the model as .keras or .h5");
  }
  if (std::filesystem::is_directory(path, error)) return Format::hub_folder;
  if (std::filesystem::is_fifo(path, error)) return Format::text;  // A pipe can be read only once.
  const std::string start = read_start(path, 512);
  if (start.starts_with("version https://git-lfs")) {
    fail("the file is a Git LFS pointer; fetch the real file with `git lfs pull`");
  }
  if (starts_like_safetensors(start)) return Format::safetensors;
  refuse_foreign_format(start);
  if (start.starts_with("PK\3\4")) return Format::archive;
  if (onnx::starts_like_onnx(start)) return Format::onnx;
  return start.starts_with(hdf5_signature) ? Format::hdf5 : Format::text;
}

void read_weights(const Model& model, const Hdf5Reader& file, LoadedValues& values, bool is_files_model = false) {
  require_weights(model);
  if (has_legacy_weights(file)) {
    read_legacy_weights(model, file, is_files_model, values);
  } else {
    read_weight_tree(model, file, values);
  }
}

void read_archive_weights(const Model& model, const ZipReader& archive, LoadedValues& values) {
  for (const char* store : {"model.weights.npz", "model.weights.json"}) {
    if (archive.has(store)) {
      fail("the weights are stored as {}, which is not supported; save it with Keras's defaults", store);
    }
  }
  // Room for float64 weights with five optimizer slots each, and for metrics and HDF5's own structures.
  constexpr int64_t bytes_per_param = 6 * sizeof(double);
  constexpr int64_t bytes_per_file = 64 << 20;
  constexpr int64_t bytes_per_layer = 32 << 10;
  const int64_t overhead = bytes_per_file + std::ssize(layers_within(model)) * bytes_per_layer;
  const int64_t limit = checked_add(checked_multiply(model.count_params(), bytes_per_param), overhead);
  const std::string bytes = archive.read("model.weights.h5", limit);
  at_place("model.weights.h5", [&] { read_weights(model, Hdf5Reader::from_bytes(bytes), values); });
}

Config member_config(const ZipReader& archive, const char* member) {
  const std::string text = archive.read(member, most_config_bytes);
  return at_place(member, [&] { return Config::parse(text); });
}

Config metadata_of(const ZipReader& archive) {
  Config metadata = archive.has("metadata.json") ? member_config(archive, "metadata.json") : Config();
  const Config& format = metadata[format_version_key];
  if (!format.is_null() && format.as_integer() > format_version) {
    fail("the file was saved in tarn's format {}, and this tarn reads up to {}; use a newer one", format.as_integer(),
         format_version);
  }
  return metadata;
}

DataFacts facts_in(const Config& metadata) {
  return at_place("metadata.json", [&] { return data_facts_from(metadata[data_facts_key]); });
}

Model load_archive(const std::string& path, const LoadOptions& options, LoadedValues& values) {
  const ZipReader archive(path);
  const Config metadata = metadata_of(archive);
  const Config& version = metadata["keras_version"];
  Model model = model_from_config(with_vocabularies(member_config(archive, "config.json"), archive), options,
                                  version.is_string() ? version.as_string() : "");
  model.set_data_facts(facts_in(metadata));
  if (has_made_weights(model) || !metadata.contains(format_version_key)) read_archive_weights(model, archive, values);
  return model;
}

Model load_hdf5(const std::string& path, const LoadOptions& options, LoadedValues& values) {
  const Hdf5Reader file = Hdf5Reader::open(path);
  const auto text = [&](const char* name) {
    const std::vector<std::string> strings = file.strings("", name).value_or(std::vector<std::string>());
    return strings.empty() ? std::string() : strings[0];
  };
  const auto parsed = [&](const char* name) {
    return text(name).empty() ? Config() : at_place(name, [&] { return Config::parse(text(name)); });
  };
  if (text("model_config").empty()) {
    fail("the file holds weights but no model; open the model's JSON config, and load this file as its weights");
  }
  const Config document =
      Config::object({{"model_config", parsed("model_config")}, {"training_config", parsed("training_config")}});
  Model model = model_from_config(document, options, text("keras_version"));
  read_weights(model, file, values, true);
  return model;
}

Model load_text(const std::string& path, const LoadOptions& options, LoadedValues& values) {
  const Config document = Config::parse(read_start(path, most_config_bytes + 1));
  if (document["format"] == "graph-model" || document["modelTopology"].contains("node")) {
    fail(
        "the file is a TensorFlow.js graph model, and tarn reads only layers models; convert it to ONNX with `python "
        "-m tf2onnx.convert --tfjs`");
  }
  Model model = model_from_config(document, options);
  const Config& manifest = document["weightsManifest"];
  const std::string folder = std::filesystem::path(path).parent_path().string();
  if (!manifest.is_null() &&
      !at_place("weightsManifest", [&] { return read_tfjs_weights(model, manifest, folder, values); })) {
    warn("the shards that weightsManifest names are not all beside the file, so the weights are fresh ones");
  }
  return model;
}

Model load_any_format(const std::string& path, const LoadOptions& options, LoadedValues& values) {
  const Format format = format_of(path);
  switch (format) {
    case Format::archive: return load_archive(path, options, values);
    case Format::hdf5: return load_hdf5(path, options, values);
    case Format::onnx: return import_onnx(path, options);
    case Format::hub_folder: return load_hub_folder(path, options);
    case Format::safetensors:
      fail(
          "the file holds weights but no model; open the folder that also has config.json, or load this file as a "
          "model's weights");
    case Format::text: return load_text(path, options, values);
  }
  fail_for_enumerator(format);
}

/// Gives the names of the weights that it skipped.
std::vector<std::string> load_keras_weights(const Model& model, const std::string& path, Format format,
                                            const LoadWeightsOptions& options) {
  if (format != Format::archive && format != Format::hdf5) {
    fail("the file holds no weights that tarn reads; expected a .weights.h5, .h5, .keras or .safetensors file");
  }
  LoadedValues values(options.skip_mismatch);
  DataFacts facts = model.data_facts();
  if (format == Format::archive) {
    const ZipReader archive(path);
    const Config metadata = metadata_of(archive);
    if (metadata.contains(data_facts_key)) facts = facts_in(metadata);
    read_archive_weights(model, archive, values);
  } else {
    read_weights(model, Hdf5Reader::open(path), values);
  }
  values.assign();
  // The file's classes are those of its own head.
  if (!values.skipped().empty()) {
    facts.class_names = model.data_facts().class_names;
    facts.label_values = model.data_facts().label_values;
    facts.label_columns = model.data_facts().label_columns;
  }
  model.set_data_facts(facts);
  return values.skipped();
}

}  // namespace

Model load_model(const std::string& path, const LoadOptions& options) {
  return at_place(path, [&] {
    WarningScope warnings;
    LoadedValues values;
    Model model = load_any_format(path, options, values);
    values.assign();
    model.impl().state().warnings = warnings.messages;
    return model;
  });
}

void Model::load_weights(const std::string& path) const { load_weights(path, {}); }

std::vector<std::string> Model::load_weights(const std::string& path, const LoadWeightsOptions& options) const {
  const Format format = at_place(path, [&] { return format_of(path); });
  const NamedTensors state = format == Format::safetensors ? load_safetensors(path).tensors : NamedTensors();
  return at_place(path, [&] {
    WarningScope warnings;
    std::vector<std::string> skipped =
        format == Format::safetensors ? load_state_dict(*this, state, {.skip_mismatch = options.skip_mismatch}).skipped
                                      : load_keras_weights(*this, path, format, options);
    if (!skipped.empty())
      warn("these weights have other shapes in the file, and were skipped: " + comma_separated(skipped));
    for (const std::string& message : warnings.messages) impl().state().warnings.push_back(message);
    return skipped;
  });
}

}  // namespace tarn
