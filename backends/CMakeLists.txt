# What a backend in a shared library needs: the interface and its types, without a registry or kernels.
tarn_library(plugin backend.cpp dtype.cpp geometry.cpp shape.cpp window.cpp)

# Highway includes each of these again for every instruction set, so they cannot share a translation unit.
set(simd cpu/attention.cpp cpu/depthwise.cpp cpu/elementwise.cpp cpu/lp_pool.cpp cpu/max_pool.cpp cpu/norm.cpp
  cpu/optimizer.cpp cpu/panel.cpp cpu/random.cpp cpu/reduce.cpp cpu/sum_pool.cpp cpu/unary.cpp cpu/winograd.cpp)
set_source_files_properties(${simd} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

tarn_library(backends ${simd}
  buffer.cpp communicator.cpp device.cpp fork.cpp settings.cpp shared_library.cpp
  reference/elementwise.cpp reference/linear.cpp reference/movement.cpp reference/pooling.cpp reference/statistics.cpp
  cpu/allocator.cpp cpu/conv.cpp cpu/direct_conv.cpp cpu/matmul.cpp cpu/movement.cpp cpu/parallel.cpp cpu/row_table.cpp)
target_link_libraries(tarn_backends PUBLIC tarn::plugin
  PRIVATE ${CMAKE_DL_LIBS} OpenMP::OpenMP_CXX hwy::hwy tarn::openblas "$<BUILD_INTERFACE:xtensor;xtensor-blas>")
# SVE vectors have no size, so they cannot form the arrays that register tiles are made of.
target_compile_definitions(tarn_backends PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(TARN_CUDA)
  add_subdirectory(cuda)
endif()
if(TARN_MPI)
  tarn_plugin(tarn_mpi mpi/mpi_communicator.cpp)
  target_link_libraries(tarn_mpi PRIVATE MPI::MPI_CXX)
  add_dependencies(tarn_plugins tarn_mpi)
endif()
