// Opening the data that the flags name, in the form that the model needs.

#include "framework/cli/data.hpp"

#include <algorithm>
#include <filesystem>

#include "framework/models/classes.hpp"
#include "layers/config/names.hpp"

namespace tarn::cli {
namespace {

DataSplits open_path(const Model& model, const Arguments& arguments, DataOptions options, bool will_train) {
  if (model.built() && std::filesystem::is_directory(arguments.data)) {
    try {
      options.images = image_options(model);
    } catch (const Error&) {
      options.images = {};  // The folder may hold other data than pictures; if not, their shape is reported later.
    }
  }
  if (!arguments.image_fit.empty()) options.images.fit = arguments.image_fit;
  // Classes and columns keep the places that the model has learned. Only training may go on with others.
  DataOptions named = options;
  if (named.class_names.empty()) named.class_names = model.data_facts().class_names;
  if (named.columns.empty()) named.columns = model.data_facts().columns;
  try {
    return open_dataset(arguments.data, named);
  } catch (const Error&) {
    if (!will_train || (named.class_names == options.class_names && named.columns == options.columns)) throw;
  }
  DataSplits splits = open_dataset(arguments.data, options);
  splits.notes.emplace_back("its classes or columns differ from those that the model was trained on, and replace them");
  return splits;
}

void check_inputs_and_classes(const Model& model, const Dataset& data) {
  if (data.size() == 0) fail("x has no rows");
  fitted_inputs(model, as_placeholders(data.get(0, 1).x, data.size()));
  const std::vector<std::string> names = data.facts().class_names;
  const int64_t classes = class_count(model);
  if (classes > 0 && std::ssize(names) > classes)
    fail("the data has {} classes, but the model tells only {} apart: {}", names.size(), classes,
         shown(to_config(names)));
}

char parse_delimiter(const std::string& text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "space") return ' ';
  if (text.size() != 1)
    throw UsageError(fmt::format("--delimiter {}: expected one ASCII character, tab or space", text));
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
    if (counts[i] > 0)
      entries.push_back(fmt::format("{} ({})", names.empty() ? std::to_string(i) : names[i], counts[i]));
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
void warn_of_fewer_classes(const Model& model, const Arguments& arguments, const Dataset& data) {
  const int64_t classes = class_count(model);
  const std::vector<std::string> names = data.facts().class_names;
  const std::vector<int64_t> counts = samples_per_class(data, classes);
  const int64_t present = std::count_if(counts.begin(), counts.end(), [](int64_t count) { return count > 0; });
  if (!names.empty() && std::ssize(names) < classes) {
    tell(fmt::format(
        "warning: {} has fewer classes than the model, {} against {}, and they are taken to be its first ones; to "
        "place them otherwise, list all of the model's classes in order with --class-names",
        data_source(arguments), names.size(), classes));
  } else if (present > 0 && present < classes) {
    tell(fmt::format("warning: {} has fewer classes than the model: there are samples of {} of its {}",
                     data_source(arguments), present, classes));
  }
}

}  // namespace

DataOptions table_options(const Arguments& arguments) {
  DataOptions options{
      .label_column = arguments.label_column, .columns = arguments.columns, .encoding = arguments.encoding};
  if (!arguments.header.empty()) options.header = arguments.header == "yes";
  if (!arguments.delimiter.empty()) options.delimiter = parse_delimiter(arguments.delimiter);
  if (!arguments.decimal.empty()) options.decimal = arguments.decimal[0];
  return options;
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

std::string data_source(const Arguments& arguments) {
  return arguments.x.empty()
             ? arguments.data
             : fmt::format("x = {}, y = {}", comma_separated(arguments.x), comma_separated(arguments.y));
}

DataSplits open_data(const Model& model, const Arguments& arguments, bool will_train) {
  DataOptions options = table_options(arguments);
  options.class_names = arguments.class_names;
  options.class_count = class_count(model);
  options.memory_bytes = arguments.data_memory << 20;
  options.prefers_disk = arguments.distributed;
  if (!arguments.x.empty()) return {open_npy_dataset(arguments.x, arguments.y, options)};
  if (arguments.data.empty()) throw UsageError("give the data as --x X.npy --y Y.npy, or as --data PATH");
  DataSplits splits = open_path(model, arguments, options, will_train);
  tell_notes(arguments.data, splits);
  tell_classes(arguments.data, splits, options.class_count);
  return splits;
}

void prepare_for(const Model& model, const Arguments& arguments, const Dataset& data, bool will_train) {
  at_place(data_source(arguments), [&] { check_inputs_and_classes(model, data); });
  warn_of_fewer_classes(model, arguments, data);
  const Tensors targets = data.impl().all_targets();
  choose_settings(model, arguments, targets.empty() ? data.get(0, std::min<int64_t>(data.size(), 256)).y : targets,
                  will_train);
  at_place(data_source(arguments), [&] { check_dataset(model, data); });
}

}  // namespace tarn::cli
