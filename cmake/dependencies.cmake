macro(tarn_find)
  find_package(${ARGN} REQUIRED)
endmacro()
include(${CMAKE_CURRENT_LIST_DIR}/tarn-libraries.cmake)
if(TARN_MISSING)
  message(FATAL_ERROR "tarn needs ${TARN_MISSING}")
endif()

# These are only headers, which users of the built libraries do not need.
find_package(xtensor REQUIRED)
find_package(xtensor-blas REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(TARN_PROTOZERO protozero/pbf_writer.hpp REQUIRED)
