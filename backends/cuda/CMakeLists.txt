tarn_sources(kernels kernels)
tarn_sources(drivers compile libraries runtime)

function(tarn_cuda_plugin target device)
  tarn_plugin(${target} ${drivers} ${ARGN})
  target_compile_definitions(${target} PRIVATE TARN_CUDA_NAME="${device}")
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${TARN_CUDNN_INCLUDE})
  target_link_libraries(${target} PRIVATE ${TARN_CUDNN})
endfunction()

# The kernels are compiled twice, so nvcc gets them through a file of its own kind. One file pays for the headers once.
list(TRANSFORM kernels REPLACE "(.+)" "#include \"backends/cuda/\\1\"\n" OUTPUT_VARIABLE includes)
list(JOIN includes "" includes)
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu CONTENT "${includes}")

# The code for sm_80 also runs on sm_86, sm_87 and sm_89. An entry without "-real" adds PTX, which later cards compile.
set(architectures 75-real 80 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND architectures 100-real 120)
endif()
set(TARN_CUDA_ARCHITECTURES ${architectures} CACHE STRING "The GPUs to compile for")
if(NOT TARN_SANITIZE AND NOT TARN_SANITIZE_THREADS)
  tarn_cuda_plugin(tarn_cuda cuda ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu)
  set_target_properties(tarn_cuda PROPERTIES CUDA_ARCHITECTURES "${TARN_CUDA_ARCHITECTURES}")
  # CMake before 3.25.2 cannot ask nvcc for C++20 by itself.
  target_compile_options(tarn_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 --expt-relaxed-constexpr
    $<$<BOOL:${TARN_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>>)
  target_link_libraries(tarn_cuda PRIVATE CUDA::cublas)
  add_dependencies(tarn_plugins tarn_cuda)
endif()

# cuDNN plans for a described GPU since version 9.8.
file(STRINGS ${TARN_CUDNN_INCLUDE}/cudnn_graph.h plans_without_gpu REGEX CUDNN_ATTR_ENGINEHEUR_DEVICEPROP)
if(TARN_BUILD_TESTS AND plans_without_gpu)
  tarn_sources(stand_ins host)
  tarn_cuda_plugin(tarn_cuda_host cuda-host ${kernels} ${stand_ins})
  target_link_libraries(tarn_cuda_host PRIVATE nlohmann_json::nlohmann_json)
  target_link_options(tarn_cuda_host PRIVATE
    -Wl,--wrap=cudnnBackendSetAttribute -Wl,--wrap=cudnnBackendDestroyDescriptor)
  add_dependencies(tarn_plugins tarn_cuda_host)
elseif(TARN_BUILD_TESTS)
  message(STATUS "tarn: cuDNN is older than 9.8, so the device cuda-host is not built")
endif()

if(TARN_BUILD_TESTS AND TARGET tarn_cuda AND TARGET CUDA::cupti)
  add_library(tarn_timeline MODULE ${PROJECT_SOURCE_DIR}/tools/gpu_bundle/timeline.cpp)
  target_link_libraries(tarn_timeline PRIVATE CUDA::cupti)
  set_target_properties(tarn_timeline PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  tarn_configure(tarn_timeline)
endif()
