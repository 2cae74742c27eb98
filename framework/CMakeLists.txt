tarn_library(framework
  functional.cpp graph.cpp graph_config.cpp model.cpp model_config.cpp older_configs.cpp sequential.cpp summary.cpp
  data/files.cpp data/idx.cpp data/npy.cpp data/raw_array.cpp
  training/compile_config.cpp training/confusion_metrics.cpp training/fit.cpp training/losses.cpp training/metrics.cpp
  training/optimizer_settings.cpp training/optimizers.cpp training/per_sample.cpp
  training/progress.cpp training/samples.cpp training/schedules.cpp training/step.cpp)
target_link_libraries(tarn_framework PUBLIC tarn::layers PRIVATE ZLIB::ZLIB)

add_subdirectory(io)

add_library(tarn INTERFACE)
add_library(tarn::tarn ALIAS tarn)
target_link_libraries(tarn INTERFACE tarn::io)

add_subdirectory(cli)
