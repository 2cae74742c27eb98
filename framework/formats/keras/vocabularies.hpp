#pragma once

#include <tarn/config.hpp>

#include "framework/formats/zip_file.hpp"

namespace tarn {

/// A model's config, in which each IntegerLookup lists the vocabulary that Keras saved among the archive's assets.
Config with_vocabularies(const Config& model, const ZipReader& archive);

}  // namespace tarn
