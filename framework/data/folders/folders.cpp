#include "framework/data/folders/folders.hpp"

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/data/readers.hpp"

namespace tarn {

DataSplits open_folder_of_files(const std::filesystem::path& root, const DataOptions& options) {
  if (std::optional<DataSplits> pairs = open_paired_folders(root, options))
    return with_note_of_no_table(std::move(*pairs), options);
  const Media media = media_in(root, options);
  std::optional<FolderLayout> layout;
  std::exception_ptr layout_error;
  try {
    layout = find_folder_layout(root, media, options.class_names);
  } catch (const Error&) {
    layout_error = std::current_exception();  // It counts only if there is no table either.
  }
  const auto has_samples = [&](const std::filesystem::path& folder) { return holds_samples(folder, media); };
  const bool has_classes = layout && std::ranges::count_if(layout->splits.begin()->second, has_samples) > 1;
  const bool has_label_option =
      !options.label_column.empty() || !options.label_columns.empty() || options.label_separator;
  if (has_label_option || !has_classes) {
    if (std::optional<DataSplits> labelled = open_labelled_files(root, media, options)) return std::move(*labelled);
  }
  if (!layout) std::rethrow_exception(layout_error);
  if (has_label_option)
    layout->notes.emplace_back("warning: no table names the files, so their folders give the labels");
  return with_note_of_no_table(open_class_folders(std::move(*layout), media, options), options);
}

}  // namespace tarn
