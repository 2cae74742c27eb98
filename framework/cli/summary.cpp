#include <tarn/plot.hpp>

#include "backends/support/files/output.hpp"
#include "framework/cli/model.hpp"
#include "framework/models/connections.hpp"
#include "framework/models/model_impl.hpp"

namespace tarn::cli {
namespace {

struct SummaryArgs : ModelFlags {
  std::string output;
  bool collapse_nested = false;

  void add_flags(CLI::App& app) {
    ModelFlags::add_flags(app);
    CLI::Option* output_flag = app.add_option("--output", output, "A .svg file for a drawing of the graph");
    app.add_flag("--collapse-nested", collapse_nested, "Draw a nested model as one box")->needs(output_flag);
  }

  CommandFiles files() const {
    CommandFiles named = ModelFlags::files();
    named.outputs.add("--output", {output});
    return named;
  }
};

Config shapes_of(const Symbols& symbols) {
  Config::Items shapes;
  for (const Symbol& symbol : symbols) shapes.push_back(to_config(symbol.shape()));
  return Config::list(shapes);
}

/// For each call of the layer, a list of its inputs.
Config sources_of(const Layer& layer, const Connections& connections) {
  Config::Items calls;
  for (const std::vector<Source>& sources : connections.sources_of(layer)) {
    Config::Items inputs;
    for (const Source& source : sources) {
      inputs.push_back(
          Config::object({{"layer", source.layer.name()}, {"call", source.call}, {"output", source.output}}));
    }
    calls.push_back(Config::list(inputs));
  }
  return Config::list(calls);
}

Config summary_json(const Model& model) {
  const Layers layers = model.layers();
  const std::vector<Symbols> outputs = model.model_impl().layer_outputs();
  const Connections connections(model);
  Config::Items rows;
  for (size_t i = 0; i < layers.size(); ++i) {
    rows.push_back(Config::object({{"name", layers[i].name()},
                                   {"class_name", layers[i].class_name()},
                                   {"output_shapes", shapes_of(outputs[i])},
                                   {"params", layers[i].count_params()},
                                   {"connected_to", sources_of(layers[i], connections)}}));
  }
  return Config::object({{"name", model.name()},
                         {"total_params", model.count_params()},
                         {"input_shapes", shapes_of(model.inputs())},
                         {"output_shapes", shapes_of(model.outputs())},
                         {"layers", Config::list(rows)}});
}

int run_summary(const SummaryArgs& args) {
  if (!args.output.empty() && !is_stream(args.output) && !lowered(args.output).ends_with(".svg")) {
    throw UsageError(fmt::format("--output {}: expected a name that ends in .svg", args.output));
  }
  const Model model = open_model(args);
  if (!model.built()) {
    fail("{}: the model has no input shape; give one with --input-shape, such as 28,28,1", args.model);
  }
  if (!args.output.empty()) plot_model(model, args.output, {.expand_nested = !args.collapse_nested});
  if (args.json) {
    print_json(summary_json(model));
  } else {
    model.summary();
  }
  return exit_success;
}

}  // namespace

Subcommand summary_command() {
  return make_subcommand("summary", "Show layers, shapes and parameter counts", "tarn summary model.json", run_summary);
}

}  // namespace tarn::cli
