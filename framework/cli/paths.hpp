#pragma once

// What a command reads against what it writes.

#include "framework/cli/commands.hpp"

namespace tarn::cli {

/// Fails if an output would overwrite an input, a file inside an input folder, or another output, by whatever path or
/// link. Only a model may replace the model that it came from.
void check_paths(const Arguments& arguments);

/// Warns of each folder that training makes inside the folder of data, where the next run would take it for a class.
void warn_of_folders_among_classes(const Arguments& arguments);

}  // namespace tarn::cli
