#include <tarn/xtensor.hpp>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("xtensor arrays and expressions convert in row-major order, whatever their layout") {
  const xt::xarray<double, xt::layout_type::column_major> columns{{1, 2, 3}, {4, 5, 6}};
  CHECK_EQ(from_xtensor(columns).dtype(), DType::float64);
  CHECK_CLOSE(from_xtensor(columns * 2.0), floats({2, 3}, {2, 4, 6, 8, 10, 12}));
  const xt::xarray<int32_t> back = to_xtensor<int32_t>(floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  CHECK_EQ(back.shape(0), 2);
  CHECK_EQ(back(1, 0), 4);
}
