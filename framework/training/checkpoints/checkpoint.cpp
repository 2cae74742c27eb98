#include "framework/training/checkpoints/checkpoint.hpp"

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/training/checkpoints/model_state.hpp"

namespace tarn {
namespace {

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
  Config::Items losses;
  for (const Loss& loss : model.compile_options()->loss) losses.push_back(loss.config());
  Config::Items callbacks;
  for (const CallbackPtr& callback : state.callbacks) callbacks.emplace_back(callback->name());
  Config identity = Config::object({{"layers", Config::list(layer_identities(model))},
                                    {"optimizer settings", optimizer_identity(model.compile_options()->optimizer)},
                                    {"losses", Config::list(losses)},
                                    {"logs", to_config(state.stepper.log_names())},
                                    {"number of samples", state.training.data.size()},
                                    {"loss weights", to_config(model.compile_options()->loss_weights)},
                                    {"options", state.sampling},
                                    {"callbacks", Config::list(callbacks)}});
  const Config::Items added = added_optimizer_identities(model);
  if (!added.empty()) identity.set("further optimizers", Config::list(added));
  // As it would come back from a file, so that the two compare equal.
  return Config::parse(identity.dump());
}

std::string state_bytes(const FitState& state) {
  const Training& training = state.training;
  Config history = Config::object();
  for (const auto& [name, values] : training.history) history.set(name, to_config(values));
  const Variables variables = training_variables(training.model);
  StateWriter writer;
  Config header = Config::object({{"identity", identity_of(state)},
                                  {"fingerprints", state.fingerprints},
                                  {"epoch", training.epoch},
                                  {"samples_done", state.samples_done},
                                  {"stop", training.stop},
                                  {"shuffle_seed", state.shuffle_seed},
                                  {"first_rate", state.first_rate},
                                  {"history", history},
                                  {"variables", writer.add({variables.begin(), variables.end()})}});
  header.set("totals", writer.add(state.stepper.state()));
  Config::Items callbacks;
  for (const CallbackPtr& callback : state.callbacks) {
    const CallbackState own = callback->state();
    callbacks.push_back(Config::object({{"values", own.values}, {"tensors", writer.add(own.tensors)}}));
  }
  header.set("callbacks", Config::list(callbacks));
  const LoggedMeans& logged = state.stepper.logged_means();
  header.set("step_logs",
             Config::object({{"names", to_config(logged.names())}, {"totals", writer.add(logged.state())}}));
  return writer.finish(header);
}

void restore_state(FitState& state, std::string_view bytes) {
  StateReader reader(bytes);
  const Config& header = reader.header();
  if (!header.contains("identity")) fail("the file is a LoopCheckpoint, and not a checkpoint of fit");
  check_identity(header["identity"], identity_of(state));
  check_fingerprints(header["fingerprints"], state.fingerprints);

  Training& training = state.training;
  const Variables variables = training_variables(training.model);
  const Tensors values = reader.take(header["variables"]);
  const auto fits = [](const Variable& variable, const Tensor& value) { return variable.shape() == value.shape(); };
  if (!std::equal(variables.begin(), variables.end(), values.begin(), values.end(), fits)) {
    fail("the checkpoint belongs to another model: the weights have other shapes");
  }
  const Tensors totals = reader.take(header["totals"]);
  std::vector<CallbackState> callbacks;
  for (const Config& entry : header["callbacks"].items()) {
    callbacks.push_back({entry["values"], reader.take(entry["tensors"])});
  }
  std::vector<std::string> log_names;
  Tensors log_totals;
  if (header.contains("step_logs")) {
    from_config(header["step_logs"]["names"], log_names);
    log_totals = reader.take(header["step_logs"]["totals"]);
  }

  // All has been read and checked, and only now does anything change.
  for (size_t i = 0; i < state.callbacks.size(); ++i) state.callbacks[i]->restore(callbacks.at(i));
  for (size_t i = 0; i < variables.size(); ++i) variables[i].assign(values[i]);
  state.stepper.restore(totals);
  state.stepper.logged_means().restore(log_names, log_totals, training.model.device());
  training.history = {};
  for (const auto& [name, list] : header["history"].members()) from_config(list, training.history.entry(name));
  training.epoch = header["epoch"].as_integer();
  training.stop = header["stop"].as_bool();
  state.samples_done = header["samples_done"].as_integer();
  state.first_rate = header["first_rate"].as_number();
  state.shuffle_seed = header["shuffle_seed"].as_integer();
  reader.restore_random_state();
}

}  // namespace tarn
