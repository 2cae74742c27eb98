// Keras's files, and the table through which tarn::framework reaches them.

#include "backends/support/arithmetic.hpp"
#include "backends/support/files/files.hpp"
#include "framework/formats/keras/vocabularies.hpp"
#include "framework/formats/keras/weights.hpp"
#include "framework/formats/onnx/import.hpp"
#include "framework/formats/zip_file.hpp"
#include "framework/models/data_facts.hpp"
#include "framework/models/model_config.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/config/json_text.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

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
  in_context("model.weights.h5", [&] { read_weights(model, Hdf5Reader::from_bytes(bytes), values); });
}

Config member_config(const ZipReader& archive, const char* member) {
  const std::string text = archive.read(member, most_config_bytes);
  return in_context(member, [&] { return Config::parse(text); });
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
  return in_context("metadata.json", [&] { return data_facts_from(metadata[data_facts_key]); });
}

Model load_archive(const ModelSource& source, const LoadOptions& options, LoadedValues& values) {
  const ZipReader archive = source.bytes ? ZipReader::from_bytes(*source.bytes) : ZipReader(source.path);
  const Config metadata = metadata_of(archive);
  const Config& version = metadata["keras_version"];
  Model model = model_from_config(with_vocabularies(member_config(archive, "config.json"), archive), options,
                                  version.is_string() ? version.as_string() : "");
  model.set_data_facts(facts_in(metadata));
  if (has_made_weights(model) || !metadata.contains(format_version_key)) read_archive_weights(model, archive, values);
  return model;
}

Model load_hdf5(const ModelSource& source, const LoadOptions& options, LoadedValues& values) {
  const Hdf5Reader file = source.bytes ? Hdf5Reader::from_bytes(*source.bytes) : Hdf5Reader::open(source.path);
  const auto text = [&](const char* name) {
    const std::vector<std::string> strings = file.strings("", name).value_or(std::vector<std::string>());
    return strings.empty() ? std::string() : strings[0];
  };
  const auto parsed = [&](const char* name) {
    return text(name).empty() ? Config() : in_context(name, [&] { return Config::parse(text(name)); });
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

Model load_keras_or_onnx(const ModelSource& source, ModelFormat format, const LoadOptions& options) {
  if (format == ModelFormat::onnx) return import_onnx(source, options);
  LoadedValues values;
  Model model =
      format == ModelFormat::archive ? load_archive(source, options, values) : load_hdf5(source, options, values);
  values.assign();
  return model;
}

bool load_tfjs_shards(const Model& model, const Config& manifest, const std::string& folder) {
  LoadedValues values;
  const bool has_shards = read_tfjs_weights(model, manifest, folder, values);
  values.assign();
  return has_shards;
}

std::vector<std::string> load_keras_weights(const Model& model, const std::string& path, ModelFormat format,
                                            const LoadWeightsOptions& options) {
  LoadedValues values(options.skip_mismatch);
  DataFacts facts = model.data_facts();
  if (format == ModelFormat::archive) {
    const ZipReader archive(path);
    const Config metadata = metadata_of(archive);
    if (metadata.contains(data_facts_key)) facts = facts_in(metadata);
    read_archive_weights(model, archive, values);
  } else {
    read_weights(model, Hdf5Reader::open(path), values);
  }
  values.assign();
  model.set_data_facts(values.skipped().empty() ? facts : with_classes_of(model.data_facts(), facts));
  return values.skipped();
}

}  // namespace

}  // namespace tarn

extern "C" const tarn::IoFormats tarn_io_formats{tarn::load_keras_or_onnx, tarn::load_keras_weights,
                                                 tarn::load_tfjs_shards, tarn::save_archive, tarn::save_weight_tree};
