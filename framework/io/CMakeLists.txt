tarn_library(io
  hdf5_file.cpp legacy_weights.cpp load.cpp png.cpp save.cpp tfjs_weights.cpp weight_tree.cpp weights.cpp zip_file.cpp)
target_link_libraries(tarn_io PUBLIC tarn::framework PRIVATE PkgConfig::TARN_HDF5 PkgConfig::TARN_ZIP PNG::PNG)
