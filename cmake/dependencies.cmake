find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(xtensor REQUIRED)
find_package(xtensor-blas REQUIRED)
find_package(hwy REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(CLI11 REQUIRED)

# CMake's HDF5 module needs a C compiler, and Debian's CMake file for libzip asks for programs that it does not ship.
find_package(PkgConfig REQUIRED)
pkg_check_modules(TARN_HDF5 REQUIRED IMPORTED_TARGET hdf5)
pkg_check_modules(TARN_ZIP REQUIRED IMPORTED_TARGET libzip)

# Prefer OpenBLAS's OpenMP build: the thread pool of the pthread build fights OpenMP's.
find_library(TARN_OPENBLAS NAMES openblas PATH_SUFFIXES openblas-openmp REQUIRED)
