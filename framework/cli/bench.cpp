#include <chrono>

#include "autograd/capture/plan_cache.hpp"
#include "backends/ir/profile.hpp"
#include "framework/cli/gradient.hpp"
#include "framework/cli/model.hpp"
#include "framework/cli/settings.hpp"
#include "framework/reporting/text.hpp"
#include "framework/training/rules.hpp"
#include "framework/training/step.hpp"

namespace tarn::cli {
namespace {

struct BenchArgs : RunFlags {
  std::string mode = "train";
  double seconds = 1;
  bool profile = false;
  bool dump_plan = false;
  int64_t batch_size = default_batch_size;
  CompileFlags settings;

  void add_flags(CLI::App& app) {
    constexpr double most_seconds = 1e6;
    RunFlags::add_flags(app);
    app.add_option("--mode", mode, "The step to time")
        ->check(CLI::IsMember({"train", "predict", "gradient"}))
        ->capture_default_str();
    app.add_option("--seconds", seconds, "How long to measure")
        ->check(CLI::Range(0.0, most_seconds))
        ->capture_default_str();
    app.add_flag("--profile", profile, "Also give the time of each op");
    app.add_flag("--dump-plan", dump_plan, "Also print the captured step before and after the passes");
    add_batch_size_flag(app, batch_size);
    settings.add_optimizer_flags(app);
  }
};

using Clock = std::chrono::steady_clock;
using Step = std::function<void()>;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// The milliseconds of each step.
std::vector<double> time_steps(const Step& step, double seconds) {
  constexpr int warm_up_steps = 3;    // They capture the step, and warm up caches and threads.
  constexpr size_t fewest_steps = 5;  // For a median that means something.
  for (int i = 0; i < warm_up_steps; ++i) step();
  std::vector<double> times;
  const Clock::time_point begin = Clock::now();
  while (times.size() < fewest_steps || milliseconds_since(begin) < 1e3 * seconds) {
    const Clock::time_point start = Clock::now();
    step();
    times.push_back(milliseconds_since(start));
  }
  return times;
}

/// Nothing for a device that does not count them.
std::optional<int64_t> launches_of(const Step& step, Backend& backend) {
  const std::optional<int64_t> before = backend.launch_count();
  if (!before) return std::nullopt;
  step();
  return backend.launch_count().value() - *before;
}

/// Adds the ops' times, largest first, to the JSON and to the text.
void add_profile(const Step& step, size_t steps, Config& result, std::string& text) {
  Profile profile;
  for (size_t i = 0; i < steps; ++i) step();
  std::vector<std::pair<std::string, Profile::Row>> sorted(profile.rows.begin(), profile.rows.end());
  std::sort(sorted.begin(), sorted.end(),
            [](const auto& a, const auto& b) { return a.second.seconds > b.second.seconds; });
  Config::Items entries;
  std::vector<std::vector<std::string>> rows{{"Op", "ms per step", "GFLOP/s", "GB/s"}};
  for (const auto& [name, row] : sorted) {
    const double time = 1e3 * row.seconds / static_cast<double>(steps);
    const double flops = 1e-9 * row.flops / row.seconds;
    const double bytes = 1e-9 * row.bytes / row.seconds;
    entries.push_back(Config::object({{"op", name}, {"ms", time}, {"gflops", flops}, {"gb_per_second", bytes}}));
    rows.push_back({name, fmt::format("{:.3f}", time), fmt::format("{:.1f}", flops), fmt::format("{:.1f}", bytes)});
  }
  result.set("profile", Config::list(entries));
  text += table_text(rows, 1);
}

/// Runs the first step, and gives what it has captured.
Config plan_of(const Step& step) {
  std::string before_passes;
  std::string after_passes;
  capture::CaptureObserver observer;
  observer.on_plan = [&](const std::string& before, const std::string& after) {
    before_passes += before;
    after_passes += after;
  };
  step();
  if (before_passes.empty()) fail("--dump-plan: the step runs op by op, so it has no plan");
  return Config::object({{"before", before_passes}, {"after", after_passes}});
}

/// Class numbers where the loss takes them or is left to be picked, and otherwise values from 0 to 1.
Tensor random_targets(const Model& model, size_t index, const Shape& output) {
  const bool has_loss = model.compile_options() && !model.compile_options()->loss.empty();
  const Loss loss = has_loss ? loss_of_output(model, index) : Loss();
  std::optional<int64_t> axis;
  if (loss) {
    axis = loss.rule().class_axis;
  } else if (output[-1] > 1) {
    axis = -1;
  }
  if (!axis || output.rank() < 2) return random::uniform(output);
  return random::uniform(output.with(*axis, 1), {.maxval = static_cast<double>(output[*axis])}).to(DType::int64);
}

Step make_step(const Model& model, const BenchArgs& args) {
  const Tensors x = random_inputs(model, args.batch_size);
  if (args.mode == "predict") return [=] { model.predict(x, {.batch_size = args.batch_size}); };
  Tensors y;
  if (args.mode == "gradient") {
    for (const TensorSpec& output : float_outputs(model, x)) {
      y.push_back(random::normal(output.shape, {.device = model.device()}));
    }
    return [=] { input_gradients(model, x, y); };
  }
  Specs inputs;
  for (const Tensor& input : x) inputs.push_back(input.spec());
  for (const TensorSpec& output : model.compute_output_specs(inputs)) {
    y.push_back(random_targets(model, y.size(), output.shape));
  }
  choose_settings(model, args.settings, y, Purpose::training);
  return [stepper = Stepper(model, true), batch = checked_samples(model, x, y, {}).on(model.device())]() mutable {
    stepper.run(batch);
    if (const std::optional<std::string> fault = stepper.fault()) {
      fail("on random data, {}; try a lower --learning-rate", *fault);
    }
  };
}

int run_bench(const BenchArgs& args) {
  if (args.dump_plan && args.mode == "gradient")
    fail("--dump-plan needs --mode train or predict; an input gradient runs op by op");
  const Model model = open_model(args);
  const auto numerics_check = args.start_numerics_check();
  const Step step = [work = make_step(model, args), device = model.device()] {
    work();
    device.backend().synchronize();
  };
  const Config plan = args.dump_plan ? plan_of(step) : Config();
  std::vector<double> times = time_steps(step, args.seconds);
  std::sort(times.begin(), times.end());
  const double median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  const double rate = 1e3 * static_cast<double>(args.batch_size) / median;
  Config result = Config::object({{"median_ms", median}, {"steps", times.size()}, {"samples_per_second", rate}});
  std::string text = fmt::format("{}: {:.3f} ms per step of {}, {} samples/s (median of {} steps)\n", args.mode, median,
                                 args.batch_size, with_commas(std::llround(rate)), times.size());
  if (const std::optional<int64_t> launches = launches_of(step, model.device().backend())) {
    result.set("launches", *launches);
    text += fmt::format("{} launches of kernels and library calls in each step\n", *launches);
  }
  if (args.dump_plan) {
    result.set("plan", plan);
    text = fmt::format("Before the passes\n{}\nAfter the passes\n{}\n{}", plan["before"].as_string(),
                       plan["after"].as_string(), text);
  }
  if (args.profile) add_profile(step, times.size(), result, text);
  args.print_result(result, text);
  return exit_success;
}

}  // namespace

Subcommand bench_command() {
  return make_subcommand("bench", "Time a step on random data", "tarn bench model.json --mode train --batch-size 128",
                         run_bench);
}

}  // namespace tarn::cli
