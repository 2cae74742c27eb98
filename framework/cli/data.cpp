// Opening the data that the flags name, in the form that the model needs.

#include <filesystem>

#include "framework/classes.hpp"
#include "framework/cli/commands.hpp"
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
    fail("it has {} classes, but the model tells only {} apart: {}", names.size(), classes, shown(to_config(names)));
}

}  // namespace

std::string data_source(const Arguments& arguments) {
  return arguments.x.empty()
             ? arguments.data
             : fmt::format("x = {}, y = {}", comma_separated(arguments.x), comma_separated(arguments.y));
}

DataSplits open_data(const Model& model, const Arguments& arguments, bool will_train) {
  const DataOptions options{.class_names = arguments.class_names,
                            .label_column = arguments.label_column,
                            .columns = arguments.columns,
                            .class_count = class_count(model),
                            .memory_bytes = arguments.data_memory << 20,
                            .prefers_disk = arguments.distributed};
  if (!arguments.x.empty()) return {open_npy_dataset(arguments.x, arguments.y, options)};
  if (arguments.data.empty()) throw UsageError("give the data as --x X.npy --y Y.npy, or as --data PATH");
  DataSplits splits = open_path(model, arguments, options, will_train);
  for (const std::string& note : splits.notes) tell(fmt::format("{}: {}", arguments.data, note));
  return splits;
}

void prepare_for(const Model& model, const Arguments& arguments, const Dataset& data, bool will_train) {
  at_place(data_source(arguments), [&] { check_inputs_and_classes(model, data); });
  const Tensors targets = data.impl().all_targets();
  choose_settings(model, arguments, targets.empty() ? data.get(0, std::min<int64_t>(data.size(), 256)).y : targets,
                  will_train);
  at_place(data_source(arguments), [&] { check_dataset(model, data); });
}

}  // namespace tarn::cli
