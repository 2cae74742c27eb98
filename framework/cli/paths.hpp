// What a command reads against what it writes.
#pragma once

#include <string>
#include <vector>

namespace tarn::cli {

/// A path from the command line, or one that a folder's flag implies.
struct FlaggedPath {
  std::string flag;
  std::string path;
  bool is_model = false;  ///< Whether the file holds a model or its weights.

  /// "--output m.keras".
  std::string text() const { return flag.empty() ? path : flag + " " + path; }
};

/// An empty path is a flag that was not given, and is left out.
struct FlaggedPaths : std::vector<FlaggedPath> {
  void add(const std::string& flag, const std::vector<std::string>& paths);
  void add_model(const std::string& flag, const std::string& path);
};

struct CommandFiles {
  FlaggedPaths inputs;
  FlaggedPaths outputs;
  FlaggedPaths output_folders;
  /// Whether --output and --save-best get the same weights, and so may be one file.
  bool output_is_best = false;
};

/// By whatever path or link. A folder is within itself.
bool is_within(const std::string& inner, const std::string& outer);

/// Fails if an output would overwrite an input, a file inside an input folder, or another output, by whatever path or
/// link. Only a model may replace the model that it came from.
void check_paths(const CommandFiles& files);

/// Warns if training makes a folder inside the folder of data, where the next run would take it for a class.
void warn_of_folders_among_classes(const CommandFiles& files, const std::string& data);

}  // namespace tarn::cli
