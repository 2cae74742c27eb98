#include "framework/cli/data.hpp"

#include <algorithm>
#include <filesystem>

#include "backends/support/files/files.hpp"
#include "framework/models/classes.hpp"
#include "framework/training/batches.hpp"
#include "layers/config/names.hpp"

namespace tarn::cli {
namespace {

DataSplits open_path(const Model& model, const DataFlags& flags, DataOptions options, Purpose purpose) {
  if (model.built() && std::filesystem::is_directory(flags.path)) {
    try {
      options.images = image_options(model);
    } catch (const Error&) {
      options.images = {};  // The folder may hold other data than images; if not, their shape is reported later.
    }
  }
  if (!flags.image_fit.empty()) options.images.fit = flags.image_fit;
  // Classes and columns keep the places that the model has learned. Only training may continue with others.
  DataOptions named = options;
  if (named.class_names.empty()) named.class_names = model.data_facts().class_names;
  if (named.columns.empty()) named.columns = model.data_facts().columns;
  try {
    return open_dataset(flags.path, named);
  } catch (const Error&) {
    const bool has_used_model_facts = named.class_names != options.class_names || named.columns != options.columns;
    if (purpose != Purpose::training || !has_used_model_facts) throw;
  }
  DataSplits splits = open_dataset(flags.path, options);
  splits.notes.emplace_back("the classes or columns differ from those that the model was trained on, and replace them");
  return splits;
}

void check_inputs_and_classes(const Model& model, const Dataset& data) {
  if (data.size() == 0) fail("x has no rows");
  fitted_inputs(model, as_placeholders(data.get(0, 1).x, data.size()));
  const std::vector<std::string> names = data.facts().class_names;
  const int64_t classes = class_count(model);
  if (classes > 0 && std::ssize(names) > classes) {
    fail("the data has {} classes, but the model tells only {} apart: {}", names.size(), classes,
         shown(to_config(names)));
  }
}

char parse_delimiter(const std::string& text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "space") return ' ';
  if (text.size() != 1) {
    throw UsageError(fmt::format("--delimiter {}: expected one ASCII character, tab or space", text));
  }
  return text[0];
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

std::vector<CLI::Option*> TableFlags::add_flags(CLI::App& app) {
  return {add_repeated_flag(app, "--columns", columns, "In a table: the inputs, with commas between")->delimiter(','),
          app.add_option("--header", header, "Whether a table's first row names its columns")
              ->check(CLI::IsMember({"yes", "no"})),
          app.add_option("--delimiter", delimiter, "Between a table's cells: a character, tab or space"),
          app.add_option("--decimal", decimal, "A table's decimal mark")->check(CLI::IsMember({".", ","})),
          app.add_option("--encoding", encoding, "A table's encoding, such as shift_jis")};
}

DataOptions TableFlags::options() const {
  DataOptions given{.columns = columns, .encoding = encoding};
  if (!header.empty()) given.header = header == "yes";
  if (!delimiter.empty()) given.delimiter = parse_delimiter(delimiter);
  if (!decimal.empty()) given.decimal = decimal[0];
  return given;
}

void DataFlags::add_flags(CLI::App& app) {
  constexpr int most_megabytes = 1 << 30;  // Their bytes must fit an int64.
  CLI::Option* x_flag = add_repeated_flag(app, "--x", x, "A .npy file for each input");
  CLI::Option* y_flag = add_repeated_flag(app, "--y", y, "A .npy file of targets for each output");
  x_flag->needs(y_flag);
  y_flag->needs(x_flag);
  app.add_option("--data", path, "A folder of IDX files, CIFAR files or class folders, a .npz, or a CSV file")
      ->excludes(x_flag);
  app.add_option("--label-column", label_column, "In a CSV file: a name, a number from 1, first or last")
      ->excludes(x_flag);
  for (CLI::Option* flag : table.add_flags(app)) flag->excludes(x_flag);
  add_repeated_flag(app, "--class-names", class_names, "The classes in order, with commas between")->delimiter(',');
  app.add_option("--image-fit", image_fit, "How images get the model's size")
      ->check(CLI::IsMember({"stretch", "crop", "pad"}))
      ->excludes(x_flag);
  app.add_option("--data-memory", memory_megabytes, "Megabytes above which an array stays on disk")
      ->check(CLI::Range(0, most_megabytes))
      ->capture_default_str();
}

void DataFlags::add_inputs(CommandFiles& files) const {
  files.inputs.add("--data", {path});
  files.inputs.add("--x", x);
  files.inputs.add("--y", y);
}

std::string DataFlags::source() const {
  return x.empty() ? path : fmt::format("x = {}, y = {}", comma_separated(x), comma_separated(y));
}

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

DataSplits open_data(const Model& model, const DataFlags& flags, Purpose purpose, bool prefers_disk) {
  DataOptions options = flags.table.options();
  options.label_column = flags.label_column;
  options.class_names = flags.class_names;
  options.class_count = class_count(model);
  options.memory_bytes = flags.memory_megabytes * DataFlags::megabyte;
  options.prefers_disk = prefers_disk;
  if (!flags.x.empty()) return {open_npy_dataset(flags.x, flags.y, options)};
  if (flags.path.empty()) throw UsageError("give the data as --x X.npy --y Y.npy, or as --data PATH");
  DataSplits splits = open_path(model, flags, options, purpose);
  tell_notes(flags.path, splits);
  tell_classes(flags.path, splits, options.class_count);
  return splits;
}

void prepare_for(const Model& model, const Dataset& data, const std::string& source, const CompileFlags& settings,
                 Purpose purpose) {
  // Of targets that stay on disk, this many are enough to pick a loss.
  constexpr int64_t sampled_targets = 256;
  at_place(source, [&] { check_inputs_and_classes(model, data); });
  warn_of_fewer_classes(model, data, source);
  Tensors targets = data.impl().all_targets();
  if (targets.empty()) targets = data.get(0, std::min(data.size(), sampled_targets)).y;
  choose_settings(model, settings, targets, purpose);
  at_place(source, [&] { check_dataset(model, false, data); });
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
