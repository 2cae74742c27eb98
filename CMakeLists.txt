cmake_minimum_required(VERSION 3.22)
project(tarn VERSION 0.1.0 DESCRIPTION "A small Keras-like deep-learning framework" LANGUAGES CXX)

option(TARN_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TARN_BUILD_EXAMPLES "Build the examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TARN_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
option(TARN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(backends)
add_subdirectory(autograd)
add_subdirectory(layers)
add_subdirectory(framework)

if(TARN_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
endif()
if(TARN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
