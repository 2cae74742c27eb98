tarn_library(io
  hdf5_file.cpp legacy_weights.cpp load.cpp save.cpp tfjs_weights.cpp weight_tree.cpp weights.cpp zip_file.cpp
  classify.cpp decode.cpp image_folders.cpp open_dataset.cpp pictures.cpp png.cpp
  html.cpp model_checkpoint.cpp report.cpp tensorboard.cpp
  onnx/export.cpp onnx/graph.cpp onnx/ops.cpp onnx/windows.cpp)
target_include_directories(tarn_io SYSTEM PRIVATE ${TARN_PROTOZERO})
target_link_libraries(tarn_io PUBLIC tarn::framework PRIVATE PkgConfig::TARN_HDF5 PkgConfig::TARN_ZIP PNG::PNG JPEG::JPEG)
