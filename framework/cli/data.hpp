// Opening the data that the flags name, in the form that the model needs.
#pragma once

#include "framework/cli/settings.hpp"
#include "framework/cli/subcommand.hpp"

namespace tarn::cli {

/// The flags that settle how a table is read.
struct TableFlags {
  std::vector<std::string> columns;
  std::string header;
  std::string delimiter;
  std::string decimal;
  std::string encoding;

  /// Gives the flags that it added.
  std::vector<CLI::Option*> add_flags(CLI::App& app);
  DataOptions options() const;
};

/// The flags that name data with labels.
struct DataFlags {
  std::vector<std::string> x;
  std::vector<std::string> y;
  std::string path;  ///< Of --data.
  std::string label_column;
  TableFlags table;
  std::vector<std::string> class_names;
  std::string image_fit;
  int64_t memory_megabytes = DataOptions().memory_bytes / megabyte;

  static constexpr int64_t megabyte = 1 << 20;

  void add_flags(CLI::App& app);
  void add_inputs(CommandFiles& files) const;
  /// The files of the data, for messages.
  std::string source() const;
};

/// With `prefers_disk`, arrays stay in their files, as those that several ranks share should.
DataSplits open_data(const Model& model, const DataFlags& flags, Purpose purpose, bool prefers_disk = false);
/// Builds and compiles the model as far as it needs it, and checks the data against it. `source` names the data.
void prepare_for(const Model& model, const Dataset& data, const std::string& source, const CompileFlags& settings,
                 Purpose purpose);

/// Shows what the reader of `path` has noted.
void tell_notes(const std::string& path, const DataSplits& splits);
/// False if `test` only stands in for the validation split.
bool has_own_test_split(const DataSplits& splits);

/// Fails unless there is one writable path for each of the model's `count` inputs or outputs, as `what` says, named as
/// a .npy file or as `other_form`.
void check_array_outputs(const std::vector<std::string>& paths, size_t count, std::string_view what,
                         std::string_view other_form);

}  // namespace tarn::cli
