#include "framework/cli/commands.hpp"
#include "framework/models/model_impl.hpp"

namespace tarn::cli {
namespace {

Config shapes_of(const Symbols& symbols) {
  Config::Items shapes;
  for (const Symbol& symbol : symbols) shapes.push_back(to_config(symbol.shape()));
  return Config::list(shapes);
}

}  // namespace

int summary(const Arguments& arguments) {
  const Model model = open_model(arguments);
  if (!model.built())
    fail("{}: the model has no input shape; give one with --input-shape, such as 28,28,1", arguments.model);
  if (!arguments.json) {
    model.summary();
    return 0;
  }
  const Layers layers = model.layers();
  const std::vector<Symbols> outputs = model.model_impl().layer_outputs();
  Config::Items rows;
  for (size_t i = 0; i < layers.size(); ++i) {
    rows.push_back(Config::object({{"name", layers[i].name()},
                                   {"class_name", layers[i].class_name()},
                                   {"output_shapes", shapes_of(outputs[i])},
                                   {"params", layers[i].count_params()}}));
  }
  print_json(Config::object({{"name", model.name()},
                             {"total_params", model.count_params()},
                             {"input_shapes", shapes_of(model.inputs())},
                             {"output_shapes", shapes_of(model.outputs())},
                             {"layers", Config::list(rows)}}));
  return 0;
}

}  // namespace tarn::cli
