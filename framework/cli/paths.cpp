#include "framework/cli/paths.hpp"

#include <algorithm>
#include <set>

#include "backends/support/files/files.hpp"
#include "framework/training/checkpoints/checkpoint_folder.hpp"

namespace tarn::cli {
namespace {

namespace fs = std::filesystem;

/// A path from the command line, or one that a folder's flag implies.
struct FlaggedPath {
  std::string flag;
  std::string path;

  std::string text() const { return flag.empty() ? path : flag + " " + path; }
};
using FlaggedPaths = std::vector<FlaggedPath>;

void add_given(FlaggedPaths& list, const std::string& flag, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (!path.empty()) list.push_back({flag, path});
  }
}

FlaggedPaths input_paths(const Arguments& arguments) {
  FlaggedPaths inputs;
  add_given(inputs, "MODEL", {arguments.model});
  add_given(inputs, "--weights", {arguments.weights});
  add_given(inputs, "--plugin", arguments.plugins);
  add_given(inputs, "--data", {arguments.data});
  add_given(inputs, "--x", arguments.x);
  add_given(inputs, "--y", arguments.y);
  add_given(inputs, "--upstream", arguments.upstream);
  add_given(inputs, "", arguments.images);
  return inputs;
}

FlaggedPaths output_files(const Arguments& arguments) {
  FlaggedPaths outputs;
  add_given(outputs, "--output", {arguments.output});
  add_given(outputs, "--output", arguments.outputs);
  add_given(outputs, "--save-best", {arguments.save_best});
  add_given(outputs, "--csv-log", {arguments.csv_log});
  if (const std::string& folder = arguments.log_dir; !folder.empty())
    add_given(outputs, "--log-dir's", {folder + "/report.html", folder + "/classes.csv"});
  if (const std::string& folder = arguments.checkpoint_dir; !folder.empty()) {
    for (const char* name :
         {CheckpointFolder::latest_name, CheckpointFolder::previous_name, CheckpointFolder::lock_name})
      add_given(outputs, "--checkpoint-dir's", {folder + "/" + name});
  }
  return outputs;
}

FlaggedPaths output_folders(const Arguments& arguments) {
  FlaggedPaths folders;
  add_given(folders, "--checkpoint-dir", {arguments.checkpoint_dir});
  if (const std::string& folder = arguments.log_dir; !folder.empty())
    add_given(folders, "--log-dir's", {folder + "/train", folder + "/validation"});
  return folders;
}

/// Nothing is lost by writing to a terminal or a pipe that is also read, so only regular files count.
bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  return fs::is_regular_file(a, error) && fs::equivalent(a, b, error);
}

/// Whether `inner` is `outer` or lies below it, once both are written.
bool is_within(const std::string& inner, const std::string& outer) {
  const fs::path inner_path = written_path(inner);
  const fs::path outer_path = written_path(outer);
  return std::mismatch(outer_path.begin(), outer_path.end(), inner_path.begin(), inner_path.end()).first ==
         outer_path.end();
}

/// The path by which a reader of `folder` reaches `file`, perhaps through links.
std::optional<fs::path> find_in_folder(const fs::path& folder, const fs::path& file) {
  std::set<fs::path> visited;
  std::error_code error;
  for (std::vector<fs::path> waiting{folder}; !waiting.empty();) {
    const fs::path current = waiting.back();
    waiting.pop_back();
    if (!visited.insert(fs::canonical(current, error)).second) continue;
    // A folder that cannot be listed cannot be read as data either.
    for (const fs::directory_entry& entry : fs::directory_iterator(current, error)) {
      if (entry.is_directory(error)) {
        waiting.push_back(entry.path());
      } else if (is_same_file(file, entry.path())) {
        return entry.path();
      }
    }
  }
  return std::nullopt;
}

/// Whether a file is of a kind that training writes and never takes for data. A run that keeps its results beside its
/// data can then be repeated.
bool is_earlier_result(const fs::path& file) {
  const std::string name = written_path(file).filename();
  for (const char* ending : {".keras", ".weights.h5", ".tarn", ".lock", ".html"}) {
    if (name.ends_with(ending)) return true;
  }
  const std::string start = at_place(file.string(), [&] { return read_start(file, 64); });
  const bool is_log = start.starts_with("epoch,");
  const bool is_class_table = start.starts_with("Class,Precision,Recall,Samples\n");
  return start.empty() || is_log || is_class_table;
}

/// Training on in place is usual. The new file must be of the old one's kind, so that it holds all that one did.
bool updates_model(const Arguments& arguments, const FlaggedPath& output, const FlaggedPath& input) {
  const bool writes_model = output.path == arguments.output || output.path == arguments.save_best;
  if (!writes_model || is_stream(output.path) || (input.flag != "MODEL" && input.flag != "--weights")) return false;
  const std::string stored = written_path(input.path).filename();
  const auto both_end_in = [&](const char* ending) {
    return output.path.ends_with(ending) && stored.ends_with(ending);
  };
  if (!both_end_in(".json")) return both_end_in(".keras") || both_end_in(".weights.h5");
  // A TensorFlow.js model would lose the list of its weights.
  const std::string text = at_place(input.path, [&] { return read_start(input.path, INT64_MAX); });
  return text.find("\"weightsManifest\"") == std::string::npos;
}

void check_against_input(const Arguments& arguments, const FlaggedPath& output, const FlaggedPath& input) {
  std::error_code error;
  if (!fs::is_regular_file(output.path, error)) return;
  if (is_same_file(output.path, input.path) && !updates_model(arguments, output, input))
    fail("{} would overwrite the input {}; choose another path", output.text(), input.text());
  // The file behind a stream is not replaced, and may well be a job's log in the folder of its data.
  if (!fs::is_directory(input.path, error) || is_stream(output.path) || is_earlier_result(output.path)) return;
  if (const std::optional<fs::path> found = find_in_folder(input.path, output.path)) {
    fail("{} would overwrite {}, a file of the input {}; choose another path, or remove that file", output.text(),
         found->string(), input.text());
  }
}

void check_against_output(const Arguments& arguments, const FlaggedPath& first, const FlaggedPath& second) {
  if (is_stream(first.path) && is_stream(second.path)) return;
  if (written_path(first.path) != written_path(second.path)) return;
  // Early stopping leaves the model with the weights of the best epoch.
  if (first.flag == "--output" && second.flag == "--save-best" && arguments.early_stopping) return;
  fail("{} and {} are the same file, so one would overwrite the other", first.text(), second.text());
}

}  // namespace

void check_paths(const Arguments& arguments) {
  const FlaggedPaths inputs = input_paths(arguments);
  const FlaggedPaths folders = output_folders(arguments);
  FlaggedPaths outputs = output_files(arguments);
  outputs.push_back({"the redirected", "/dev/stdout"});
  const FlaggedPath standard_error{"the redirected", "/dev/stderr"};
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    for (const FlaggedPath& input : inputs) check_against_input(arguments, *output, input);
    for (auto other = output + 1; other != outputs.end(); ++other) check_against_output(arguments, *output, *other);
    check_against_output(arguments, *output, standard_error);
    for (const FlaggedPath& folder : folders) {
      if (is_within(folder.path, output->path))
        fail("{} must be a file, but {} needs it to be a folder", output->text(), folder.text());
    }
  }
}

void warn_of_folders_among_classes(const Arguments& arguments) {
  for (const FlaggedPath& folder : output_folders(arguments)) {
    if (!is_within(folder.path, arguments.data) || is_within(arguments.data, folder.path)) continue;
    tell(fmt::format("warning: {} lies inside --data {}, where a later run may take it for a class or a split",
                     folder.text(), arguments.data));
    return;
  }
}

}  // namespace tarn::cli
