# What tarn's libraries link. Both the build and the installed package include this, each with its own tarn_find.
tarn_find(OpenMP COMPONENTS CXX)
tarn_find(Threads)
tarn_find(hwy)
tarn_find(fmt)
tarn_find(ZLIB)
tarn_find(PNG)
tarn_find(JPEG)

# CMake's HDF5 module needs a C compiler, and Debian's CMake file for libzip asks for programs that it does not ship.
tarn_find(PkgConfig)
pkg_check_modules(TARN_HDF5 QUIET IMPORTED_TARGET hdf5)
pkg_check_modules(TARN_ZIP QUIET IMPORTED_TARGET libzip)
pkg_check_modules(TARN_MEDIA QUIET IMPORTED_TARGET libtiff-4>=4.5 libwebp stb sndfile soxr)

# Prefer OpenBLAS's OpenMP build: the thread pool of the pthread build fights OpenMP's.
find_library(TARN_OPENBLAS NAMES openblas PATH_SUFFIXES openblas-openmp)
if(NOT TARGET tarn::openblas)
  add_library(tarn::openblas UNKNOWN IMPORTED)
  set_target_properties(tarn::openblas PROPERTIES IMPORTED_LOCATION ${TARN_OPENBLAS})
endif()

set(TARN_MISSING "")
if(NOT TARN_HDF5_FOUND)
  set(TARN_MISSING "HDF5, and pkg-config does not find hdf5")
elseif(NOT TARN_ZIP_FOUND)
  set(TARN_MISSING "libzip, and pkg-config does not find it")
elseif(NOT TARN_MEDIA_FOUND)
  set(TARN_MISSING "libtiff, libwebp, stb, libsndfile and libsoxr, and pkg-config does not find them all")
elseif(NOT TARN_OPENBLAS)
  set(TARN_MISSING "OpenBLAS, which was not found")
endif()
