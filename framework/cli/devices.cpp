#include "backends/support/shared_library.hpp"
#include "framework/cli/commands.hpp"
#include "framework/reporting/text.hpp"

namespace tarn::cli {

int devices(const Arguments& arguments) {
  if (arguments.only_device.empty() && !SharedLibrary::find("libtarn_cuda.so").empty()) {
    try {
      static_cast<void>(Device("cuda"));
    } catch (const Error& error) {
      tell(error.what());
    }
  }
  std::vector<std::vector<std::string>> rows{{"Device", "Description"}};
  Config::Items entries;
  std::string tables;
  bool passed = true;
  for (const Device& device :
       arguments.only_device.empty() ? tarn::devices() : std::vector<Device>{arguments.only_device}) {
    rows.push_back({device.name(), device.description()});
    entries.push_back(Config::object({{"name", device.name()}, {"description", device.description()}}));
    if (!arguments.check || device == "reference") continue;
    const DeviceCheck check = check_device(device);
    passed = passed && check.passed;
    entries.back().set("passed", check.passed);
    entries.back().set("kernels", Config::list(check.kernels));
    tables += "\n" + check.table;
  }
  Config result = Config::object({{"devices", Config::list(entries)}});
  if (arguments.check) result.set("passed", passed);
  print_result(arguments, result, table_text(rows, 2) + tables);
  return passed ? 0 : 1;
}

}  // namespace tarn::cli
