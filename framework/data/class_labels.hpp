// The classes in a dataset's targets.
#pragma once

#include <tarn/dataset.hpp>

#include <map>

namespace tarn {

/// Passes the one array of targets to `visit`, in blocks of rows that fit in memory.
void for_each_block_of_targets(const Dataset& data, const std::function<void(const Tensor&)>& visit);

/// From class numbers or one-hot rows. Other targets are an error.
std::vector<int64_t> class_of_each_sample(const Dataset& data);

/// `labels` with each of `values` replaced by its place among them. Any other label but `ignored` is an error, for
/// which source_of(row) names the row.
Tensor classes_for_labels(const Tensor& labels, const std::vector<int64_t>& values, std::optional<int64_t> ignored,
                          const std::function<std::string(int64_t)>& source_of);
/// The same for a dataset.
Dataset relabelled(const Dataset& data, const std::vector<int64_t>& values);

/// "-1, 1", or "1 to 10".
std::string listed_labels(const std::vector<int64_t>& values);
std::string label_values_note(const std::vector<int64_t>& values);

}  // namespace tarn
