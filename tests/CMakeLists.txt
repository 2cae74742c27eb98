find_package(doctest REQUIRED)

add_library(tarn_test_support STATIC support/main.cpp support/support.cpp)
target_link_libraries(tarn_test_support PUBLIC tarn::tarn doctest::doctest fmt::fmt)
target_compile_definitions(tarn_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  TARN_PROGRAM="$<TARGET_FILE:tarn_cli>" TARN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
tarn_configure(tarn_test_support)

# One program for each folder of tests, and one CTest entry for each file in it.
function(tarn_tests folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE sources)
  tarn_program(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE tarn_test_support)
  target_compile_options(${folder}_tests PRIVATE -O0)
  foreach(source IN LISTS sources)
    if(source MATCHES "^(.*)_test.cpp$")
      add_test(NAME ${CMAKE_MATCH_1} COMMAND ${folder}_tests --source-file=*${source})
      set_tests_properties(${CMAKE_MATCH_1} PROPERTIES ENVIRONMENT TARN_NO_FALLBACK=1 FAIL_REGULAR_EXPRESSION "assertions: +0 ")
    endif()
  endforeach()
endfunction()

tarn_tests(backends backend_test.cpp geometry_test.cpp)
tarn_tests(autograd gradcheck_test.cpp op_cases.cpp op_table_test.cpp op_values_test.cpp tape_test.cpp tensor_test.cpp
  transforms_test.cpp xtensor_test.cpp)
tarn_tests(layers config_test.cpp every_layer_test.cpp layer_test.cpp pooling_test.cpp)
tarn_tests(framework cli_test.cpp data_test.cpp functional_test.cpp keras_cases_test.cpp loss_test.cpp
  model_test.cpp optimizer_test.cpp per_sample_test.cpp training_test.cpp)

target_link_libraries(autograd_tests PRIVATE hwy::hwy xtensor)
target_link_libraries(framework_tests PRIVATE ZLIB::ZLIB)
add_dependencies(framework_tests tarn_cli)

if(TARN_BUILD_EXAMPLES)
  add_test(NAME examples/check_pooling_gradients COMMAND check_pooling_gradients)
endif()
