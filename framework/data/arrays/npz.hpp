#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

/// NumPy's archive of arrays, whose names tell inputs from targets, and one split from another.
DataSplits open_npz(const std::string& path, const DataOptions& options);

}  // namespace tarn
