#pragma once

#include <filesystem>
#include <optional>

namespace tarn {

/// The cores' worth of time that this process's control groups allow it, rounded up; nothing if they set no limit.
/// `membership` is the process's list of groups, and `root` is where their folders are mounted.
std::optional<int> cpu_quota(const std::filesystem::path& membership = "/proc/self/cgroup",
                             const std::filesystem::path& root = "/sys/fs/cgroup");

}  // namespace tarn
