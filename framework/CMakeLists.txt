# tarn::io has what needs a library for files, so that a program can do without them all.
tarn_sources(io_sources data/audio data/folders data/images formats/keras formats/onnx)
list(APPEND io_sources data/open_dataset.cpp data/predict_files.cpp data/arrays/npz.cpp formats/left_out.cpp
  formats/zip_file.cpp reporting/html.cpp reporting/report.cpp reporting/class_results.cpp reporting/number_results.cpp
  reporting/pixel_results.cpp reporting/tensorboard.cpp reporting/tfrecord.cpp)

tarn_sources(sources data formats models reporting training ${PROJECT_SOURCE_DIR}/backends/support/files)
list(REMOVE_ITEM sources ${io_sources})
# These have no loops over data, so they are compiled for size.
tarn_sources(setup_sources formats/c models reporting training/callbacks training/losses training/metrics)
list(REMOVE_ITEM setup_sources ${io_sources})
list(REMOVE_ITEM sources ${setup_sources})
add_library(tarn_framework_setup OBJECT ${setup_sources})
target_link_libraries(tarn_framework_setup PRIVATE tarn::layers)
tarn_configure_library(tarn_framework_setup)

include(${PROJECT_SOURCE_DIR}/cmake/builtin_optimizers.cmake)
tarn_list_optimizers(sources)
tarn_library(framework ${sources} $<TARGET_OBJECTS:tarn_framework_setup>)
tarn_define_options(tarn_framework ZLIB)
target_link_libraries(tarn_framework PUBLIC tarn::layers PRIVATE Threads::Threads)
if(TARN_WITH_ZLIB)
  # By its name, so that a static program gets the static one.
  get_filename_component(zlib_folder ${ZLIB_LIBRARIES} DIRECTORY)
  target_include_directories(tarn_framework SYSTEM PRIVATE ${ZLIB_INCLUDE_DIRS})
  if(zlib_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    target_link_libraries(tarn_framework PRIVATE z)
  else()
    target_link_libraries(tarn_framework PRIVATE ZLIB::ZLIB)
  endif()
endif()
if(NOT BUILD_SHARED_LIBS)
  # A library is one object file, of which a program would otherwise keep all.
  target_link_libraries(tarn_framework INTERFACE -Wl,--gc-sections)
endif()

# For each optional library, the only sources that use it. formats/left_out.cpp stands in for those that are left out.
set(uses_HDF5 formats/keras/hdf5_file.cpp)
set(uses_ZIP formats/zip_file.cpp)
tarn_sources(uses_PROTOZERO formats/onnx)
list(APPEND uses_PROTOZERO reporting/tensorboard.cpp)
set(uses_PNG data/images/png.cpp)
set(uses_JPEG data/images/jpeg.cpp)
set(uses_TIFF data/images/tiff.cpp)
set(uses_WEBP data/images/webp.cpp)
set(uses_STB data/images/bmp_and_gif.cpp)
set(uses_SNDFILE data/audio/sound_libraries.cpp)
set(io_options HDF5 ZIP PROTOZERO PNG JPEG TIFF WEBP STB SNDFILE)
set(io_libraries "")
foreach(name IN LISTS io_options)
  if(NOT TARN_WITH_${name})
    list(REMOVE_ITEM io_sources ${uses_${name}})
  elseif(TARGET PkgConfig::TARN_${name})
    list(APPEND io_libraries PkgConfig::TARN_${name})
  endif()
endforeach()
tarn_library(io ${io_sources})
tarn_define_options(tarn_io ${io_options})
if(TARN_WITH_PROTOZERO)
  target_include_directories(tarn_io SYSTEM PRIVATE ${TARN_PROTOZERO})
endif()
target_link_libraries(tarn_io PUBLIC tarn::framework PRIVATE ${io_libraries})
# load_model finds Keras's and ONNX's files through a weak symbol, for which alone no linker would keep the library.
if(BUILD_SHARED_LIBS)
  target_link_options(tarn_io INTERFACE LINKER:--no-as-needed)
else()
  target_link_libraries(tarn_io INTERFACE -Wl,--undefined=tarn_io_formats)
endif()

add_library(tarn INTERFACE)
add_library(tarn::tarn ALIAS tarn)
target_link_libraries(tarn INTERFACE tarn::io xtensor)
if(TARN_WITH_OPENBLAS)
  # For a program that calls xtensor-blas itself.
  target_link_libraries(tarn INTERFACE tarn::openblas)
endif()
# CMake puts a link folder on a program's run path, where tarn looks for its plug-ins.
target_link_directories(tarn INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}> $<INSTALL_INTERFACE:lib/tarn>)

# The C interface. Its version rises only if a program that was built against an earlier one would break.
add_library(tarn_c SHARED c_api/c_api.cpp)
add_library(tarn::c ALIAS tarn_c)
tarn_configure(tarn_c)
target_include_directories(tarn_c PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_definitions(tarn_c PRIVATE TARN_VERSION="${PROJECT_VERSION}")
target_link_libraries(tarn_c PRIVATE tarn::io)
# Its threads may still be ending after a model is freed, so dlclose must leave its code in place.
target_link_options(tarn_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c_api/symbols.map LINKER:-z,nodelete)
set_target_properties(tarn_c PROPERTIES EXPORT_NAME c SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(TARN_BUILD_PROGRAM OR (TARN_BUILD_TESTS AND NOT TARN_CORE_ONLY))
  add_subdirectory(cli)
endif()
