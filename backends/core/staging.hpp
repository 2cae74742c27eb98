// Several arrays to or from the host in one copy, since each copy from a GPU waits for all its work.
#pragma once

#include <tarn/backend.hpp>

namespace tarn {

/// On the host, the arrays follow one another without gaps.
void download_together(Backend& backend, std::span<const In> arrays, void* host);
void upload_together(Backend& backend, const void* host, std::span<const Out> arrays);

}  // namespace tarn
