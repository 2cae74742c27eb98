# A user's project that needs only tarn::framework, and one that needs only the C interface.
cmake_minimum_required(VERSION 3.22)
project(lean C CXX)
find_package(tarn 0.2 REQUIRED COMPONENTS framework c OPTIONAL_COMPONENTS io)
if(tarn_io_FOUND)
  message(FATAL_ERROR "tarn::io was found, though its libraries were hidden")
endif()

add_library(program OBJECT main.cpp)
target_link_libraries(program PUBLIC tarn::framework)
add_executable(lean)
target_link_libraries(lean PRIVATE program -s)
add_executable(lean_static)
target_link_libraries(lean_static PRIVATE program -s -static)

add_executable(from_c ../../deploy/c_api_test.c)
target_link_libraries(from_c PRIVATE tarn::c m)
