# What a backend in a shared library needs: the interface and its types, without a registry or kernels.
tarn_library(plugin backend.cpp dtype.cpp geometry.cpp shape.cpp window.cpp)
set_target_properties(tarn_plugin PROPERTIES POSITION_INDEPENDENT_CODE ON)

tarn_library(backends
  device.cpp settings.cpp shared_library.cpp
  reference/elementwise.cpp reference/linear.cpp reference/movement.cpp reference/pooling.cpp reference/statistics.cpp
  cpu/allocator.cpp cpu/attention.cpp cpu/conv.cpp cpu/depthwise.cpp cpu/elementwise.cpp cpu/lp_pool.cpp cpu/matmul.cpp cpu/max_pool.cpp
  cpu/movement.cpp cpu/norm.cpp cpu/optimizer.cpp cpu/panel.cpp cpu/parallel.cpp cpu/random.cpp cpu/reduce.cpp
  cpu/row_table.cpp cpu/sum_pool.cpp cpu/unary.cpp cpu/direct_conv.cpp cpu/winograd.cpp)
target_link_libraries(tarn_backends PUBLIC tarn::plugin PRIVATE ${CMAKE_DL_LIBS} OpenMP::OpenMP_CXX hwy::hwy xtensor xtensor-blas ${TARN_OPENBLAS})
# SVE vectors have no size, so they cannot form the arrays that register tiles are made of.
target_compile_definitions(tarn_backends PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(TARN_CUDA)
  add_subdirectory(cuda)
endif()
