#pragma once

#include <cstdint>

namespace tarn {

/// Counts the changes to the thread count, the Winograd switch and the precisions, which backends build into the steps
/// they lower.
int64_t backend_settings_version();

bool is_winograd_enabled();
/// Whether `set_thread_count` has been called.
bool is_thread_count_chosen();

}  // namespace tarn
