#include <chrono>

#include "autograd/dispatch.hpp"
#include "framework/cli/commands.hpp"
#include "framework/text.hpp"
#include "framework/training/rules.hpp"
#include "framework/training/step.hpp"

namespace tarn::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Step = std::function<void()>;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// The time of each step, after three that warm up caches and threads.
std::vector<double> time_steps(const Step& step, double seconds) {
  for (int i = 0; i < 3; ++i) step();
  std::vector<double> times;
  for (const Clock::time_point begin = Clock::now(); times.size() < 5 || milliseconds_since(begin) < 1e3 * seconds;) {
    const Clock::time_point start = Clock::now();
    step();
    times.push_back(milliseconds_since(start));
  }
  return times;
}

/// Adds up the time of each op, by its name and the shape of its first input.
class Profiler final : public Interpreter {
 public:
  std::map<std::string, double> totals;

  Tensors handle(const OpPtr& op, const Tensors& inputs) override {
    const Clock::time_point start = Clock::now();
    Tensors outputs = tarn::apply(op, inputs);
    const double time = milliseconds_since(start);
    totals[fmt::format("{} {}", op->name(), inputs[0].shape())] += time;
    return outputs;
  }
};

/// Milliseconds per step, largest first.
std::vector<std::pair<double, std::string>> profile(const Step& step, size_t steps) {
  Profiler profiler;
  for (size_t i = 0; i < steps; ++i) step();
  std::vector<std::pair<double, std::string>> rows;
  for (const auto& [name, total] : profiler.totals) rows.emplace_back(total / static_cast<double>(steps), name);
  std::sort(rows.rbegin(), rows.rend());
  return rows;
}

/// Class numbers where the loss takes them or is left to be picked, and otherwise values from 0 to 1.
Tensor random_targets(const Model& model, size_t index, const Shape& output) {
  const bool has_loss = model.compile_options() && !model.compile_options()->loss.empty();
  const Loss loss = has_loss ? loss_of_output(model, index) : Loss();
  const std::optional<int64_t> axis = loss             ? loss.rule().class_axis
                                      : output[-1] > 1 ? std::optional<int64_t>(-1)
                                                       : std::nullopt;
  if (!axis || output.rank() < 2) return random::uniform(output);
  return random::uniform(output.with(*axis, 1), {.maxval = static_cast<double>(output[*axis])}).to(DType::int64);
}

Step make_step(const Model& model, const Arguments& arguments) {
  const Tensors x = random_inputs(model, arguments.batch_size);
  if (arguments.mode == "predict") return [=] { model.predict(x, {.batch_size = arguments.batch_size}); };
  Tensors y;
  if (arguments.mode == "gradient") {
    for (const TensorSpec& output : float_outputs(model, x))
      y.push_back(random::normal(output.shape, {.device = model.device()}));
    return [=] { input_gradients(model, x, y); };
  }
  Specs inputs;
  for (const Tensor& input : x) inputs.push_back(input.spec());
  for (const TensorSpec& output : model.compute_output_specs(inputs))
    y.push_back(random_targets(model, y.size(), output.shape));
  choose_settings(model, arguments, y, true);
  return [stepper = Stepper(model), batch = checked_samples(model, x, y, {})]() mutable {
    if (!stepper.train(batch)) fail("the loss on random data is NaN or infinite; try a lower --learning-rate");
  };
}

}  // namespace

int bench(const Arguments& arguments) {
  const Step step = make_step(open_model(arguments), arguments);
  std::vector<double> times = time_steps(step, arguments.seconds);
  std::sort(times.begin(), times.end());
  const double median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  const double rate = 1e3 * static_cast<double>(arguments.batch_size) / median;
  Config result = Config::object({{"median_ms", median}, {"steps", times.size()}, {"samples_per_second", rate}});
  std::string text = fmt::format("{}: {:.3f} ms per step of {}, {} samples/s (median of {} steps)\n", arguments.mode,
                                 median, arguments.batch_size, with_commas(std::llround(rate)), times.size());
  if (arguments.profile) {
    Config::Items entries;
    std::vector<std::vector<std::string>> rows{{"Op and first input", "ms per step"}};
    for (const auto& [time, name] : profile(step, times.size())) {
      entries.push_back(Config::object({{"op", name}, {"ms", time}}));
      rows.push_back({name, fmt::format("{:.3f}", time)});
    }
    result.set("profile", Config::list(entries));
    text += table_text(rows, 1);
  }
  arguments.json ? print_json(result) : fmt::print("{}", text);
  return 0;
}

}  // namespace tarn::cli
