// What the subcommands that read tables and folders share.
#pragma once

#include "framework/cli/commands.hpp"

namespace tarn::cli {

/// The options that the flags for tables give.
DataOptions table_options(const Arguments& arguments);

void tell_notes(const std::string& path, const DataSplits& splits);

/// False if `test` only stands in for the validation split.
bool has_own_test_split(const DataSplits& splits);

}  // namespace tarn::cli
