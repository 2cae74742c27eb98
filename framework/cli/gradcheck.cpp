#include <algorithm>
#include <iostream>
#include <set>

#include "framework/cli/model.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/reporting/text.hpp"
#include "layers/base/call_scope.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn::cli {
namespace {

struct GradcheckArgs : RunFlags {};

struct Call {
  Layer layer;
  Tensors inputs;
  Config keywords;
};

bool gives_no_floats(const Call& call) {
  Specs inputs;
  for (const Tensor& input : call.inputs) inputs.push_back(input.spec());
  return std::ranges::none_of(call.layer.compute_output_specs(inputs, call.keywords),
                              [](const TensorSpec& output) { return is_floating(output.dtype); });
}

/// The first call of each layer that has a gradient, with the values that reach it, and then the whole model's.
std::vector<Call> calls_in(const Model& model, const Tensors& x) {
  std::vector<Call> calls;
  std::set<const LayerImpl*> seen;
  CallScope scope;
  scope.observer = [&](const Layer& layer, const Tensors& inputs, const CallOptions& options) {
    const bool has_gradient = is_floating(inputs[0].dtype()) || !layer.trainable_weights().empty();
    if (is_model(layer) || is_input_layer(layer) || !has_gradient) return;
    const bool is_first_call = seen.insert(&layer.impl()).second;
    if (is_first_call) calls.push_back({layer, inputs, options.arguments});
  };
  Substitution unchanged({}, {}, model.device(), model.dtype());
  model.call(x, {.training = true});
  std::erase_if(calls, gives_no_floats);
  calls.push_back({model, x, {}});
  return calls;
}

Config describe(const WorstElement& worst) {
  return Config::object({{"index", to_config(worst.index)},
                         {"value", worst.value},
                         {"expected", worst.expected},
                         {"share_of_tolerance", worst.share_of_tolerance}});
}

Config describe(const Layer& layer, const GradcheckReport& report) {
  Config::Items tensors;
  for (const TensorCheck& check : report.tensors) {
    tensors.push_back(Config::object({{"name", check.name},
                                      {"passed", check.passed()},
                                      {"probes", check.probes},
                                      {"non_smooth", check.non_smooth},
                                      {"differences", describe(check.differences)},
                                      {"float32", describe(check.float32)}}));
  }
  return Config::object({{"name", layer.name()},
                         {"class_name", layer.class_name()},
                         {"passed", report.passed()},
                         {"non_smooth", report.non_smooth()},
                         {"tensors", Config::list(tensors)}});
}

std::vector<std::string> row_of(const Layer& layer, const GradcheckReport& report) {
  int64_t probes = 0;
  double differences = 0;
  double float32 = 0;
  for (const TensorCheck& check : report.tensors) {
    probes += check.probes;
    differences = std::max(differences, check.differences.share_of_tolerance);
    float32 = std::max(float32, check.float32.share_of_tolerance);
  }
  return {layer.name(),
          layer.class_name(),
          report.passed() ? "ok" : "FAILED",
          std::to_string(probes),
          std::to_string(report.non_smooth()),
          fmt::format("{:.2f}%", 100 * differences),
          fmt::format("{:.2f}%", 100 * float32)};
}

/// A stateful model takes only the size that it declares.
int64_t checked_batch_size(const Model& model) {
  constexpr int64_t usual = 3;
  const Specs inputs = model.input_specs();
  return inputs.empty() || inputs[0].shape[0] == unknown ? usual : inputs[0].shape[0];
}

int run_gradcheck(const GradcheckArgs& args) {
  const Model model = open_model(args);
  const auto numerics_check = args.start_numerics_check();
  const Tensors x = random_inputs(model, checked_batch_size(model));

  bool passed = true;
  Config::Items entries;
  std::vector<std::vector<std::string>> rows{
      {"Layer", "Type", "Result", "Probes", "Non-smooth", "Differences", "Float32"}};
  for (const Call& call : calls_in(model, x)) {
    const GradcheckReport report = check_call(call.layer, call.inputs, call.keywords, {.seed = args.seed});
    passed = passed && report.passed();
    entries.push_back(describe(call.layer, report));
    rows.push_back(row_of(call.layer, report));
    if (!report.passed()) std::cerr << place_of(call.layer) << ": " << report << '\n';
  }
  if (args.json) {
    const Config whole = entries.back();
    entries.pop_back();
    print_json(Config::object({{"passed", passed}, {"layers", Config::list(entries)}, {"model", whole}}));
  } else {
    fmt::print("{}The last two columns give the worst error as a share of the error allowed.\ngradcheck {}\n",
               table_text(rows, 3), passed ? "passed" : "FAILED");
  }
  return passed ? exit_success : exit_failure;
}

}  // namespace

Subcommand gradcheck_command() {
  return make_subcommand("gradcheck", "Check the gradients of each layer and of the whole model",
                         "tarn gradcheck model.json", run_gradcheck);
}

}  // namespace tarn::cli
