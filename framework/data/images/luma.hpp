#pragma once

namespace tarn {

/// A colour's grey level by ITU-R 601, rounded, for values of up to 16 bits.
inline int luma_of(int red, int green, int blue) { return (299 * red + 587 * green + 114 * blue + 500) / 1000; }

}  // namespace tarn
