// Matrix products, and convolution as a product with the matrix of patches (im2col).

#include <xtensor-blas/xblas.hpp>

#include "backends/reference/arrays.hpp"
#include "backends/reference/openblas.hpp"

namespace tarn::reference {
namespace {

using Matrix = xt::xtensor<double, 2>;

Matrix product(const Matrix& a, const Matrix& b, bool transpose_a, bool transpose_b) {
  Matrix result = zeros(a.shape(transpose_a ? 1 : 0), b.shape(transpose_b ? 0 : 1));
  const auto rows = static_cast<int>(result.shape(0));
  const auto columns = static_cast<int>(result.shape(1));
  const auto depth = static_cast<int>(a.shape(transpose_a ? 0 : 1));
  const auto a_pitch = static_cast<int>(a.shape(1));
  const auto b_pitch = static_cast<int>(b.shape(1));
  if (Dgemm* const dgemm = openblas_dgemm()) {
    const auto how = [](bool transposed) { return transposed ? CblasTrans : CblasNoTrans; };
    dgemm(CblasRowMajor, how(transpose_a), how(transpose_b), rows, columns, depth, 1, a.data(), a_pitch, b.data(),
          b_pitch, 0, result.data(), columns);
  } else {
    // xtensor-blas's own loop, a row at a time. Its gemm would still call the library's gemv.
    for (int row = 0; row < rows; ++row) {
      const double* a_row = a.data() + static_cast<int64_t>(row) * (transpose_a ? 1 : a_pitch);
      cxxblas::gemv_generic(cxxblas::RowMajor, transpose_b ? cxxblas::NoTrans : cxxblas::Trans, cxxblas::NoTrans,
                            static_cast<int>(b.shape(0)), b_pitch, 1.0, b.data(), b_pitch, a_row,
                            transpose_a ? a_pitch : 1, 0.0, result.data() + static_cast<int64_t>(row) * columns, 1);
    }
  }
  return result;
}

/// Where each entry of a matrix lies in a flat array; -1 stands for padding.
using IndexMatrix = xt::xtensor<int64_t, 2>;

template <class Index>
IndexMatrix make_indices(int64_t rows, int64_t columns, Index index) {
  auto indices = IndexMatrix::from_shape({static_cast<size_t>(rows), static_cast<size_t>(columns)});
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) indices(row, column) = index(row, column);
  }
  return indices;
}

Matrix read(const double* flat, const IndexMatrix& indices) {
  auto matrix = Matrix::from_shape(indices.shape());
  for (size_t i = 0; i < indices.size(); ++i) matrix.flat(i) = indices.flat(i) < 0 ? 0 : flat[indices.flat(i)];
  return matrix;
}

void add_to(double* flat, const IndexMatrix& indices, const Matrix& matrix) {
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices.flat(i) >= 0) flat[indices.flat(i)] += matrix.flat(i);
  }
}

/// The input position that a tap of an output reads, or -1.
int64_t input_position(const ConvGeometry& geometry, int64_t output, int64_t tap) {
  int64_t cell = 0;
  int64_t stride = 1;
  for (int number = 2; number >= 0; --number) {
    const ConvAxis& axis = geometry.axes[number];
    const int64_t position = output % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.pad;
    if (position < 0 || position >= axis.input) return -1;
    cell += position * stride;
    stride *= axis.input;
    output /= axis.output;
    tap /= axis.kernel;
  }
  return cell;
}

/// For one sample and group, outputs = patches x weights.
struct GroupProduct {
  IndexMatrix patches;
  IndexMatrix weights;
  IndexMatrix outputs;
};

/// Calls visit(indices, offset in the input, offset in the kernel, offset in the output) for each sample and group.
template <class Visit>
void for_each_product(const ConvGeometry& g, Visit visit) {
  const int64_t depth = g.taps() * g.group_channels();
  const IndexMatrix positions =
      make_indices(g.output_cells(), g.taps(), [&](int64_t o, int64_t t) { return input_position(g, o, t); });
  const auto by_filter = [&](int64_t row, int64_t filter) { return row * g.filters + filter; };
  const auto by_patch = [&](int64_t output, int64_t entry) {
    const int64_t cell = positions(output, entry / g.group_channels());
    return cell < 0 ? -1 : cell * g.channels + entry % g.group_channels();
  };
  const GroupProduct indices{make_indices(g.output_cells(), depth, by_patch),
                             make_indices(depth, g.group_filters(), by_filter),
                             make_indices(g.output_cells(), g.group_filters(), by_filter)};
  for (int64_t sample = 0; sample < g.sets * g.batch; ++sample) {
    for (int64_t group = 0; group < g.groups; ++group) {
      visit(indices, sample * g.input_cells() * g.channels + group * g.group_channels(),
            sample / g.batch * g.kernel_size() + group * g.group_filters(),
            sample * g.output_cells() * g.filters + group * g.group_filters());
    }
  }
}

}  // namespace

void ReferenceBackend::matmul(const MatmulGeometry& g, In a, In b, Out y) {
  const int64_t bytes = size_of(a.dtype);
  for (int64_t i = 0; i < g.batch; ++i) {
    const In left{a.as<char>() + i * g.rows * g.depth * bytes, a.dtype};
    const In right{b.as<char>() + i * g.depth * g.columns * bytes, b.dtype};
    store(product(g.transpose_a ? load_as(left, g.depth, g.rows) : load_as(left, g.rows, g.depth),
                  g.transpose_b ? load_as(right, g.columns, g.depth) : load_as(right, g.depth, g.columns),
                  g.transpose_a, g.transpose_b),
          Out{y.as<char>() + i * g.rows * g.columns * bytes, y.dtype});
  }
}

void ReferenceBackend::conv(const ConvGeometry& geometry, bool relu, In x, In kernel, In bias, Out y) {
  const auto input = load_as(x, x.size());
  const auto weights = load_as(kernel, kernel.size());
  auto output = zeros(geometry.sets, geometry.batch * geometry.output_cells(), geometry.filters);
  for_each_product(geometry, [&](const GroupProduct& indices, int64_t in, int64_t at, int64_t out) {
    add_to(output.data() + out, indices.outputs,
           product(read(input.data() + in, indices.patches), read(weights.data() + at, indices.weights), false, false));
  });
  if (bias) output += load_as(bias, geometry.sets, 1, geometry.filters);
  if (relu) {
    for (double& value : output.storage()) value = evaluate(Unary::relu, value);
  }
  store(output, y);
}

void ReferenceBackend::conv_input_gradient(const ConvGeometry& geometry, In dy, In kernel, Out dx) {
  const auto upstream = load_as(dy, dy.size());
  const auto weights = load_as(kernel, kernel.size());
  auto sums = zeros(dx.size());
  for_each_product(geometry, [&](const GroupProduct& indices, int64_t in, int64_t at, int64_t out) {
    add_to(
        sums.data() + in, indices.patches,
        product(read(upstream.data() + out, indices.outputs), read(weights.data() + at, indices.weights), false, true));
  });
  store(sums, dx);
}

void ReferenceBackend::conv_filter_gradient(const ConvGeometry& geometry, In x, In dy, Out dkernel) {
  const auto input = load_as(x, x.size());
  const auto upstream = load_as(dy, dy.size());
  auto sums = zeros(dkernel.size());
  for_each_product(geometry, [&](const GroupProduct& indices, int64_t in, int64_t at, int64_t out) {
    add_to(
        sums.data() + at, indices.weights,
        product(read(input.data() + in, indices.patches), read(upstream.data() + out, indices.outputs), true, false));
  });
  store(sums, dkernel);
}

}  // namespace tarn::reference
