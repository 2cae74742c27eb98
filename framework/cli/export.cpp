#include "backends/support/files/files.hpp"
#include "framework/cli/commands.hpp"

namespace tarn::cli {

void check_model_output(const std::string& path) {
  if (!path.ends_with(".keras") && !path.ends_with(".weights.h5") && !path.ends_with(".json") &&
      !path.ends_with(".onnx")) {
    throw UsageError(
        fmt::format("--output {}: expected a name that ends in .keras, .onnx, .weights.h5 or .json", path));
  }
  check_writable(path);
}

void write_model(const Model& model, const std::string& path) {
  if (path.ends_with(".json")) return write_file(path, [&](const ByteSink& write) { write(model.to_json(2) + "\n"); });
  if (path.ends_with(".onnx")) return model.export_onnx(path);
  if (path.ends_with(".keras")) return model.save(path);
  model.save_weights(path);
}

int export_model(const Arguments& arguments) {
  check_model_output(arguments.output);
  const Model model = open_model(arguments);
  if (!arguments.output.ends_with(".json")) mention_fresh_weights(model, arguments);
  write_model(model, arguments.output);
  if (arguments.json) print_json(Config::object({{"output", arguments.output}}));
  return 0;
}

}  // namespace tarn::cli
