// What tarn adds to the metadata of the files that it writes.
#pragma once

#include <tarn/config.hpp>
#include <tarn/dataset.hpp>

namespace tarn {

/// It rises whenever an older tarn would misread a newer .keras file.
inline constexpr const char* format_version_key = "tarn_format_version";
inline constexpr int64_t format_version = 2;

/// Version 1 has class names, the names of columns, and an image's size, fit and data format. A file that needs no
/// more is still written as 1.
int64_t format_version_for(const DataFacts& facts);

inline constexpr const char* data_facts_key = "tarn_data";

/// For weights that are loaded without their head, whose classes those of the file are.
DataFacts with_classes_of(const DataFacts& own, DataFacts of_file);

Config to_config(const DataFacts& facts);
DataFacts data_facts_from(const Config& config);

}  // namespace tarn
