find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(xtensor REQUIRED)
find_package(xtensor-blas REQUIRED)
find_package(hwy REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(CLI11 REQUIRED)

# Prefer OpenBLAS's OpenMP build: the thread pool of the pthread build fights OpenMP's.
find_library(TARN_OPENBLAS NAMES openblas PATH_SUFFIXES openblas-openmp REQUIRED)
