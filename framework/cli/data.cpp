#include "framework/cli/data.hpp"

#include <tarn/tasks.hpp>

#include <algorithm>
#include <filesystem>

#include "backends/support/files/files.hpp"
#include "framework/data/class_labels.hpp"
#include "framework/models/classes.hpp"
#include "framework/training/batches.hpp"
#include "framework/training/model_labels.hpp"
#include "layers/config/names.hpp"

namespace tarn::cli {
namespace {

/// What to forget of a model's earlier data, so that it can go on training with other data.
enum class Forgetting { nothing, classes, classes_and_columns };

DataOptions options_for(const Model& model, const DataFlags& flags, const DataUse& use, Forgetting forgetting) {
  DataOptions options = data_options_for(model);
  if (forgetting != Forgetting::nothing) {
    options.class_names.clear();
    options.label_columns.clear();
    options.label_separator.reset();
    options.label_values.clear();
  }
  const bool is_folder = std::filesystem::is_directory(flags.path);
  if (forgetting == Forgetting::classes_and_columns || is_folder) options.columns.clear();
  const bool learns_columns = use.purpose == Purpose::training && (flags.standardize || !flags.one_hot.empty());
  if (forgetting == Forgetting::classes_and_columns || learns_columns) options.column_facts.clear();
  if (use.gets_new_head && is_folder) {
    options.class_count = 0;
    options.ignore_label.reset();
    options.targets.reset();
    if (options.target_shape.rank() > 0) options.target_shape[-1] = options.images.channels;
  }
  if (!use.losses.empty() && !use.losses[0].starts_with('{') && options.target_shape.rank() > 0) {
    const Config name = in_context("--loss", [&] { return Loss(use.losses[0]).config()["class_name"]; });
    options.targets =
        name.is_string() && is_regression_loss(name.as_string()) ? std::optional(TargetKind::images) : std::nullopt;
  }
  options.prefers_disk = use.prefers_disk;
  flags.apply_to(options);
  return options;
}

/// Classes and columns keep the places that the model has learned. Only training may continue with others.
DataSplits open_path(const Model& model, const DataFlags& flags, const DataUse& use) {
  const DataFacts& known = model.data_facts();
  std::vector<Forgetting> attempts{Forgetting::nothing};
  if (use.purpose == Purpose::training) {
    if (!known.class_names.empty() || !known.label_columns.empty() || !known.label_values.empty())
      attempts.push_back(Forgetting::classes);
    if (!known.columns.empty()) attempts.push_back(Forgetting::classes_and_columns);
  }
  for (size_t i = 0;; ++i) {
    try {
      DataSplits splits = open_dataset(flags.path, options_for(model, flags, use, attempts[i]));
      if (i > 0)
        splits.notes.emplace_back(
            "the classes or columns differ from those that the model was trained on, and replace them");
      return splits;
    } catch (const Error&) {
      if (i + 1 == attempts.size()) throw;
    }
  }
}

void check_inputs_and_classes(const Model& model, const Dataset& data) {
  if (data.size() == 0) fail("x has no rows");
  fitted_inputs(model, as_placeholders(data.get(0, 1).x, data.size()));
  const std::vector<std::string> names = data.facts().class_names;
  if (data.facts().targets != TargetKind::labels && !image_output_shape(model)) {
    fail("the targets are masks or images, but the model's output has shape {}", model.output_specs().at(0).shape);
  }
  const std::optional<Shape> image = image_output_shape(model);
  if (image && (*image)[0] > 1 && data.facts().images && data.facts().targets == TargetKind::labels) {
    fail(
        "the model gives a mask or an image, so its data is a folder with images/ beside masks/ or targets/; rename "
        "the two folders, or link to them");
  }
  const int64_t classes = class_count(model);
  if (classes > 0 && std::ssize(names) > classes) {
    fail("the data has {} classes, but the model tells only {} apart: {}", names.size(), classes,
         shown(to_config(names)));
  }
}

/// The samples of each class. Empty unless each sample has one label, and that is a class of the data or the model.
std::vector<int64_t> samples_per_class(const Dataset& data, int64_t model_classes) {
  const Tensors targets = data.impl().all_targets();
  if (targets.size() != 1 || is_floating(targets[0].dtype()) || targets[0].size() != data.size()) return {};
  const int64_t named = std::ssize(data.facts().class_names);
  std::vector<int64_t> counts(named > 0 ? named : model_classes);
  for (const int64_t label : targets[0].to_vector<int64_t>()) {
    if (label < 0 || label >= std::ssize(counts)) return {};
    ++counts[label];
  }
  return counts;
}

/// "training: 8 samples in 2 classes: cat (5), dog (3)".
void tell_classes(const std::string& place, const Dataset& data, int64_t model_classes) {
  constexpr size_t most_listed = 200;
  const std::vector<int64_t> counts = samples_per_class(data, model_classes);
  const std::vector<std::string> names = data.facts().class_names;
  std::vector<std::string> entries;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > 0) {
      entries.push_back(fmt::format("{} ({})", names.empty() ? std::to_string(i) : names[i], counts[i]));
    }
  }
  const size_t present = entries.size();
  if (present == 0) return;
  if (present > most_listed) {
    entries.resize(most_listed);
    entries.push_back(fmt::format("and {} more", present - most_listed));
  }
  tell(fmt::format("{}: {} sample{} in {} class{}: {}", place, data.size(), data.size() == 1 ? "" : "s", present,
                   present == 1 ? "" : "es", comma_separated(entries)));
}

void tell_classes(const std::string& path, const DataSplits& splits, int64_t model_classes) {
  if (splits.training) tell_classes(splits.test ? path + ": training" : path, *splits.training, model_classes);
  if (splits.validation) tell_classes(path + ": validation", *splits.validation, model_classes);
  if (splits.test && has_own_test_split(splits)) tell_classes(path + ": test", *splits.test, model_classes);
}

/// Names are numbered in order, so one that is absent shifts those after it.
void warn_of_fewer_classes(const Model& model, const Dataset& data, const std::string& source) {
  const int64_t classes = class_count(model);
  const std::vector<std::string> names = data.facts().class_names;
  const std::vector<int64_t> counts = samples_per_class(data, classes);
  const int64_t present = std::count_if(counts.begin(), counts.end(), [](int64_t count) { return count > 0; });
  if (!names.empty() && std::ssize(names) < classes) {
    tell(fmt::format(
        "warning: {} has fewer classes than the model, {} against {}, and they are taken to be its first ones; to "
        "place them otherwise, list all of the model's classes in order with --class-names",
        source, names.size(), classes));
  } else if (present > 0 && present < classes) {
    tell(fmt::format("warning: {} has fewer classes than the model: there are samples of {} of its {}", source, present,
                     classes));
  }
}

}  // namespace

void tell_notes(const std::string& path, const DataSplits& splits) {
  constexpr std::string_view warning = "warning: ";
  for (const std::string& note : splits.notes) {
    const size_t start = note.starts_with(warning) ? warning.size() : 0;
    tell(fmt::format("{}{}: {}", note.substr(0, start), path, note.substr(start)));
  }
}

bool has_own_test_split(const DataSplits& splits) {
  return splits.test && !(splits.validation && &splits.validation->impl() == &splits.test->impl());
}

DataSplits open_data(const Model& model, const DataFlags& flags, const DataUse& use) {
  if (!flags.x.empty()) {
    if (!model.data_facts().column_facts.empty()) tell(table_encoding_warning);
    DataOptions options{.prefers_disk = use.prefers_disk};
    flags.apply_to(options);
    return {open_npy_dataset(flags.x, flags.y, options)};
  }
  if (flags.path.empty()) throw UsageError("give the data as --x X.npy --y Y.npy, or as --data PATH");
  const bool learns_columns = flags.standardize || !flags.one_hot.empty();
  if (learns_columns && use.purpose == Purpose::evaluation && model.data_facts().column_facts.empty()) {
    tell("warning: the model remembers no categories, means or deviations, so they are taken from this table");
  }
  DataSplits splits = open_path(model, flags, use);
  tell_notes(flags.path, splits);
  tell_classes(flags.path, splits, class_count(model));
  return splits;
}

Dataset prepare_for(const Model& model, const Dataset& data, const DataFlags& flags, const CompileFlags& settings,
                    Purpose purpose) {
  // Of targets that stay on disk, this many are enough to pick a loss.
  constexpr int64_t sampled_targets = 256;
  const std::string source = flags.source();
  in_context(source, [&] { check_inputs_and_classes(model, data); });
  const TargetKind kind = data.facts().targets;
  Tensors targets = data.impl().all_targets();
  if (targets.empty()) targets = data.get(0, std::min(data.size(), kind == TargetKind::labels ? sampled_targets : 1)).y;
  DataFacts known = model.data_facts();
  if (flags.labels.ignored) known.ignore_label = flags.labels.ignored;
  if (kind == TargetKind::masks) {
    known.ignore_label = data.facts().ignore_label;
    known.label_values = data.facts().label_values;
  }
  model.set_data_facts(known);
  choose_settings(model, settings, targets, purpose, kind);

  const std::vector<int64_t> values = label_values_for(model, data, purpose == Purpose::training);
  if (!values.empty() && values != known.label_values) tell(fmt::format("{}: {}", source, label_values_note(values)));
  Dataset labelled = with_labels_as_classes(data, values);
  in_context(source, [&] {
    warn_of_fewer_classes(model, labelled, source);
    check_dataset(model, false, labelled);
  });
  return labelled;
}

void check_array_outputs(const std::vector<std::string>& paths, size_t count, std::string_view what,
                         std::string_view other_form) {
  if (paths.size() != count) fail("the model has {} {}, but --output was given {} times", count, what, paths.size());
  for (const std::string& path : paths) {
    for (const std::string_view form : {".csv", ".jpeg", ".jpg", ".json", ".npz", ".png", ".txt"}) {
      if (form != other_form && lowered(path).ends_with(form)) {
        throw UsageError(fmt::format("--output {}: expected a .npy or a {} file", path, other_form));
      }
    }
    check_writable(path);
  }
}

}  // namespace tarn::cli
