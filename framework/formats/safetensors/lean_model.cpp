#include "framework/formats/safetensors/lean_model.hpp"

#include <set>

#include "framework/formats/model_files.hpp"
#include "framework/models/data_facts.hpp"
#include "framework/models/model_config.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/base/layer_state.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

/// It rises whenever an older tarn would misread a newer file.
constexpr int64_t lean_format_version = 1;
constexpr const char* weight_list_key = "tarn_weights";

/// No weight's path starts with a dot and a slash.
constexpr const char* optimizer_prefix = "./optimizer/";

std::string optimizer_entry(size_t number) { return optimizer_prefix + std::to_string(number); }

/// Each value of the metadata is JSON.
Config lean_entry(const Safetensors& contents, const char* key) {
  const auto found = contents.metadata.find(key);
  if (found == contents.metadata.end()) fail("the metadata has no '{}'", key);
  return in_context(key, [&] { return Config::parse(found->second); });
}

void check_lean_version(const Safetensors& contents) {
  const int64_t version = lean_entry(contents, format_version_key).as_integer();
  if (version < 1) fail("{} is {}, and tarn's formats count from 1", format_version_key, version);
  if (version > lean_format_version) {
    fail("the file was saved in tarn's format {}, and this tarn reads up to {}; use a newer one", version,
         lean_format_version);
  }
}

/// One entry of the file's list of weights.
struct ListedWeight {
  std::string path;
  std::string layer_class;

  std::string_view name() const { return std::string_view(path).substr(path.rfind('/') + 1); }

  /// Whether its layer's name, such as "dense_7", only tells how many such layers the program had made before.
  bool has_automatic_name() const {
    const std::string layers = path.substr(0, path.rfind('/'));
    return is_automatic_name(layers.substr(layers.rfind('/') + 1), layer_class);
  }
};

using WeightList = std::vector<ListedWeight>;

/// In the order of `named_weights`.
WeightList weight_list_of(const Model& model) {
  const std::vector<NamedWeight> weights = model.named_weights();
  WeightList list;
  for (const Layer& layer : layers_within(model)) {
    for (size_t i = 0; i < layer.impl().state().weights.size(); ++i)
      list.push_back({weights.at(list.size()).path, without_package(layer.class_name())});
  }
  return list;
}

WeightList weight_list_in(const Safetensors& contents) {
  const Config entries = lean_entry(contents, weight_list_key);
  WeightList list;
  for (const Config& entry : entries.items()) list.push_back({entry["path"].as_string(), entry["layer"].as_string()});
  return list;
}

/// The file's own config names its layers as its weights do. Another model's names may be automatic.
enum class Receiver : uint8_t { own_config, other_model };

/// For each weight of the model, its place in the file's list.
std::vector<size_t> match_weights(const WeightList& wanted, const WeightList& stored, Receiver receiver) {
  if (stored.size() != wanted.size())
    fail("the file has {} weights, but the model has {}", stored.size(), wanted.size());
  std::map<std::string_view, size_t> place_of_path;
  for (size_t i = 0; i < stored.size(); ++i) place_of_path[stored[i].path] = i;
  bool has_all_paths = true;
  bool trusts_paths = receiver == Receiver::own_config;
  for (size_t i = 0; i < wanted.size(); ++i) {
    has_all_paths = has_all_paths && place_of_path.contains(wanted[i].path);
    trusts_paths = trusts_paths || (wanted[i].path != stored[i].path && !wanted[i].has_automatic_name());
  }
  std::vector<size_t> places;
  for (const ListedWeight& weight : wanted) {
    places.push_back(has_all_paths && trusts_paths ? place_of_path.at(weight.path) : places.size());
    const ListedWeight& match = stored[places.back()];
    const bool is_other_class = receiver == Receiver::other_model && match.layer_class != weight.layer_class;
    if (is_other_class || match.name() != weight.name()) {
      fail("the weight '{}' belongs to a {}, but in its place the file has '{}' of a {}", weight.path,
           weight.layer_class, match.path, match.layer_class);
    }
  }
  return places;
}

using LeanValues = std::vector<std::pair<Variable, Tensor>>;

/// `weights` are the model's, in the file's order. State that does not fit is a warning, and the optimizer starts
/// afresh.
void add_lean_optimizer_state(const Model& model, const Variables& weights, const Safetensors& contents,
                              LeanValues& values) {
  Tensors stored;
  while (contents.tensors.contains(optimizer_entry(stored.size())))
    stored.push_back(contents.tensors.at(optimizer_entry(stored.size())));
  if (stored.empty() || !model.compile_options()) return;
  Variables trainable = model.trainable_weights();
  if (!std::ranges::equal(weights, model.named_weights(), {}, {}, &NamedWeight::variable)) {
    std::ranges::sort(trainable, {}, [&](const Variable& weight) { return std::ranges::find(weights, weight); });
  }
  const Optimizer& optimizer = model.compile_options()->optimizer;
  const Variables state = optimizer.is_supported() ? optimizer.variables(trainable) : Variables();
  if (!std::ranges::equal(state, stored, {}, &Variable::shape, &Tensor::shape)) {
    warn(fmt::format("the file's {} optimizer variables do not fit the optimizer's {}, so it starts afresh",
                     stored.size(), state.size()));
    return;
  }
  for (size_t i = 0; i < state.size(); ++i) values.emplace_back(state[i], stored[i]);
}

void warn_of_unlisted_tensors(const Safetensors& contents, const WeightList& list) {
  std::set<std::string_view> listed;
  for (const ListedWeight& weight : list) listed.insert(weight.path);
  std::vector<std::string> unlisted;
  for (const auto& [name, tensor] : contents.tensors) {
    if (!listed.contains(name) && !name.starts_with(optimizer_prefix)) unlisted.push_back(name);
  }
  if (!unlisted.empty()) warn("these tensors belong to no layer, and are left out: " + comma_separated(unlisted));
}

/// Nothing is assigned unless all fits. Gives the paths of those that it skipped.
std::vector<std::string> assign_lean_weights(const Model& model, const Safetensors& contents, Receiver receiver,
                                             const LoadWeightsOptions& options) {
  require_weights(model);
  const std::vector<NamedWeight> weights = model.named_weights();
  const WeightList list = weight_list_in(contents);
  const std::vector<size_t> places = match_weights(weight_list_of(model), list, receiver);
  const DataFacts facts = data_facts_from(lean_entry(contents, data_facts_key));
  Variables in_file_order(weights.size());
  LeanValues values;
  std::vector<std::string> skipped;
  for (size_t i = 0; i < weights.size(); ++i) {
    const auto& [path, variable] = weights[i];
    const std::string& name = list[places[i]].path;
    if (!contents.tensors.contains(name)) fail("the file lacks the weight '{}'", name);
    const Tensor& stored = contents.tensors.at(name);
    if (is_floating(variable.dtype()) && !is_floating(stored.dtype()))
      fail("the file's '{}' holds integers, and tarn reads no quantized weights", name);
    in_file_order[places[i]] = variable;
    if (stored.shape() == variable.shape()) {
      values.emplace_back(variable, stored);
    } else if (options.skip_mismatch) {
      skipped.push_back(path);
    } else {
      fail("the weight '{}' has shape {}, but the file's '{}' has shape {}", path, variable.shape(), name,
           stored.shape());
    }
  }
  add_lean_optimizer_state(model, in_file_order, contents, values);
  warn_of_unlisted_tensors(contents, list);
  for (const auto& [variable, value] : values) variable.assign(value.to(variable.dtype()).to(variable.device()));
  model.set_data_facts(skipped.empty() ? facts : with_classes_of(model.data_facts(), facts));
  return skipped;
}

}  // namespace

bool is_lean_model(const Safetensors& contents) { return contents.metadata.contains(format_version_key); }

Safetensors lean_contents(const Model& model, const SaveOptions& options) {
  Safetensors contents;
  for (const NamedWeight& weight : model.named_weights()) contents.tensors[weight.path] = weight.variable;
  std::vector<Config> list;
  for (const ListedWeight& weight : weight_list_of(model))
    list.push_back(Config::object({{"path", weight.path}, {"layer", weight.layer_class}}));
  const std::optional<CompileOptions>& settings = model.compile_options();
  const bool has_stepped = settings && settings->optimizer.is_supported() && settings->optimizer.iterations() > 0;
  const Variables state = options.include_optimizer && has_stepped ? optimizer_state(model) : Variables();
  for (size_t i = 0; i < state.size(); ++i) contents.tensors[optimizer_entry(i)] = state[i];
  contents.metadata = {{format_version_key, std::to_string(lean_format_version)},
                       {"config", model.to_json()},
                       {"class_names", to_config(model.data_facts().class_names).dump()},
                       {data_facts_key, to_config(model.data_facts()).dump()},
                       {weight_list_key, Config::list(list).dump()}};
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
    if (lean_entry(contents, weight_list_key).items().empty()) return model;
  }
  assign_lean_weights(model, contents, Receiver::own_config, {});
  return model;
}

std::vector<std::string> load_lean_weights(const Model& model, const Safetensors& contents,
                                           const LoadWeightsOptions& options) {
  check_lean_version(contents);
  return assign_lean_weights(model, contents, Receiver::other_model, options);
}

}  // namespace tarn
