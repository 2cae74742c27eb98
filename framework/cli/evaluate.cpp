#include "framework/cli/commands.hpp"
#include "framework/cli/data.hpp"
#include "framework/reporting/text.hpp"

namespace tarn::cli {

int evaluate(const Arguments& arguments) {
  const Model model = open_model(arguments);
  const DataSplits splits = open_data(model, arguments, false);
  // Without a test split, `test` holds the validation split.
  const Dataset& data = splits.test ? *splits.test : splits.training.value();
  if (splits.test) tell(fmt::format("evaluating on the {} split", has_own_test_split(splits) ? "test" : "validation"));
  prepare_for(model, arguments, data, false);
  mention_fresh_weights(model, arguments);
  const Logs logs =
      at_place(data_source(arguments), [&] { return model.evaluate(data, {.batch_size = arguments.batch_size}); });
  Config result = Config::object();
  for (const auto& [name, value] : logs) result.set(name, value);
  if (arguments.json) {
    print_json(result);
  } else {
    fmt::print("{}\n", logs_text(logs));
  }
  return 0;
}

}  // namespace tarn::cli
