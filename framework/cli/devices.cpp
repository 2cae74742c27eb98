#include "backends/support/shared_library.hpp"
#include "framework/cli/device_check.hpp"
#include "framework/cli/subcommand.hpp"
#include "framework/reporting/text.hpp"

namespace tarn::cli {
namespace {

struct DevicesArgs : CommonFlags {
  std::string only_device;
  std::string precision;
  bool check = false;

  void add_flags(CLI::App& app) {
    CommonFlags::add_flags(app);
    app.add_option("--device", only_device, "Only this one");
    add_precision_flag(app, precision);
    app.add_flag("--check", check, "Compare every kernel with the reference");
  }
};

/// Loads the CUDA plug-in if it is installed, so that it is listed, or else says what keeps it from running.
void try_cuda() {
  if (SharedLibrary::find("libtarn_cuda.so").empty()) return;
  try {
    static_cast<void>(Device("cuda"));
  } catch (const Error& error) {
    tell(error.what());
  }
}

int run_devices(const DevicesArgs& args) {
  const bool lists_all = args.only_device.empty();
  if (lists_all && !args.precision.empty()) throw UsageError("--precision needs --device");
  if (lists_all) try_cuda();
  const std::vector<Device> listed = lists_all ? devices() : std::vector<Device>{args.only_device};
  std::vector<std::vector<std::string>> rows{{"Device", "Description"}};
  Config::Items entries;
  std::string tables;
  bool passed = true;
  for (const Device& device : listed) {
    apply_precision(device, args.precision);
    rows.push_back({device.name(), device.description()});
    entries.push_back(Config::object({{"name", device.name()}, {"description", device.description()}}));
    if (!args.check || device == "reference") continue;
    const DeviceCheck check = check_device(device);
    passed = passed && check.passed;
    entries.back().set("passed", check.passed);
    entries.back().set("kernels", Config::list(check.kernels));
    tables += "\n" + check.table;
  }
  Config result = Config::object({{"devices", Config::list(entries)}});
  if (args.check) result.set("passed", passed);
  args.print_result(result, table_text(rows, 2) + tables);
  return passed ? exit_success : exit_failure;
}

}  // namespace

Subcommand devices_command() {
  return make_subcommand("devices", "List the backends", "tarn devices --device cuda --check", run_devices);
}

}  // namespace tarn::cli
