#pragma once

#include <cstdint>

namespace tarn {

/// Counts the changes that make a captured step stale: the thread count, the Winograd switch, and a variable's or a
/// layer's device, type or trainability.
int64_t settings_epoch();
void note_settings_change();

bool is_winograd_enabled();
bool is_thread_count_chosen();

}  // namespace tarn
