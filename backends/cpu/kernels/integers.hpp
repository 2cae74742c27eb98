// Arithmetic on integers and booleans. Steps have little of it, for masks and indices, so these are plain loops. Each
// value is computed as an int64.
#pragma once

#include <tarn/backend.hpp>

namespace tarn::cpu {

void integer_unary(Unary code, In x, Out y);
void integer_binary(Binary code, In a, In b, Out y);
void integer_select(In condition, In a, In b, Out y);
void integer_reduce(Reduction code, AxisSplit split, In x, Out y);

}  // namespace tarn::cpu
