// The flags that name data, and say how to read it.
#pragma once

#include "framework/cli/subcommand.hpp"

namespace tarn::cli {

/// The flags that settle how a table is read.
struct TableFlags {
  std::vector<std::string> columns;
  std::string header;
  std::string delimiter;
  std::string decimal;
  std::string encoding;
  std::string fill_missing;

  /// Gives the flags that it added.
  std::vector<CLI::Option*> add_flags(CLI::App& app);
  /// Sets what was given.
  void apply_to(DataOptions& options) const;
};

/// The flags that settle how images and sounds become inputs.
struct MediaFlags {
  std::string image_fit;
  std::string interpolation;
  std::optional<int64_t> image_depth;
  std::optional<int64_t> sample_rate;
  bool skip_unreadable = false;

  std::vector<CLI::Option*> add_flags(CLI::App& app);
  void apply_to(DataOptions& options) const;
};

/// The flags that say what the labels are.
struct LabelFlags {
  std::string column;
  std::vector<std::string> columns;
  std::string separator;
  std::vector<std::string> class_names;
  std::optional<int64_t> ignored;

  /// Gives the flags that need a table.
  std::vector<CLI::Option*> add_flags(CLI::App& app);
  void apply_to(DataOptions& options) const;
};

/// The flags that name data with labels.
struct DataFlags {
  std::vector<std::string> x;
  std::vector<std::string> y;
  std::string path;  ///< Of --data.
  LabelFlags labels;
  TableFlags table;
  MediaFlags media;
  bool drop_missing = false;
  std::vector<std::string> one_hot;
  bool standardize = false;
  std::optional<int64_t> memory_megabytes;

  static constexpr int64_t megabyte = 1 << 20;

  void add_flags(CLI::App& app);
  void apply_to(DataOptions& options) const;
  void add_inputs(CommandFiles& files) const;
  /// The files of the data, for messages.
  std::string source() const;
};

}  // namespace tarn::cli
