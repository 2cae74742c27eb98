#include "framework/cli/commands.hpp"
#include "framework/text.hpp"

namespace tarn::cli {

int devices(const Arguments& arguments) {
  std::vector<std::vector<std::string>> rows{{"Device", "Description"}};
  Config::Items entries;
  for (const Device& device : tarn::devices()) {
    rows.push_back({device.name(), device.description()});
    entries.push_back(Config::object({{"name", device.name()}, {"description", device.description()}}));
  }
  arguments.json ? print_json(Config::object({{"devices", Config::list(entries)}}))
                 : fmt::print("{}", table_text(rows, 2));
  return 0;
}

}  // namespace tarn::cli
