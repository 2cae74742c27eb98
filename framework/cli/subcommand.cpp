#include "framework/cli/subcommand.hpp"

namespace tarn::cli {

void CommonFlags::add_flags(CLI::App& app) {
  app.add_flag("--json", json, "Print the result as JSON");
  app.add_option("--threads", threads, "Threads for the cpu device")->check(at_least_one());
  add_repeated_flag(app, "--plugin", plugins, "A shared library that adds a device");
}

CommandFiles CommonFlags::files() const {
  CommandFiles named;
  named.inputs.add("--plugin", plugins);
  return named;
}

void CommonFlags::apply() const {
  if (threads) set_thread_count(*threads);
  for (const std::string& plugin : plugins) load_plugin(plugin);
}

void CommonFlags::print_result(const Config& result, const std::string& text) const {
  if (json) {
    print_json(result);
  } else {
    fmt::print("{}", text);
  }
}

void print_json(const Config& result) { fmt::print("{}\n", result.dump()); }

CLI::Validator at_least_one() { return CLI::Range(1, std::numeric_limits<int>::max()).description(""); }

CLI::Option* add_repeated_flag(CLI::App& app, const char* name, std::vector<std::string>& values, const char* job) {
  return app.add_option(name, values, job)->allow_extra_args(false)->take_all();
}

void add_precision_flag(CLI::App& app, std::string& precision) {
  app.add_option("--precision", precision, "Of convolutions and matrix products on a GPU; float32 unless TARN_TF32=1")
      ->check(CLI::IsMember({"float32", "tf32"}));
}

void apply_precision(Device device, const std::string& precision) {
  if (!precision.empty()) device.set_precision(precision == "tf32" ? MatmulPrecision::tf32 : MatmulPrecision::float32);
}

void add_batch_size_flag(CLI::App& app, int64_t& batch_size) {
  app.add_option("--batch-size", batch_size, "Samples per step")->check(at_least_one())->capture_default_str();
}

}  // namespace tarn::cli
