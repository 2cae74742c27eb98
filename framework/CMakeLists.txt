# tarn::io has what needs HDF5, libzip, libpng, libjpeg or protozero, so that a program can do without them.
tarn_sources(io_sources data/audio data/folders data/images formats)
list(APPEND io_sources data/open_dataset.cpp data/predict_files.cpp data/arrays/npz.cpp training/callbacks/model_checkpoint.cpp
  reporting/html.cpp reporting/report.cpp reporting/class_results.cpp reporting/number_results.cpp
  reporting/pixel_results.cpp reporting/tensorboard.cpp reporting/tfrecord.cpp)

tarn_sources(sources data models reporting training ${PROJECT_SOURCE_DIR}/backends/support/files)
list(REMOVE_ITEM sources ${io_sources})
include(${PROJECT_SOURCE_DIR}/cmake/builtin_optimizers.cmake)
tarn_list_optimizers(sources)
tarn_library(framework ${sources})
target_link_libraries(tarn_framework PUBLIC tarn::layers PRIVATE ZLIB::ZLIB Threads::Threads)

tarn_library(io ${io_sources})
target_include_directories(tarn_io SYSTEM PRIVATE ${TARN_PROTOZERO})
target_link_libraries(tarn_io PUBLIC tarn::framework
  PRIVATE PkgConfig::TARN_HDF5 PkgConfig::TARN_ZIP PNG::PNG JPEG::JPEG PkgConfig::TARN_MEDIA)

add_library(tarn INTERFACE)
add_library(tarn::tarn ALIAS tarn)
target_link_libraries(tarn INTERFACE tarn::io xtensor)
# CMake puts a link folder on a program's run path, where tarn looks for its plug-ins.
target_link_directories(tarn INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}> $<INSTALL_INTERFACE:lib/tarn>)

if(TARN_BUILD_PROGRAM OR TARN_BUILD_TESTS)
  add_subdirectory(cli)
endif()
