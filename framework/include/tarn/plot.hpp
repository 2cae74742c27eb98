#pragma once

#include <tarn/model.hpp>

namespace tarn {

struct PlotOptions {
  /// Whether a nested model is a frame around its own layers, or else one box.
  bool expand_nested = true;
  /// The most boxes to draw. A nested model that does not fit stays one box, and a graph that does not fit ends in a
  /// box that says how much is left out.
  int64_t max_boxes = 2000;
};

/// The model's graph as an SVG image, from the inputs at the top to the outputs. Each call of a layer is a box with the
/// layer's name, class, output shapes and parameter count. The model's input shapes must be known.
std::string model_to_svg(const Model& model, const PlotOptions& options = {});

/// Writes that image to a file.
void plot_model(const Model& model, const std::string& path, const PlotOptions& options = {});

}  // namespace tarn
