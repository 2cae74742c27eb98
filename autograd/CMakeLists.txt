tarn_sources(sources .)
tarn_library(autograd ${sources})
target_link_libraries(tarn_autograd PUBLIC tarn::backends)
