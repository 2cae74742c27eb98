tarn_sources(sources .)
tarn_library(layers ${sources})
target_link_libraries(tarn_layers PUBLIC tarn::autograd PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# Its overloads for symbols would make each op that the other sources pass by name ambiguous.
set_source_files_properties(keras_ops/symbol_ops.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
