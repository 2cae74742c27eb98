#include "framework/formats/onnx/free_shape.hpp"

#include "backends/support/fail.hpp"

namespace tarn::onnx {

FreeShape::FreeShape(const std::vector<Shape>& trials) : sizes(trials[0].rank()) {
  for (const Shape& shape : trials) {
    if (shape.rank() != rank()) fail("a tensor's rank depends on the batch size or a free size");
    for (int axis = 0; axis < rank(); ++axis) sizes[axis].trials.push_back(shape[axis]);
  }
  for (const FreeSize& size : sizes) {
    if (size.per_sample() != 0 && size.trials[0] < 2 * size.per_sample()) {
      fail("a size grows faster than the batch, as in shapes {} and {}", trials[0], trials[1]);
    }
  }
}

}  // namespace tarn::onnx
