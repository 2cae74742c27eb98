#pragma once

#include "tests/support/support.hpp"

namespace tarn::testing {

/// One way of calling an op. Every check in op_table_test.cpp runs on every case.
struct OpCase {
  std::string name;
  std::vector<Shape> inputs;  ///< Filled with standard normal values.
  std::function<Tensor(const Tensors&)> function;
};

const std::vector<OpCase>& op_cases();

}  // namespace tarn::testing
