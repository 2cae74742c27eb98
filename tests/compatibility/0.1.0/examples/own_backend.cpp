// A backend outside tarn. It has one kernel of its own, and leaves the others to the reference.
//
//   tarn devices --plugin build/libown_backend.so --device schoolbook --check
#include <tarn/plugin.hpp>

#include <memory>

namespace {

class Schoolbook final : public tarn::Backend {
 public:
  std::string name() const override { return "schoolbook"; }
  std::string description() const override { return "matrix products in three loops"; }

  void matmul(const tarn::MatmulGeometry& g, tarn::In a, tarn::In b, tarn::Out y) override {
    if (a.dtype != tarn::DType::float32) return Backend::matmul(g, a, b, y);
    for (int64_t row = 0; row < g.batch * g.rows; ++row) {
      const float* left = a.as<float>() + row / g.rows * g.rows * g.depth;
      const float* right = b.as<float>() + row / g.rows * g.depth * g.columns;
      for (int64_t i = row % g.rows, j = 0; j < g.columns; ++j) {
        float total = 0;
        for (int64_t k = 0; k < g.depth; ++k) {
          total += left[g.transpose_a ? k * g.rows + i : i * g.depth + k] *
                   right[g.transpose_b ? j * g.depth + k : k * g.columns + j];
        }
        y.as<float>()[row * g.columns + j] = total;
      }
    }
  }
};

}  // namespace

TARN_BACKEND_PLUGIN([](int /*number*/) { return std::make_unique<Schoolbook>(); })
