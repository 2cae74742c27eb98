tarn_library(autograd
  derivatives.cpp dispatch.cpp op.cpp tape.cpp tensor.cpp variable.cpp vmap.cpp
  ops/attention.cpp ops/conv.cpp ops/creation.cpp ops/elementwise.cpp ops/indexing.cpp ops/matmul.cpp ops/norm.cpp ops/pool_ops.cpp
  ops/pooling.cpp ops/random.cpp ops/reduce.cpp ops/shape.cpp ops/slicing.cpp ops/softmax.cpp ops/unary.cpp
  ops/update.cpp ops/derived_pooling.cpp ops/fractional_pooling.cpp ops/patches.cpp
  gradcheck/differences.cpp gradcheck/gradcheck.cpp)
target_link_libraries(tarn_autograd PUBLIC tarn::backends)
