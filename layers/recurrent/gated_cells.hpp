// The built-in cells, for the layers that make their own.
#pragma once

#include "layers/recurrent/cell.hpp"

namespace tarn {

enum class CellFamily { simple, gru, lstm };

/// The keys that a cell shares with its layer.
void describe_cell(Fields& fields, RecurrentOptions& options, CellFamily family);
void describe_cell(Fields& fields, ConvLSTMOptions& options);

/// These ignore the options that only a layer has.
Layer make_cell(const RecurrentOptions& options, CellFamily family);
Layer make_cell(const ConvLSTMOptions& options, int spatial_rank);

}  // namespace tarn
