tarn_sources(sources . *)
tarn_library(io ${sources})
target_include_directories(tarn_io SYSTEM PRIVATE ${TARN_PROTOZERO})
target_link_libraries(tarn_io PUBLIC tarn::framework PRIVATE PkgConfig::TARN_HDF5 PkgConfig::TARN_ZIP PNG::PNG JPEG::JPEG)
