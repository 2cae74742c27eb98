#include "framework/cli/commands.hpp"
#include "framework/text.hpp"
#include "framework/training/samples.hpp"

namespace tarn::cli {

int evaluate(const Arguments& arguments) {
  const Model model = open_model(arguments);
  const DataSplits splits = open_data(arguments);
  const LabelledData& data = splits.test ? *splits.test : *splits.training;
  const Logs logs = at_place(data.source, [&] {
    const Tensors x = fitted_inputs(model, data.x);
    mention_fresh_weights(model, arguments);
    choose_settings(model, arguments, data.y, false);
    return model.evaluate(x, data.y, {.batch_size = arguments.batch_size});
  });
  Config result = Config::object();
  for (const auto& [name, value] : logs) result.set(name, value);
  arguments.json ? print_json(result) : fmt::print("{}\n", logs_text(logs));
  return 0;
}

}  // namespace tarn::cli
