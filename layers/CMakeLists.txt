tarn_sources(sources .)
tarn_library(layers ${sources})
target_link_libraries(tarn_layers PUBLIC tarn::autograd PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
