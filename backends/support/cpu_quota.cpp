#include "backends/support/cpu_quota.hpp"

#include <cmath>
#include <fstream>
#include <string>

namespace tarn {
namespace {

/// Version 2 has "QUOTA PERIOD" in one file, with "max" for no limit. Version 1 has a file for each, with -1.
std::optional<double> cores_allowed_by(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& root) {
  std::optional<double> least;
  std::ifstream lines(membership);
  // Each line is NUMBER:CONTROLLERS:PATH, and version 2 lists no controllers.
  for (std::string number, controllers, path;
       std::getline(lines, number, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Every group above limits it too. A container often sees its own group as the root.
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      const std::optional<double> cores = cores_allowed_by(root / controllers / group);
      if (cores && (!least || *cores < *least)) least = cores;
      if (group.empty()) break;
    }
  }
  if (!least) return std::nullopt;
  return static_cast<int>(std::ceil(*least));
}

}  // namespace tarn
