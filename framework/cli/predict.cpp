#include "framework/cli/commands.hpp"
#include "framework/training/samples.hpp"

namespace tarn::cli {

int predict(const Arguments& arguments) {
  const Model model = open_model(arguments);
  const std::string source = comma_separated(arguments.x);
  Tensors x = load_arrays(arguments.x);
  x = at_place(source, [&] { return fitted_inputs(model, x); });
  check_outputs(arguments, model.output_specs().size(), "outputs");
  mention_fresh_weights(model, arguments);
  const Tensors outputs = at_place(source, [&] { return model.predict(x, {.batch_size = arguments.batch_size}); });
  Config::Items shapes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    save_npy(arguments.outputs[i], outputs[i]);
    shapes.push_back(to_config(outputs[i].shape()));
  }
  if (arguments.json) print_json(Config::object({{"output_shapes", Config::list(shapes)}}));
  return 0;
}

}  // namespace tarn::cli
