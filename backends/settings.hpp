#pragma once

#include <cstdint>

namespace tarn {

/// Counts the changes that make a captured step stale: the thread count, the Winograd switch, and a variable's or a
/// layer's device, type or trainability.
int64_t settings_epoch();
void note_settings_change();

bool is_winograd_enabled();

}  // namespace tarn
