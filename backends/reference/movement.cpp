#include <cstring>

#include "backends/reference/arrays.hpp"

namespace tarn::reference {
namespace {

/// Calls visit(o, j, i, index) for each element of the gathered side, whose shape is `gathered`.
template <class Visit>
void for_each_index(In indices, const Shape& gathered, int64_t limit, Visit visit) {
  const auto index = load_as<int64_t>(indices, indices.shape()[0], indices.shape()[1], indices.shape()[2]);
  const AxisSplit split = split_at(gathered, 1, 2);
  for (int64_t o = 0; o < split.outer; ++o) {
    for (int64_t j = 0; j < split.size; ++j) {
      for (int64_t i = 0; i < split.inner; ++i) {
        visit(o, j, i, checked_index(index(o % index.shape(0), j, i % index.shape(2)), limit));
      }
    }
  }
}

}  // namespace

void ReferenceBackend::fill(double value, Out y) {
  auto values = zeros(y.size());
  values.fill(value);
  store(values, y);
}

void ReferenceBackend::cast(In x, Out y) {
  with_wide_type(x.dtype, [&]<class T>(T) { store(load_as<T>(x, x.size()), y); });
}

void ReferenceBackend::copy(const Shape& block, const Layout& from, const Layout& to, In x, Out y) {
  const int64_t bytes = size_of(x.dtype);
  const int64_t count = block.size();
  for (int64_t element = 0; element < count; ++element) {
    int64_t source = from.offset;
    int64_t target = to.offset;
    int64_t rest = element;
    for (int axis = block.rank() - 1; axis >= 0; --axis) {
      const int64_t size = block.sizes()[axis];
      source += rest % size * from.strides[axis];
      target += rest % size * to.strides[axis];
      rest /= size;
    }
    std::memcpy(y.as<char>() + target * bytes, x.as<char>() + source * bytes, bytes);
  }
}

void ReferenceBackend::gather(In x, In indices, Out y) {
  // Elements are moved as bytes: widening x would copy a whole data set for each batch taken from it.
  const int64_t bytes = size_of(x.dtype);
  const AxisSplit source = split_at(x.shape(), 1, 2);
  char* next = y.as<char>();
  for_each_index(indices, y.shape(), source.size, [&](int64_t o, int64_t /*j*/, int64_t i, int64_t index) {
    std::memcpy(next, x.as<char>() + ((o * source.size + index) * source.inner + i) * bytes, bytes);
    next += bytes;
  });
}

void ReferenceBackend::scatter_add(In x, In indices, Out y) {
  const auto values = load_as(x, x.shape()[0], x.shape()[1], x.shape()[2]);
  auto sums = zeros(y.shape()[0], y.shape()[1], y.shape()[2]);
  for_each_index(indices, x.shape(), y.shape()[1],
                 [&](int64_t o, int64_t j, int64_t i, int64_t index) { sums(o, index, i) += values(o, j, i); });
  store(sums, y);
}

}  // namespace tarn::reference
