// Files are told apart by their content, because Keras has written each format under each suffix.

#include "framework/formats/model_files.hpp"

#include <tarn/deploy.hpp>
#include <tarn/pretrained.hpp>

#include "framework/formats/keras/hdf5_file.hpp"
#include "framework/formats/safetensors/hub_folder.hpp"
#include "framework/formats/safetensors/lean_model.hpp"
#include "framework/formats/safetensors/safetensors.hpp"
#include "framework/models/model_config.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/finite_weights.hpp"
#include "layers/config/json_text.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

const IoFormats& io_formats() {
  if (&tarn_io_formats == nullptr) {
    fail(
        "Keras's, TensorFlow.js's and ONNX's files need tarn::io or tarn::tarn, and this program links only "
        "tarn::framework. That reads and writes .safetensors, to which `tarn export` converts. Without CMake, link "
        "libtarn_io with -Wl,--undefined=tarn_io_formats");
  }
  return tarn_io_formats;
}

/// Files that people take for models that tarn reads.
void refuse_foreign_format(const std::string& start) {
  constexpr const char* torch_advice =
      "which may run code and is never read. In Python, export the model with torch.onnx.export, or save its "
      "state_dict() with safetensors.torch.save_file";
  if (start.starts_with("PK\3\4") && start.find("data.pkl") != std::string::npos)
    fail("the file is PyTorch's archive of a pickle, {}", torch_advice);
  if (start.starts_with("\x80")) fail("the file is a pickle, {}", torch_advice);
  if (start.find("TFL3") == 4)
    fail("the file is a TensorFlow Lite model; convert it to ONNX with `python -m tf2onnx.convert --tflite`");
}

ModelFormat format_of(const ModelSource& source) {
  constexpr int64_t telling_bytes = 512;
  constexpr char onnx_version_tag = 1 << 3;  // Protobuf's field 1, a number.
  if (!source.bytes) {
    std::error_code error;
    if (std::filesystem::exists(std::filesystem::path(source.path) / "saved_model.pb", error)) {
      fail("the folder is a TensorFlow SavedModel, which tarn does not read; save the model as .keras or .h5");
    }
    if (std::filesystem::is_directory(source.path, error)) return ModelFormat::hub_folder;
    if (std::filesystem::is_fifo(source.path, error)) return ModelFormat::text;  // A pipe can be read only once.
  }
  const std::string start = source.start(telling_bytes);
  if (start.empty()) fail("the file is empty");
  if (start.starts_with("version https://git-lfs")) {
    fail("the file is a Git LFS pointer; fetch the real file with `git lfs pull`");
  }
  if (starts_like_safetensors(start)) return ModelFormat::safetensors;
  if (source.path.ends_with(".safetensors") && start.size() <= sizeof(uint64_t))
    fail("the file is cut off before its header");
  refuse_foreign_format(start);
  if (start.starts_with("PK\3\4")) return ModelFormat::archive;
  if (start.starts_with(onnx_version_tag)) return ModelFormat::onnx;
  if (start.starts_with(hdf5_signature)) return ModelFormat::hdf5;
  if (source.path.ends_with(".safetensors") && start.find('{') == std::string::npos)
    fail("the file is not a safetensors file");
  return ModelFormat::text;
}

Model load_text(const ModelSource& source, const LoadOptions& options) {
  const Config document = Config::parse(source.start(most_config_bytes + 1));
  if (document["format"] == "graph-model" || document["modelTopology"].contains("node")) {
    fail(
        "the file is a TensorFlow.js graph model, and tarn reads only layers models; convert it to ONNX with `python "
        "-m tf2onnx.convert --tfjs`");
  }
  Model model = model_from_config(document, options);
  const Config& manifest = document["weightsManifest"];
  if (manifest.is_null()) return model;
  const std::optional<std::string> folder = source.folder();
  if (!folder || !in_context("weightsManifest", [&] { return io_formats().load_shards(model, manifest, *folder); })) {
    warn("the shards that weightsManifest names are not all beside the file, so the weights are fresh ones");
  }
  return model;
}

Model load_any_format(const ModelSource& source, const LoadOptions& options) {
  const ModelFormat format = format_of(source);
  switch (format) {
    case ModelFormat::archive:
    case ModelFormat::hdf5:
    case ModelFormat::onnx: return io_formats().load(source, format, options);
    case ModelFormat::hub_folder: return load_hub_folder(source.path, options);
    case ModelFormat::safetensors: return load_lean_model(read_safetensors(source), options);
    case ModelFormat::text: return load_text(source, options);
  }
  fail_for_enumerator(format);
}

Model load_with_warnings(const ModelSource& source, const LoadOptions& options) {
  WarningScope warnings;
  Model model = load_any_format(source, options);
  model.impl().state().warnings = warnings.messages;
  return model;
}

std::vector<std::string> load_any_weights(const Model& model, const std::string& path,
                                          const LoadWeightsOptions& options) {
  const ModelFormat format = format_of({path});
  if (format == ModelFormat::archive || format == ModelFormat::hdf5)
    return io_formats().load_weights(model, path, format, options);
  if (format != ModelFormat::safetensors) {
    fail("the file holds no weights that tarn reads; expected a .weights.h5, .h5, .keras or .safetensors file");
  }
  const Safetensors contents = read_safetensors({path});
  if (is_lean_model(contents)) return load_lean_weights(model, contents, options);
  return load_state_dict(model, contents.tensors, {.skip_mismatch = options.skip_mismatch}).skipped;
}

}  // namespace

Variables optimizer_state(const Model& model) {
  const std::optional<CompileOptions>& options = model.compile_options();
  return options && options->optimizer.is_supported() ? options->optimizer.variables(model.trainable_weights())
                                                      : Variables();
}

Model load_model(const std::string& path, const LoadOptions& options) {
  return in_context(path, [&] { return load_with_warnings({path}, options); });
}

Model load_model_from_memory(const void* data, size_t size, const LoadOptions& options) {
  if (data == nullptr) fail("the model's memory is a null pointer");
  const ModelSource source{.bytes = std::string_view(static_cast<const char*>(data), size)};
  return in_context("the model in memory", [&] { return load_with_warnings(source, options); });
}

void Model::load_weights(const std::string& path) const { load_weights(path, {}); }

std::vector<std::string> Model::load_weights(const std::string& path, const LoadWeightsOptions& options) const {
  return in_context(path, [&] {
    WarningScope warnings;
    std::vector<std::string> skipped = load_any_weights(*this, path, options);
    if (!skipped.empty())
      warn("these weights have other shapes in the file, and were skipped: " + comma_separated(skipped));
    for (const std::string& message : warnings.messages) impl().state().warnings.push_back(message);
    return skipped;
  });
}

void Model::save(const std::string& path) const { save(path, {}); }
void Model::save_weights(const std::string& path) const { save_weights(path, {}); }

void Model::save(const std::string& path, const SaveOptions& options) const {
  const bool is_lean = path.ends_with(".safetensors");
  if (!is_lean && !path.ends_with(".keras")) {
    fail("{}: a model is saved as a .keras file, which Keras opens under no other suffix, or as a .safetensors file",
         path);
  }
  check_finite_before_saving(*this, path);
  if (is_lean) {
    save_safetensors(path, in_context(path, [&] { return lean_contents(*this, options); }));
  } else {
    in_context(path, io_formats).save_archive(*this, path, options);
  }
}

void Model::save_weights(const std::string& path, const SaveOptions& options) const {
  if (!path.ends_with(".weights.h5")) {
    fail("{}: weights are saved as a .weights.h5 file, and Keras opens them under no other suffix", path);
  }
  check_finite_before_saving(*this, path);
  in_context(path, io_formats).save_weights(*this, path, options);
}

}  // namespace tarn
