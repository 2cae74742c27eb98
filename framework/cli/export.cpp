#include <tarn/deploy.hpp>

#include "framework/cli/data.hpp"
#include "framework/cli/model.hpp"

namespace tarn::cli {
namespace {

struct ExportArgs : ModelFlags {
  std::string output;
  bool no_optimizer = false;

  void add_flags(CLI::App& app) {
    ModelFlags::add_flags(app);
    app.add_option("--output", output, "A .keras, .safetensors, .onnx, .c, .weights.h5 or .json file")->required();
    add_no_optimizer_flag(app, no_optimizer);
  }

  CommandFiles files() const {
    CommandFiles named = ModelFlags::files();
    named.outputs.add_model("--output", output);
    if (output.ends_with(".c")) named.outputs.add("--output's header", {output.substr(0, output.size() - 1) + "h"});
    return named;
  }
};

int run_export(const ExportArgs& args) {
  check_model_output(args.output);
  const Model model = open_model(args);
  if (!args.output.ends_with(".json")) mention_fresh_weights(model, args);
  if (!model.data_facts().column_facts.empty()) tell(table_encoding_warning);
  if (args.output.ends_with(".c")) {
    const size_t told = model.warnings().size();
    const CExportSizes sizes = export_c(model, args.output);
    for (size_t i = told; i < model.warnings().size(); ++i) tell("warning: " + model.warnings()[i]);
    args.print_result(Config::object({{"output", args.output},
                                      {"weight_bytes", sizes.weight_bytes},
                                      {"workspace_bytes", sizes.workspace_bytes}}),
                      fmt::format("weights {} bytes, workspace {} bytes\n", sizes.weight_bytes, sizes.workspace_bytes));
    return exit_success;
  }
  write_model(model, args.output, {.include_optimizer = !args.no_optimizer});
  if (args.json) print_json(Config::object({{"output", args.output}}));
  return exit_success;
}

}  // namespace

Subcommand export_command() {
  return make_subcommand("export", "Convert a model",
                         "tarn export model.json --weights weights.h5 --output model.keras", run_export);
}

}  // namespace tarn::cli
