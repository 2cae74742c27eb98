#include "framework/cli/commands.hpp"
#include "framework/text.hpp"
#include "framework/training/samples.hpp"

namespace tarn::cli {

int train(const Arguments& arguments) {
  if (!arguments.output.empty()) check_model_output(arguments.output);
  if (arguments.output.ends_with(".json"))
    throw UsageError("--output: a .json file would lose the trained weights; use .keras");
  const Model model = open_model(arguments);
  const DataSplits data = open_data(arguments);
  if (!data.training) fail("{}: the folder has test files, but no training files", arguments.data);
  FitOptions options{.epochs = arguments.epochs,
                     .batch_size = arguments.batch_size,
                     .verbose = true,
                     .validation_split = arguments.validation_split,
                     .shuffle = !arguments.no_shuffle};
  const bool validates_on_test = data.test && arguments.validation_split == 0;
  if (validates_on_test) options.validation_data = {data.test->x, data.test->y};

  const History history = at_place(data.training->source, [&] {
    const Tensors x = fitted_inputs(model, data.training->x);
    choose_settings(model, arguments, data.training->y, true);
    return model.fit(x, data.training->y, options);
  });

  if (!arguments.output.empty()) {
    write_model(model, arguments.output);
    tell("saved " + arguments.output);
  }

  Config lists = Config::object();
  Logs last;
  for (const auto& [name, values] : history) {
    lists.set(name, to_config(values));
    last.entry(validates_on_test && name.starts_with("val_") ? "test " + name.substr(4) : name) = values.back();
  }
  arguments.json ? print_json(Config::object({{"history", lists}})) : fmt::print("{}\n", logs_text(last));
  return 0;
}

}  // namespace tarn::cli
