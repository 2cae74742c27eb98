#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

/// change(data), but for augmented data the augmentation of what `change` makes of the plain samples. Mixing thereby
/// never draws on samples that a split has set aside, and sees labels that are classes.
Dataset beneath_augmentation(const Dataset& data, const std::function<Dataset(const Dataset&)>& change);

}  // namespace tarn
