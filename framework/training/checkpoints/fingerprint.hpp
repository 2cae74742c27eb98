#pragma once

#include <tarn/config.hpp>
#include <tarn/dataset.hpp>

namespace tarn {

/// A checksum of the samples in their order, by which a checkpoint notices other data. It does not depend on whether
/// they are in memory or on disk. Of data over 1 GiB, evenly spaced samples of about that size count.
///
/// It is null if two readings of the first samples differ, as under random augmentation.
Config fingerprint_of(const Dataset& data);

}  // namespace tarn
