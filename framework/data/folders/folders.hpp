// The three ways in which a folder gives labels to images or sounds. docs/data.md has the rules.
#pragma once

#include "framework/data/folders/folder_layout.hpp"

namespace tarn {

/// In whichever of those ways.
DataSplits open_folder_of_files(const std::filesystem::path& root, const DataOptions& options);

DataSplits open_class_folders(FolderLayout layout, Media media, const DataOptions& options);
/// These two give nothing if the folder is not of their kind.
std::optional<DataSplits> open_paired_folders(const std::filesystem::path& root, const DataOptions& options);
std::optional<DataSplits> open_labelled_files(const std::filesystem::path& root, Media media,
                                              const DataOptions& options);

}  // namespace tarn
