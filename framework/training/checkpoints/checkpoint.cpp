#include "framework/training/checkpoints/checkpoint.hpp"

#include <zlib.h>

#include <bit>
#include <cstring>

#include "autograd/ops/common.hpp"
#include "backends/support/files/files.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are stored as they lie in memory");

constexpr std::string_view magic = "TARNCKPT";
/// It rises whenever an older tarn would misread a newer checkpoint.
constexpr int64_t checkpoint_version = 1;

std::string checksum(std::string_view bytes) {
  return little_endian(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()), 4);
}

/// Weights, random streams and the optimizer's state.
Variables variables_of(const Model& model) {
  Variables all = model.weights();
  for (const Layer& layer : layers_within(model)) {
    for (const Variable& seed : layer.impl().state().seed_states) all.push_back(seed);
  }
  for (const Variable& variable : model.compile_options()->optimizer.variables(model.trainable_weights()))
    all.push_back(variable);
  return all;
}

class TensorWriter {
 public:
  Config add(const Tensors& tensors) {
    Config::Items specs;
    for (const Tensor& tensor : tensors) {
      specs.push_back(Config::object({{"dtype", to_config(tensor.dtype())}, {"shape", to_config(tensor.shape())}}));
      const size_t start = bytes.size();
      bytes.resize(start + tensor.size() * size_of(tensor.dtype()));
      tensor.read(tensor.dtype(), &bytes[start]);
    }
    return Config::list(specs);
  }

  std::string bytes;
};

Tensors take_tensors(const Config& specs, std::string_view& bytes) {
  Tensors tensors;
  for (const Config& entry : specs.items()) {
    TensorSpec spec;
    from_config(entry["dtype"], spec.dtype);
    from_config(entry["shape"], spec.shape);
    const int64_t size = checked_multiply(spec.shape.size(), size_of(spec.dtype));
    if (size < 0 || size > std::ssize(bytes))
      fail("the checkpoint is damaged: a tensor of shape {} does not fit the file", spec.shape);
    tensors.push_back(Tensor::generate(
        spec, [&](void* data) { std::memcpy(data, bytes.data(), size); }, Device::host()));
    bytes.remove_prefix(size);
  }
  return tensors;
}

void check_identity(const Config& saved, const Config& own) {
  for (const auto& [key, value] : own.members()) {
    const Config& other = saved[key];
    if (other == value) continue;
    Config shown_own = value;
    Config shown_other = other;
    if (value.is_list() && other.is_list()) {
      const auto [a, b] =
          std::mismatch(value.items().begin(), value.items().end(), other.items().begin(), other.items().end());
      shown_own = a == value.items().end() ? "nothing more" : *a;
      shown_other = b == other.items().end() ? "nothing more" : *b;
    }
    // The first key that differs says more than the start of two long configs.
    for (const auto& [name, option] :
         shown_own.is_object() && shown_other.is_object() ? Config(shown_own).members() : Config::Members()) {
      if (shown_other[name] == option) continue;
      fail("the checkpoint belongs to another model or run: its {} have {} {}, where this one has {}", key, name,
           shown(shown_other[name]), shown(option));
    }
    fail("the checkpoint belongs to another model or run: it has the {} {}, where this one has {}", key,
         shown(shown_other), shown(shown_own));
  }
}

/// Release 0.1.0 kept no fingerprints, and data that is read differently each time has none.
void check_fingerprints(const Config& saved, const Config& own) {
  for (const char* split : {"training", "validation"}) {
    if (saved[split].is_null() || own[split].is_null() || saved[split] == own[split]) continue;
    fail("the checkpoint was made with other {} data; resume it with that data, or start afresh in another folder",
         split);
  }
}

}  // namespace

double constant_rate(const Optimizer& optimizer) {
  return optimizer.config()["config"]["learning_rate"].is_object() ? 0 : optimizer.learning_rate();
}

Config identity_of(const FitState& state) {
  const Model& model = state.training.model;
  Config::Items layers;
  for (const Layer& layer : layers_within(model)) {
    Config config = Config::object({{"class", layer.class_name()}, {"trainable", layer.trainable()}});
    const Config own = is_model(layer) ? Config::object() : layer.impl().get_config();
    for (const auto& [key, value] : own.members()) config.set(key, value);
    layers.push_back(config);
  }
  const Config optimizer = model.compile_options()->optimizer.config();
  Config settings = Config::object({{"class", optimizer["class_name"]}});
  for (const auto& [key, value] : optimizer["config"].members()) settings.set(key, value);
  if (!settings["learning_rate"].is_object()) settings.erase("learning_rate");  // A constant one is part of the state.
  Config::Items losses;
  for (const Loss& loss : model.compile_options()->loss) losses.push_back(loss.config());
  Config::Items callbacks;
  for (const CallbackPtr& callback : state.callbacks) callbacks.emplace_back(callback->name());
  const Config identity = Config::object({{"layers", Config::list(layers)},
                                          {"optimizer settings", settings},
                                          {"losses", Config::list(losses)},
                                          {"logs", to_config(state.stepper.log_names())},
                                          {"number of samples", state.training.data.size()},
                                          {"loss weights", to_config(model.compile_options()->loss_weights)},
                                          {"options", state.sampling},
                                          {"callbacks", Config::list(callbacks)}});
  return Config::parse(identity.dump());
}

std::string state_bytes(const FitState& state) {
  const Training& training = state.training;
  Config history = Config::object();
  for (const auto& [name, values] : training.history) history.set(name, to_config(values));
  const Variables variables = variables_of(training.model);
  TensorWriter writer;
  Config header = Config::object({{"version", checkpoint_version},
                                  {"identity", identity_of(state)},
                                  {"fingerprints", state.fingerprints},
                                  {"epoch", training.epoch},
                                  {"samples_done", state.samples_done},
                                  {"stop", training.stop},
                                  {"shuffle_seed", state.shuffle_seed},
                                  {"first_rate", state.first_rate},
                                  {"random_state", Config::list({random_state().seed, random_state().draws})},
                                  {"history", history},
                                  {"variables", writer.add({variables.begin(), variables.end()})}});
  header.set("totals", writer.add(state.stepper.state()));
  Config::Items callbacks;
  for (const CallbackPtr& callback : state.callbacks) {
    const CallbackState own = callback->state();
    callbacks.push_back(Config::object({{"values", own.values}, {"tensors", writer.add(own.tensors)}}));
  }
  header.set("callbacks", Config::list(callbacks));
  const std::string text = header.dump();
  const std::string bytes = std::string(magic) + little_endian(text.size(), 8) + text + writer.bytes;
  return bytes + checksum(bytes);
}

void check_state_is_whole(std::string_view bytes) {
  if (!bytes.starts_with(magic) || bytes.size() < 20) fail("the file is not a tarn checkpoint");
  if (!bytes.ends_with(checksum(bytes.substr(0, bytes.size() - 4))))
    fail("the checkpoint is cut off or damaged: its checksum is wrong");
}

void restore_state(FitState& state, std::string_view bytes) {
  check_state_is_whole(bytes);
  uint64_t length = 0;
  std::memcpy(&length, &bytes[magic.size()], sizeof(length));
  bytes = bytes.substr(16, bytes.size() - 20);
  const Config header = Config::parse(bytes.substr(0, length));
  bytes.remove_prefix(std::min<uint64_t>(length, bytes.size()));
  if (header["version"].as_integer() > checkpoint_version)
    fail("the checkpoint is in format {}, and this tarn reads up to {}; use a newer one",
         header["version"].as_integer(), checkpoint_version);
  check_identity(header["identity"], identity_of(state));
  check_fingerprints(header["fingerprints"], state.fingerprints);

  Training& training = state.training;
  const Variables variables = variables_of(training.model);
  const Tensors values = take_tensors(header["variables"], bytes);
  const auto fits = [](const Variable& variable, const Tensor& value) { return variable.shape() == value.shape(); };
  if (!std::equal(variables.begin(), variables.end(), values.begin(), values.end(), fits))
    fail("the checkpoint belongs to another model: the weights have other shapes");
  const Tensors totals = take_tensors(header["totals"], bytes);
  std::vector<CallbackState> callbacks;
  for (const Config& entry : header["callbacks"].items())
    callbacks.push_back({entry["values"], take_tensors(entry["tensors"], bytes)});

  for (size_t i = 0; i < state.callbacks.size(); ++i) state.callbacks[i]->restore(callbacks.at(i));
  for (size_t i = 0; i < variables.size(); ++i) variables[i].assign(values[i]);
  state.stepper.restore(totals);
  training.history = {};
  for (const auto& [name, list] : header["history"].members()) from_config(list, training.history.entry(name));
  training.epoch = header["epoch"].as_integer();
  training.stop = header["stop"].as_bool();
  state.samples_done = header["samples_done"].as_integer();
  state.first_rate = header["first_rate"].as_number();
  state.shuffle_seed = header["shuffle_seed"].as_integer();
  set_random_state(
      {header["random_state"].items().at(0).as_integer(), header["random_state"].items().at(1).as_integer()});
}

}  // namespace tarn
