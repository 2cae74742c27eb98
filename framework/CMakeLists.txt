tarn_library(framework
  classes.cpp functional.cpp graph.cpp graph_config.cpp model.cpp model_config.cpp older_configs.cpp sequential.cpp
  shared_layers.cpp summary.cpp
  data/cifar.cpp data/csv.cpp data/csv_layout.cpp data/csv_records.cpp data/dataset.cpp data/files.cpp data/idx.cpp
  data/npy.cpp data/raw_array.cpp data/rows.cpp
  training/batches.cpp training/callbacks.cpp training/checkpoint.cpp training/inference.cpp
  training/compile_config.cpp training/confusion_metrics.cpp training/fit.cpp training/losses.cpp training/metrics.cpp
  training/optimizer_settings.cpp training/optimizers.cpp training/per_sample.cpp
  training/progress.cpp training/samples.cpp training/schedules.cpp training/step.cpp)
target_link_libraries(tarn_framework PUBLIC tarn::layers PRIVATE ZLIB::ZLIB Threads::Threads)

add_subdirectory(io)

add_library(tarn INTERFACE)
add_library(tarn::tarn ALIAS tarn)
target_link_libraries(tarn INTERFACE tarn::io xtensor)
# CMake puts a link folder on a program's run path, where tarn looks for its plug-ins.
target_link_directories(tarn INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}> $<INSTALL_INTERFACE:lib/tarn>)

if(TARN_BUILD_PROGRAM OR TARN_BUILD_TESTS)
  add_subdirectory(cli)
endif()
