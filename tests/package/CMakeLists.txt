# A user's project. With TARN_REPOSITORY it fetches tarn from there, and otherwise it finds an installed one.
cmake_minimum_required(VERSION 3.22)
project(user CXX)

if(TARN_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(tarn GIT_REPOSITORY ${TARN_REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(tarn)
else()
  find_package(tarn 0.1 REQUIRED)
endif()

add_executable(user main.cpp)
target_link_libraries(user PRIVATE tarn::tarn)
