// What every subcommand has. Each one is a file with an options struct, and a function that prints its result to
// standard output and returns the exit status.
#pragma once

#include <CLI/CLI.hpp>
#include <tarn/tarn.hpp>

#include "backends/support/fail.hpp"
#include "framework/cli/paths.hpp"
#include "framework/cli/streams.hpp"

namespace tarn::cli {

inline constexpr int exit_success = 0;
/// Bad input, or a check that failed.
inline constexpr int exit_failure = 1;
inline constexpr int exit_bad_usage = 2;

/// Flags that do not go together, or that lack another.
class UsageError : public Error {
 public:
  using Error::Error;
};

struct Subcommand {
  std::string name;
  std::string job;
  std::string example;
  std::function<void(CLI::App&)> add_flags;
  std::function<int()> run;
};

Subcommand bench_command();
Subcommand devices_command();
Subcommand evaluate_command();
Subcommand export_command();
Subcommand gradcheck_command();
Subcommand gradient_command();
Subcommand predict_command();
Subcommand summary_command();
Subcommand train_command();

/// The flags of every subcommand. Its options struct derives from this one, and extends the functions that it needs to.
struct CommonFlags {
  bool json = false;
  std::optional<int> threads;
  std::vector<std::string> plugins;

  void add_flags(CLI::App& app);
  /// The paths that the flags name.
  CommandFiles files() const;
  /// Makes the settings that hold for the whole process.
  void apply() const;

  /// One of the two, as --json says.
  void print_result(const Config& result, const std::string& text) const;
};

/// Ties an options struct to the function that runs it, once its paths are checked.
template <class Options>
Subcommand make_subcommand(const char* name, const char* job, const char* example, int (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  const auto checked_run = [options, run] {
    check_paths(options->files());
    options->apply();
    return run(*options);
  };
  return {name, job, example, [options](CLI::App& app) { options->add_flags(app); }, checked_run};
}

void print_json(const Config& result);

CLI::Validator at_least_one();
/// A flag that takes one value each time it is given, so that it cannot swallow MODEL.
CLI::Option* add_repeated_flag(CLI::App& app, const char* name, std::vector<std::string>& values, const char* job);

/// An empty `precision` leaves the device's own.
void add_precision_flag(CLI::App& app, std::string& precision);
void apply_precision(Device device, const std::string& precision);

inline constexpr int64_t default_batch_size = 32;
void add_batch_size_flag(CLI::App& app, int64_t& batch_size);

}  // namespace tarn::cli
