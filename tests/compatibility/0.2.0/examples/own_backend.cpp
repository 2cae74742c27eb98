// A backend outside tarn. It has one kernel and one fusion of its own, and leaves all else to the reference.
//
//   tarn devices --plugin build/libown_backend.so --device schoolbook --check
//   tarn bench examples/models/fashion.json --plugin build/libown_backend.so --device schoolbook --mode predict
//   --dump-plan
#include <tarn/ir/rewriter.hpp>
#include <tarn/plugin.hpp>

#include <memory>

namespace {

using namespace tarn;

/// y = a . b, plus `bias` in each row if there is one.
void multiply(const MatmulGeometry& g, const float* a, const float* b, const float* bias, float* y) {
  for (int64_t i = 0; i < g.rows; ++i) {
    for (int64_t j = 0; j < g.columns; ++j) {
      float total = bias != nullptr ? bias[j] : 0;
      for (int64_t k = 0; k < g.depth; ++k) {
        const float left = g.transpose_a ? a[k * g.rows + i] : a[i * g.depth + k];
        const float right = g.transpose_b ? b[j * g.depth + k] : b[k * g.columns + j];
        total += left * right;
      }
      y[i * g.columns + j] = total;
    }
  }
}

/// (rows, depth), (depth, columns) and (columns) give (rows, columns).
class MatmulWithBias final : public ir::Kernel {
 public:
  enum Operand { a, b, bias };

  std::string_view name() const override { return "matmul_with_bias"; }

  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& in) const override {
    return {{{in[a].shape[0], in[b].shape[1]}, DType::float32}};
  }

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    const MatmulGeometry sizes{.rows = in[a].shape()[0], .columns = in[b].shape()[1], .depth = in[a].shape()[1]};
    multiply(sizes, in[a].as<float>(), in[b].as<float>(), in[bias].as<float>(), out[0].as<float>());
  }
};

/// Replaces add(matmul(a, b), bias), which is what a Dense layer records.
ir::Refs fuse_bias(ir::Rewriter& rewriter, const ir::Node& sum) {
  if (sum.kind != ir::Kind(ir::BinaryFunction{Binary::add})) return {};
  const ir::Ref& summand = sum.inputs[ir::BinaryFunction::a];
  const ir::Ref& bias = sum.inputs[ir::BinaryFunction::b];
  const std::optional<ir::Node> product = rewriter.single_use_producer(summand);
  if (!product || product->kind != ir::Kind(ir::Matmul{.transpose_a = false, .transpose_b = false})) return {};

  const TensorSpec matrix = rewriter.program().spec_of(product->outputs[0]);
  if (matrix.dtype != DType::float32 || matrix.shape.rank() != 2) return {};
  // The sum may see the product under another shape, which must have the same rows.
  const bool adds_to_rows =
      bias.shape == Shape{matrix.shape[1]} && summand.shape.rank() > 0 && summand.shape[-1] == matrix.shape[1];
  if (!adds_to_rows) return {};
  return rewriter.emit(ir::Lowered{}, std::make_shared<MatmulWithBias>(),
                       {product->inputs[ir::Matmul::a], product->inputs[ir::Matmul::b], bias});
}

class Schoolbook final : public Backend {
 public:
  std::string name() const override { return "schoolbook"; }
  std::string description() const override { return "matrix products in three loops"; }

  void matmul(const MatmulGeometry& g, In a, In b, Out y) override {
    if (a.dtype != DType::float32) return Backend::matmul(g, a, b, y);
    for (int64_t n = 0; n < g.batch; ++n) {
      multiply(g, a.as<float>() + n * g.rows * g.depth, b.as<float>() + n * g.depth * g.columns, nullptr,
               y.as<float>() + n * g.rows * g.columns);
    }
  }

  void lower(ir::Program& program) override {
    ir::Rewriter rewriter(program);
    rewriter.run([&](const ir::Node& node) { return fuse_bias(rewriter, node); });
  }
};

}  // namespace

TARN_BACKEND_PLUGIN([](int /*number*/) { return std::make_unique<Schoolbook>(); })
