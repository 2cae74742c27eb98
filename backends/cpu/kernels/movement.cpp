// Kernels that are bound by memory and serve every element type.

#include <algorithm>
#include <cstring>

#include "backends/core/scalar_math.hpp"
#include "backends/core/strided_loop.hpp"
#include "backends/cpu/kernels/panel.hpp"
#include "backends/cpu/runtime/allocator.hpp"
#include "backends/cpu/runtime/cpu_backend.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::cpu {
namespace {

using CopyLoop = StridedLoop<2, ScratchAllocator>;

constexpr int64_t strip_rows = 16;

/// Copies in strips of source rows, so that each cache line on both sides is used whole.
template <class T>
void transposing_copy(CopyLoop loop, size_t dense_in_source, const T* x, T* y) {
  const CopyLoop::Axis inner = loop.axes.back();
  loop.axes.back() = loop.axes[dense_in_source];
  loop.axes.erase(loop.axes.begin() + static_cast<std::ptrdiff_t>(dense_in_source));
  const int64_t source_pitch = inner.strides[0];
  const int64_t target_pitch = loop.inner_strides()[1];
  loop.for_each_run(2 * inner.size, [&](const auto& at, int64_t length) {
    if constexpr (std::is_same_v<T, float>) {
      copy_matrix({x + at[0], 1, source_pitch}, length, inner.size, y + at[1], target_pitch);
      return;
    }
    for (int64_t strip = 0; strip < inner.size; strip += strip_rows) {
      const int64_t width = std::min(strip_rows, inner.size - strip);
      for (int64_t i = 0; i < length; ++i) {
        const T* source = x + at[0] + strip * source_pitch + i;
        T* target = y + at[1] + i * target_pitch + strip;
        for (int64_t j = 0; j < width; ++j) target[j] = source[j * source_pitch];
      }
    }
  });
}

/// For an innermost axis as short as the colours of a pixel, which would otherwise cost a call for each.
template <int64_t Width, class T>
void copy_short_rows(CopyLoop loop, const T* x, T* y) {
  const CopyLoop::Offsets inner = loop.inner_strides();
  loop.axes.pop_back();
  const CopyLoop::Offsets outer = loop.inner_strides();
  loop.for_each_run(Width, [=](const auto& at, int64_t rows) {
    const T* __restrict source = x + at[0];
    T* __restrict target = y + at[1];
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < Width; ++i) target[row * outer[1] + i * inner[1]] = source[row * outer[0] + i * inner[0]];
    }
  });
}

/// Up to this many floats, as when channels are joined or split, a call of memcpy for each row would cost more than its
/// copy.
constexpr int64_t longest_pixel = 256;

void copy_pixel_rows(CopyLoop loop, const float* x, float* y) {
  const int64_t width = loop.axes.back().size;
  loop.axes.pop_back();
  const CopyLoop::Offsets pitches = loop.inner_strides();
  loop.for_each_run(width, [&](const auto& at, int64_t rows) {
    copy_matrix({x + at[0], pitches[0], 1}, rows, width, y + at[1], pitches[1]);
  });
}

template <class T>
void strided_copy(const CopyLoop& loop, const T* x, T* y) {
  const int64_t from = loop.inner_strides()[0];
  const int64_t to = loop.inner_strides()[1];
  for (size_t axis = 0; from > 1 && to == 1 && axis + 1 < loop.axes.size(); ++axis) {
    if (loop.axes[axis].strides[0] == 1) {
      transposing_copy(loop, axis, x, y);
      return;
    }
  }
  switch (loop.axes.size() > 1 ? loop.axes.back().size : 0) {
    case 2: copy_short_rows<2>(loop, x, y); return;
    case 3: copy_short_rows<3>(loop, x, y); return;
    case 4: copy_short_rows<4>(loop, x, y); return;
    default: break;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (from == 1 && to == 1 && loop.axes.size() > 1 && loop.axes.back().size <= longest_pixel) {
      copy_pixel_rows(loop, x, y);
      return;
    }
  }
  loop.for_each_run(1, [&](const auto& at, int64_t length) {
    if (from == 1 && to == 1) {
      std::copy_n(x + at[0], length, y + at[1]);
    } else if (from == 0 && to == 1) {
      std::fill_n(y + at[1], length, x[at[0]]);
    } else {
      for (int64_t i = 0; i < length; ++i) y[at[1] + i * to] = x[at[0] + i * from];
    }
  });
}

/// Pairs the gathered side (outer, size, inner) with the indexed side (outer, limit, inner).
struct Indexing {
  AxisSplit gathered;
  int64_t limit;
  const int64_t* indices;
  AxisSplit index_sizes;

  Indexing(const Shape& gathered_shape, const Shape& indexed_shape, In index_view)
      : gathered(split_at(gathered_shape, 1, 2)),
        limit(indexed_shape[1]),
        indices(index_view.as<int64_t>()),
        index_sizes(split_at(index_view.shape(), 1, 2)) {}

  /// Calls move(gathered offset, indexed offset, length) for the rows, counted over (outer, size).
  template <class Move>
  void for_each_run(int64_t first_row, int64_t last_row, const Move& move) const {
    const int64_t inner = gathered.inner;
    int64_t outer = first_row / gathered.size;
    for (int64_t row = first_row, j = first_row % gathered.size; row < last_row; ++row) {
      const int64_t* chosen = indices + (index_sizes.outer == 1 ? j : row) * index_sizes.inner;
      const auto offset = [&](int64_t i) { return (outer * limit + checked_index(chosen[i], limit)) * inner + i; };
      if (index_sizes.inner < inner) {
        move(row * inner, offset(0), inner);
      } else {
        for (int64_t i = 0; i < inner; ++i) move(row * inner + i, offset(i), 1);
      }
      ++j;
      if (j == gathered.size) {
        j = 0;
        ++outer;
      }
    }
  }
};

}  // namespace

void CpuBackend::fill(double value, Out y) {
  with_element_type(y.dtype, [&]<class T>(T) {
    const T element = convert_element<T>(value);
    parallel_for(y.size(), 1, [&](Share share) { std::fill(y.as<T>() + share.begin, y.as<T>() + share.end, element); });
  });
}

void CpuBackend::cast(In x, Out y) {
  parallel_for(x.size(), 1, [&](Share share) {
    with_element_type(x.dtype, [&]<class From>(From) {
      with_element_type(y.dtype, [&]<class To>(To) {
        std::transform(x.as<From>() + share.begin, x.as<From>() + share.end, y.as<To>() + share.begin,
                       [](From value) { return convert_element<To>(value); });
      });
    });
  });
}

void CpuBackend::copy(const Shape& block, const Layout& from, const Layout& to, In x, Out y) {
  const CopyLoop loop(block, from, to);
  with_element_type(x.dtype, [&]<class T>(T) { strided_copy(loop, x.as<T>(), y.as<T>()); });
}

void CpuBackend::gather(In x, In indices, Out y) {
  const Indexing indexing(y.shape(), x.shape(), indices);
  parallel_for(indexing.gathered.outer * indexing.gathered.size, indexing.gathered.inner + 4, [&](Share share) {
    with_element_type(x.dtype, [&]<class T>(T) {
      indexing.for_each_run(share.begin, share.end, [&](int64_t to, int64_t from, int64_t length) {
        std::memcpy(y.as<T>() + to, x.as<T>() + from, length * sizeof(T));
      });
    });
  });
}

void CpuBackend::scatter_add(In x, In indices, Out y) {
  if (x.dtype != DType::float32) {
    Backend::scatter_add(x, indices, y);
    return;
  }
  const Indexing indexing(x.shape(), y.shape(), indices);
  const AxisSplit gathered = indexing.gathered;
  const int64_t slab = indexing.limit * gathered.inner;
  float* sums = y.as<float>();
  parallel_for(gathered.outer, slab + gathered.size * gathered.inner, [&](Share share) {
    for (int64_t outer = share.begin; outer < share.end; ++outer) {
      std::fill_n(sums + outer * slab, slab, 0.0F);
      indexing.for_each_run(outer * gathered.size, (outer + 1) * gathered.size,
                            [&](int64_t from, int64_t to, int64_t length) {
                              for (int64_t i = 0; i < length; ++i) sums[to + i] += x.as<float>()[from + i];
                            });
    }
  });
}

}  // namespace tarn::cpu
