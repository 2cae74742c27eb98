#include <sstream>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("a tensor holds each type and converts on reading") {
  const Tensor flags({3}, std::vector<bool>{true, false, true});
  CHECK_EQ(flags.dtype(), DType::boolean);
  CHECK(flags.to_vector<int32_t>() == std::vector<int32_t>{1, 0, 1});
  CHECK(Tensor({2}, std::vector<double>{0, 0.5}).to_vector<bool>() == std::vector<bool>{false, true});
  CHECK_EQ(Tensor({1, 1}, std::vector<int32_t>{7}).item<double>(), 7);
  CHECK_ERROR(floats({2, 2}, {1, 2, 3}), "(2, 2)", "4 elements, not 3");
  CHECK_ERROR(flags.item(), "3 elements, not 1");
}

TEST_CASE("printing leaves out the middle of a long axis") {
  std::ostringstream text;
  text << ops::reshape(ops::arange(24), {2, 12});
  CHECK_EQ(text.str(),
           "Tensor((2, 12), int64)\n[[0, 1, 2, 3, ..., 8, 9, 10, 11],\n [12, 13, 14, 15, ..., 20, 21, 22, 23]]");
}

TEST_CASE("assigning to a variable leaves earlier values as they were") {
  const Variable variable(floats({2}, {1, 2}), {.name = "v"});
  const Tensor earlier = variable;
  variable.assign(integers({2}, {3, 4}));
  CHECK_CLOSE(earlier, floats({2}, {1, 2}));
  CHECK_CLOSE(variable, floats({2}, {3, 4}));
  CHECK_EQ(variable.version(), 1);
  CHECK_ERROR(variable.assign(floats({1}, {0})), "'v'", "(2,)", "(1,)");
  variable.to(DType::float64);
  variable.to("reference");
  CHECK_EQ(variable.value().dtype(), DType::float64);
  CHECK_EQ(variable.value().device().name(), "reference");
}
