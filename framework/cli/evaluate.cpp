#include "framework/cli/data.hpp"
#include "framework/cli/model.hpp"
#include "framework/reporting/text.hpp"

namespace tarn::cli {
namespace {

struct EvaluateArgs : RunFlags {
  DataFlags data;
  CompileFlags settings;
  int64_t batch_size = default_batch_size;

  void add_flags(CLI::App& app) {
    RunFlags::add_flags(app);
    data.add_flags(app);
    settings.add_loss_flags(app);
    add_batch_size_flag(app, batch_size);
  }

  CommandFiles files() const {
    CommandFiles named = RunFlags::files();
    data.add_inputs(named);
    return named;
  }
};

int run_evaluate(const EvaluateArgs& args) {
  const Model model = open_model(args);
  const DataSplits splits =
      open_data(model, args.data, {.purpose = Purpose::evaluation, .losses = args.settings.losses});
  // Without a test split, `test` holds the validation split.
  const Dataset& chosen = splits.test ? *splits.test : splits.training.value();
  if (splits.test) tell(fmt::format("evaluating on the {} split", has_own_test_split(splits) ? "test" : "validation"));
  const Dataset data = prepare_for(model, chosen, args.data, args.settings, Purpose::evaluation);
  mention_fresh_weights(model, args);

  const auto numerics_check = args.start_numerics_check();
  const Logs logs =
      in_context(args.data.source(), [&] { return model.evaluate(data, {.batch_size = args.batch_size}); });
  Config result = Config::object();
  for (const auto& [name, value] : logs) result.set(name, value);
  args.print_result(result, logs_text(logs) + "\n");
  return exit_success;
}

}  // namespace

Subcommand evaluate_command() {
  return make_subcommand("evaluate", "Show the loss and metrics", "tarn evaluate model.keras --x x.npy --y y.npy",
                         run_evaluate);
}

}  // namespace tarn::cli
