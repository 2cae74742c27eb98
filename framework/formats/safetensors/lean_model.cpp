#include "framework/formats/safetensors/lean_model.hpp"

#include "framework/formats/model_files.hpp"
#include "framework/models/data_facts.hpp"
#include "framework/models/model_config.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

/// It rises whenever an older tarn would misread a newer file.
constexpr int64_t lean_format_version = 1;
constexpr const char* weight_order_key = "tarn_weights";

/// No weight's path starts with a dot and a slash.
std::string optimizer_entry(size_t number) { return fmt::format("./optimizer/{}", number); }

/// Each value of the metadata is JSON.
Config lean_entry(const Safetensors& contents, const char* key) {
  const auto found = contents.metadata.find(key);
  if (found == contents.metadata.end()) fail("the metadata has no '{}'", key);
  return at_place(key, [&] { return Config::parse(found->second); });
}

void check_lean_version(const Safetensors& contents) {
  const int64_t version = lean_entry(contents, format_version_key).as_integer();
  if (version > lean_format_version) {
    fail("the file was saved in tarn's format {}, and this tarn reads up to {}; use a newer one", version,
         lean_format_version);
  }
}

using LeanValues = std::vector<std::pair<Variable, Tensor>>;

/// The file's name for each of the model's weights.
std::vector<std::string> stored_names(const std::vector<NamedWeight>& weights, const Safetensors& contents) {
  std::vector<std::string> listed;
  from_config(lean_entry(contents, weight_order_key), listed);
  if (listed.size() != weights.size())
    fail("the file has {} weights, but the model has {}", listed.size(), weights.size());
  std::vector<std::string> paths;
  for (const NamedWeight& weight : weights) paths.push_back(weight.path);
  const bool has_all_paths =
      std::ranges::all_of(paths, [&](const std::string& path) { return contents.tensors.contains(path); });
  return has_all_paths ? paths : listed;
}

/// State that does not fit is a warning, and the optimizer starts afresh.
void add_lean_optimizer_state(const Model& model, const Safetensors& contents, LeanValues& values) {
  Tensors stored;
  while (contents.tensors.contains(optimizer_entry(stored.size())))
    stored.push_back(contents.tensors.at(optimizer_entry(stored.size())));
  if (stored.empty() || !model.compile_options()) return;
  const Variables state = optimizer_state(model);
  if (!std::ranges::equal(state, stored, {}, &Variable::shape, &Tensor::shape)) {
    warn(fmt::format("the file's {} optimizer variables do not fit the optimizer's {}, so it starts afresh",
                     stored.size(), state.size()));
    return;
  }
  for (size_t i = 0; i < state.size(); ++i) values.emplace_back(state[i], stored[i]);
}

}  // namespace

bool is_lean_model(const Safetensors& contents) { return contents.metadata.contains(format_version_key); }

Safetensors lean_contents(const Model& model, const SaveOptions& options) {
  Safetensors contents;
  std::vector<std::string> paths;
  for (const NamedWeight& weight : model.named_weights()) {
    paths.push_back(weight.path);
    contents.tensors[weight.path] = weight.variable;
  }
  const std::optional<CompileOptions>& settings = model.compile_options();
  const bool has_stepped = settings && settings->optimizer.is_supported() && settings->optimizer.iterations() > 0;
  const Variables state = options.include_optimizer && has_stepped ? optimizer_state(model) : Variables();
  for (size_t i = 0; i < state.size(); ++i) contents.tensors[optimizer_entry(i)] = state[i];
  contents.metadata = {{format_version_key, std::to_string(lean_format_version)},
                       {"config", model.to_json()},
                       {"class_names", to_config(model.data_facts().class_names).dump()},
                       {data_facts_key, to_config(model.data_facts()).dump()},
                       {weight_order_key, to_config(paths).dump()}};
  return contents;
}

Model load_lean_model(const Safetensors& contents, const LoadOptions& options) {
  if (!is_lean_model(contents)) {
    fail(
        "the file holds weights but no model, so tarn did not save it; open the folder that also has config.json, or "
        "load this file as a model's weights");
  }
  check_lean_version(contents);
  Model model = model_from_config(lean_entry(contents, "config"), options);
  // A model that was saved before it was built has no weights.
  if (contents.tensors.empty()) {
    model.set_data_facts(data_facts_from(lean_entry(contents, data_facts_key)));
    if (lean_entry(contents, weight_order_key).items().empty()) return model;
  }
  load_lean_weights(model, contents, {});
  return model;
}

std::vector<std::string> load_lean_weights(const Model& model, const Safetensors& contents,
                                           const LoadWeightsOptions& options) {
  check_lean_version(contents);
  require_weights(model);
  const std::vector<NamedWeight> weights = model.named_weights();
  const std::vector<std::string> names = stored_names(weights, contents);
  const DataFacts facts = data_facts_from(lean_entry(contents, data_facts_key));
  LeanValues values;
  std::vector<std::string> skipped;
  for (size_t i = 0; i < weights.size(); ++i) {
    const auto stored = contents.tensors.find(names[i]);
    if (stored == contents.tensors.end()) fail("the file lacks the weight '{}'", names[i]);
    const Variable& variable = weights[i].variable;
    if (stored->second.shape() == variable.shape()) {
      values.emplace_back(variable, stored->second);
    } else if (options.skip_mismatch) {
      skipped.push_back(weights[i].path);
    } else {
      fail("the weight '{}' has shape {}, but the file's '{}' has shape {}", weights[i].path, variable.shape(),
           names[i], stored->second.shape());
    }
  }
  add_lean_optimizer_state(model, contents, values);
  for (const auto& [variable, value] : values) variable.assign(value.to(variable.dtype()).to(variable.device()));
  model.set_data_facts(skipped.empty() ? facts : with_classes_of(model.data_facts(), facts));
  return skipped;
}

}  // namespace tarn
