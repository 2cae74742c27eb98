// The header of a LoopCheckpoint's file has "entries", with one object for each name:
//   "identity"   what must be the same for the entry to fit, such as its kind and its layers' options
//   "numbers"    a counter or a position
//   "variables"  the types and shapes of its tensors

#include <tarn/loops.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <unordered_set>

#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/magnitudes.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/checkpoints/model_state.hpp"
#include "framework/training/checkpoints/state_file.hpp"
#include "framework/training/finite_weights.hpp"
#include "framework/training/optimizers/optimizer_state.hpp"

namespace tarn {

/// The functions are called at each save and restore, since a model may be built or compiled after it is added.
struct CheckpointEntry {
  using Commit = std::function<void()>;

  std::string name;
  std::string kind;
  std::function<Config()> settings = [] { return Config::object(); };
  std::function<Variables()> variables = [] { return Variables(); };
  std::function<Config()> numbers = [] { return Config(); };
  /// Checks saved numbers, and gives what sets them and cannot fail.
  std::function<Commit(const Config&)> read_numbers = [](const Config& /*numbers*/) { return [] {}; };
  /// Set for a layer, whose own rule says which weights may be infinite.
  std::optional<Layer> layer{};
  std::optional<Optimizer> optimizer{};

  Config identity() const {
    Config all = Config::object({{"kind", kind}});
    const Config own = settings();
    for (const auto& [key, value] : own.members()) all.set(key, value);
    return Config::parse(all.dump());  // As it would come back from a file.
  }
};

namespace {

Config layer_settings(const Layer& layer) {
  Config::Items layers = layer_identities(layer);
  // A loop may freeze and unfreeze layers as it goes.
  for (Config& identity : layers) identity.erase("trainable");
  Config compiled;
  if (is_model(layer) && Model(layer).compile_options() && Model(layer).compile_options()->optimizer.is_supported()) {
    compiled = optimizer_identity(Model(layer).compile_options()->optimizer);
  }
  return Config::object({{"layers", Config::list(layers)},
                         {"compiled optimizer settings", compiled},
                         {"further optimizers", Config::list(added_optimizer_identities(layer))}});
}

CheckpointEntry optimizer_entry(const std::string& name, const Optimizer& optimizer,
                                const std::function<Variables()>& trained) {
  return {.name = name,
          .kind = "optimizer",
          .settings =
              [=] {
                return Config::object({{"optimizer settings", optimizer_identity(optimizer)}});
              },
          .variables = [=] { return optimizer.variables(trained()); },
          .optimizer = optimizer};
}

template <class Number>
CheckpointEntry number_entry(const std::string& name, const char* kind, Number* number) {
  if (number == nullptr) fail("LoopCheckpoint: the pointer for '{}' is null", name);
  const auto read = [number](const Config& saved) {
    Number value{};
    from_config(saved, value);
    return [number, value] { *number = value; };
  };
  return {.name = name, .kind = kind, .numbers = [number] { return Config(*number); }, .read_numbers = read};
}

/// A loose variable may be infinite unless it is trainable, as the best loss so far is at the start.
void check_entry_is_finite(const CheckpointEntry& entry, const std::string& path) {
  if (entry.layer) {
    check_finite_before_saving(*entry.layer, path);
    return;
  }
  for (const Variable& variable : entry.variables()) {
    if (!is_floating(variable.dtype())) continue;
    const auto largest = largest_magnitudes({variable.value()}).item<double>();
    const bool may_be_infinite = entry.kind == "variable" && !variable.trainable();
    if (std::isfinite(largest) || (may_be_infinite && std::isinf(largest))) continue;
    fail("{} is not written, since '{}' holds {}", path, entry.name, std::isnan(largest) ? "NaN" : "an infinity");
  }
}

/// An optimizer may train more weights than it was added with, and a resumed run would then lack their slots.
void check_all_slots_are_kept(const std::vector<std::shared_ptr<const CheckpointEntry>>& entries) {
  std::unordered_set<const VariableData*> kept;
  for (const std::shared_ptr<const CheckpointEntry>& entry : entries) {
    for (const Variable& variable : entry->variables()) kept.insert(&VariableData::of(variable));
  }
  for (const std::shared_ptr<const CheckpointEntry>& entry : entries) {
    if (!entry->optimizer) continue;
    for (const Variable& slot : entry->optimizer->state().weight_slots()) {
      if (kept.contains(&VariableData::of(slot))) continue;
      fail("LoopCheckpoint: optimizer '{}' also keeps '{}'; add it with all the weights that it trains", entry->name,
           slot.name());
    }
  }
}

void check_values_fit(const Variables& variables, const Tensors& values) {
  if (variables.size() != values.size()) {
    fail("the checkpoint has {} variables, where this one has {}{}", values.size(), variables.size(),
         variables.size() < values.size() ? "; a layer must be built before it is restored" : "");
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (variables[i].spec() == values[i].spec()) continue;
    fail("the variable '{}' is {} {}, but the checkpoint's is {} {}", variables[i].name(), variables[i].dtype(),
         variables[i].shape(), values[i].dtype(), values[i].shape());
  }
}

CheckpointEntry::Commit read_entry(const CheckpointEntry& entry, const Config& saved, StateReader& reader) {
  check_identity(saved["identity"], entry.identity());
  const Variables variables = entry.variables();
  const Tensors values = reader.take(saved["variables"]);
  check_values_fit(variables, values);
  const CheckpointEntry::Commit set_numbers = entry.read_numbers(saved["numbers"]);
  return [=] {
    for (size_t i = 0; i < values.size(); ++i) variables[i].assign(values[i]);
    set_numbers();
  };
}

}  // namespace

LoopCheckpoint& LoopCheckpoint::add_entry(CheckpointEntry entry) {
  if (entry.name.empty()) fail("LoopCheckpoint: a name is empty");
  if (std::ranges::count(entries_, entry.name, &CheckpointEntry::name) > 0) {
    fail("LoopCheckpoint: the name '{}' is added twice", entry.name);
  }
  entries_.push_back(std::make_shared<const CheckpointEntry>(std::move(entry)));
  return *this;
}

LoopCheckpoint& LoopCheckpoint::add(const std::string& name, const Layer& layer) {
  return add_entry({.name = name,
                    .kind = "layer",
                    .settings = [=] { return layer_settings(layer); },
                    .variables = [=] { return training_variables(layer, FrozenSlots::kept); },
                    .layer = layer});
}

LoopCheckpoint& LoopCheckpoint::add(const std::string& name, const Optimizer& optimizer, const Layer& trained) {
  return add_entry(optimizer_entry(name, optimizer, [=] { return learned_weights(trained); }));
}

LoopCheckpoint& LoopCheckpoint::add(const std::string& name, const Optimizer& optimizer, const Variables& trained) {
  if (trained.empty()) fail("LoopCheckpoint: optimizer '{}' is given no variables; is its model built?", name);
  return add_entry(optimizer_entry(name, optimizer, [=] { return trained; }));
}

LoopCheckpoint& LoopCheckpoint::add(const std::string& name, const Variable& variable) {
  if (!variable.defined()) fail("LoopCheckpoint: the variable for '{}' was never given a value", name);
  return add_entry({.name = name, .kind = "variable", .variables = [=] { return Variables{variable}; }});
}

LoopCheckpoint& LoopCheckpoint::add(const std::string& name, const random::SeedGenerator& generator) {
  return add_entry({.name = name, .kind = "seed generator", .variables = [=] { return Variables{generator.state()}; }});
}

LoopCheckpoint& LoopCheckpoint::add(const std::string& name, const BatchIterator& batches) {
  const auto settings = [=] {
    const BatchOptions& options = batches.options();
    return Config::object({{"number of samples", batches.data().size()},
                           {"shuffling seed", options.shuffle ? Config(options.seed) : Config("none")}});
  };
  const auto numbers = [=] {
    return Config::object({{"epoch", batches.epoch()}, {"samples_done", batches.position().samples_done}});
  };
  const auto read = [=](const Config& saved) {
    const BatchPosition position{saved["epoch"].as_integer(), saved["samples_done"].as_integer()};
    BatchIterator(batches.data(), batches.options()).seek(position);  // A spare one checks the position.
    return [=] { batches.seek(position); };
  };
  return add_entry(
      {.name = name, .kind = "batch iterator", .settings = settings, .numbers = numbers, .read_numbers = read});
}

LoopCheckpoint& LoopCheckpoint::add(const std::string& name, int64_t* counter) {
  return add_entry(number_entry(name, "counter", counter));
}

LoopCheckpoint& LoopCheckpoint::add(const std::string& name, double* number) {
  return add_entry(number_entry(name, "number", number));
}

void LoopCheckpoint::save(const std::string& path) const {
  check_all_slots_are_kept(entries_);
  StateWriter writer;
  Config described = Config::object();
  for (const std::shared_ptr<const CheckpointEntry>& entry : entries_) {
    check_entry_is_finite(*entry, path);
    const Variables variables = entry->variables();
    described.set(entry->name, Config::object({{"identity", entry->identity()},
                                               {"numbers", entry->numbers()},
                                               {"variables", writer.add({variables.begin(), variables.end()})}}));
  }
  const std::string bytes = writer.finish(Config::object({{"entries", described}}));
  write_file(path, [&](const ByteSink& write) { write(bytes); });
}

void LoopCheckpoint::restore(const std::string& path) const {
  in_context(path, [&] {
    const std::string bytes = read_start(path, INT64_MAX);
    StateReader reader(bytes);
    const Config& described = reader.header()["entries"];
    if (described.is_null()) fail("the file is a checkpoint of fit, which resumes it with `resume`");
    for (const std::shared_ptr<const CheckpointEntry>& entry : entries_) {
      if (!described.contains(entry->name)) fail("the checkpoint has nothing named '{}'", entry->name);
    }
    // The tensors lie in the file's order. Nothing changes until all of them have been read and checked.
    std::vector<CheckpointEntry::Commit> commits;
    for (const std::pair<std::string, Config>& saved : described.members()) {
      const auto entry = std::ranges::find(entries_, saved.first, &CheckpointEntry::name);
      if (entry == entries_.end()) fail("the checkpoint has '{}', which was not added to this one", saved.first);
      commits.push_back(in_context("'" + saved.first + "'", [&] { return read_entry(**entry, saved.second, reader); }));
    }
    for (const CheckpointEntry::Commit& commit : commits) commit();
    reader.restore_random_state();
  });
}

bool LoopCheckpoint::restore_if_present(const std::string& path) const {
  // A file that cannot be reached is not taken for a missing one: `restore` says what is wrong with it.
  std::error_code error;
  if (std::filesystem::status(path, error).type() == std::filesystem::file_type::not_found) return false;
  restore(path);
  return true;
}

}  // namespace tarn
