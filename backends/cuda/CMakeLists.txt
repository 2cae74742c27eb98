set(kernels direct_conv.cpp elementwise.cpp movement.cpp norm.cpp optimizer.cpp pooling.cpp reduce.cpp)
set(drivers context.cpp conv.cpp cuda_backend.cpp dnn.cpp matmul.cpp)

function(tarn_cuda_plugin target device)
  tarn_plugin(${target} ${drivers} ${ARGN})
  target_compile_definitions(${target} PRIVATE TARN_CUDA_NAME="${device}")
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${TARN_CUDNN_INCLUDE})
  target_link_libraries(${target} PRIVATE ${TARN_CUDNN})
endfunction()

# The kernels are compiled twice, so nvcc gets each through a file of its own kind.
foreach(kernel IN LISTS kernels)
  string(REPLACE .cpp .cu wrapper ${CMAKE_CURRENT_BINARY_DIR}/${kernel})
  file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"backends/cuda/${kernel}\"\n")
  list(APPEND wrappers ${wrapper})
endforeach()

# sm_86 and sm_89 run the code for sm_80, and later cards compile the PTX of sm_90.
set(TARN_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "The GPUs to compile for")
if(NOT TARN_SANITIZE)
  tarn_cuda_plugin(tarn_cuda cuda ${wrappers})
  set_target_properties(tarn_cuda PROPERTIES CUDA_ARCHITECTURES "${TARN_CUDA_ARCHITECTURES}")
  # CMake before 3.25.2 cannot ask nvcc for C++20 by itself.
  target_compile_options(tarn_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 --expt-relaxed-constexpr
    $<$<BOOL:${TARN_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>>)
  target_link_libraries(tarn_cuda PRIVATE CUDA::cublas)
  add_dependencies(tarn_plugins tarn_cuda)
endif()

if(TARN_BUILD_TESTS)
  tarn_cuda_plugin(tarn_cuda_host cuda-host ${kernels} host/blas.cpp host/dnn.cpp host/runtime.cpp)
  add_dependencies(tarn_plugins tarn_cuda_host)
endif()
