#include "framework/cli/paths.hpp"

#include <algorithm>
#include <set>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/cli/streams.hpp"

namespace tarn::cli {
namespace {

namespace fs = std::filesystem;

/// Nothing is lost by writing to a terminal or a pipe that is also read, so only regular files count.
bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  return fs::is_regular_file(a, error) && fs::equivalent(a, b, error);
}

/// The path by which a reader of `folder` reaches `file`, perhaps through links.
std::optional<fs::path> find_in_folder(const fs::path& folder, const fs::path& file) {
  std::set<fs::path> visited;
  std::error_code error;
  std::vector<fs::path> waiting{folder};
  while (!waiting.empty()) {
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
  for (const char* ending : {".keras", ".safetensors", ".weights.h5", ".tarn", ".lock", ".html"}) {
    if (name.ends_with(ending)) return true;
  }
  constexpr int64_t header_bytes = 64;
  const std::string start = in_context(file.string(), [&] { return read_start(file, header_bytes); });
  const bool is_log = start.starts_with("epoch,");
  const bool is_class_table =
      start.starts_with("Class,Precision,Recall,Samples\n") || start.starts_with("Class,IoU,Pixels\n");
  return start.empty() || is_log || is_class_table;
}

/// Training in place is usual. The new file must be of the old one's kind, so that it holds all that one did.
bool updates_model(const FlaggedPath& output, const FlaggedPath& input) {
  if (!output.is_model || !input.is_model || is_stream(output.path)) return false;
  const std::string stored = written_path(input.path).filename();
  const auto both_end_in = [&](const char* ending) {
    return output.path.ends_with(ending) && stored.ends_with(ending);
  };
  // PyTorch's state dictionary would be lost.
  if (both_end_in(".safetensors")) return input.flag == "MODEL";
  if (!both_end_in(".json")) return both_end_in(".keras") || both_end_in(".weights.h5");
  // A TensorFlow.js model would lose the list of its weights.
  const std::string text = in_context(input.path, [&] { return read_start(input.path, INT64_MAX); });
  return text.find("\"weightsManifest\"") == std::string::npos;
}

void check_against_input(const FlaggedPath& output, const FlaggedPath& input) {
  std::error_code error;
  if (!fs::is_regular_file(output.path, error)) return;
  if (is_same_file(output.path, input.path) && !updates_model(output, input)) {
    fail("{} would overwrite the input {}; choose another path", output.text(), input.text());
  }
  // The file behind a stream is not replaced, and may well be a job's log in the folder of its data.
  if (!fs::is_directory(input.path, error) || is_stream(output.path)) return;
  const bool is_hub_weights = input.is_model && is_same_file(output.path, fs::path(input.path) / "model.safetensors");
  if (!is_hub_weights && is_earlier_result(output.path)) return;
  if (const std::optional<fs::path> found = find_in_folder(input.path, output.path)) {
    fail("{} would overwrite {}, a file of the input {}; choose another path, or remove that file", output.text(),
         found->string(), input.text());
  }
}

void check_against_output(const CommandFiles& files, const FlaggedPath& first, const FlaggedPath& second) {
  if (is_stream(first.path) && is_stream(second.path)) return;
  if (written_path(first.path) != written_path(second.path)) return;
  if (first.flag == "--output" && second.flag == "--save-best" && files.output_is_best) return;
  fail("{} and {} are the same file, so one would overwrite the other", first.text(), second.text());
}

}  // namespace

bool is_within(const std::string& inner, const std::string& outer) {
  const fs::path inner_path = written_path(inner);
  const fs::path outer_path = written_path(outer);
  return std::mismatch(outer_path.begin(), outer_path.end(), inner_path.begin(), inner_path.end()).first ==
         outer_path.end();
}

void FlaggedPaths::add(const std::string& flag, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (!path.empty()) push_back({flag, path});
  }
}

void FlaggedPaths::add_model(const std::string& flag, const std::string& path) {
  if (!path.empty()) push_back({.flag = flag, .path = path, .is_model = true});
}

void check_paths(const CommandFiles& files) {
  FlaggedPaths outputs = files.outputs;
  outputs.push_back({"the redirected", "/dev/stdout"});
  const FlaggedPath standard_error{"the redirected", "/dev/stderr"};
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    for (const FlaggedPath& input : files.inputs) check_against_input(*output, input);
    for (auto other = output + 1; other != outputs.end(); ++other) check_against_output(files, *output, *other);
    check_against_output(files, *output, standard_error);
    for (const FlaggedPath& folder : files.output_folders) {
      if (is_within(folder.path, output->path)) {
        fail("{} must be a file, but {} needs it to be a folder", output->text(), folder.text());
      }
    }
  }
}

void warn_of_folders_among_classes(const CommandFiles& files, const std::string& data) {
  for (const FlaggedPath& folder : files.output_folders) {
    if (!is_within(folder.path, data) || is_within(data, folder.path)) continue;
    tell(fmt::format("warning: {} lies inside --data {}, where a later run may take it for a class or a split",
                     folder.text(), data));
    return;
  }
}

}  // namespace tarn::cli
