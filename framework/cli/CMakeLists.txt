find_package(CLI11 REQUIRED)

tarn_sources(sources .)
tarn_program(tarn_cli ${sources})
target_link_libraries(tarn_cli PRIVATE CLI11::CLI11)
target_compile_definitions(tarn_cli PRIVATE TARN_VERSION="${PROJECT_VERSION}")
set_target_properties(tarn_cli PROPERTIES OUTPUT_NAME tarn RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
