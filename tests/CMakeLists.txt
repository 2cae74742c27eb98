find_package(doctest REQUIRED)

add_library(tarn_test_support STATIC support/main.cpp support/support.cpp)
target_link_libraries(tarn_test_support PUBLIC tarn::tarn doctest::doctest fmt::fmt)
target_compile_definitions(tarn_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  TARN_BINARY_DIR="${PROJECT_BINARY_DIR}" TARN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
tarn_configure(tarn_test_support)

# Runs the cases of one file. Further arguments are settings for its environment.
function(tarn_test name file)
  get_filename_component(folder ${file} DIRECTORY)
  add_test(NAME ${name} COMMAND ${folder}_tests --source-file=*${file}_test.cpp)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "assertions: +0 "
    ENVIRONMENT "TARN_NO_FALLBACK=1;TARN_PLUGIN_PATH=${PROJECT_BINARY_DIR};OMP_WAIT_POLICY=passive;${ARGN}")
endfunction()

# One program for each folder of tests, and one CTest entry for each file in it.
function(tarn_tests folder)
  list(TRANSFORM ARGN REPLACE "(.+)" "${folder}/\\1_test.cpp" OUTPUT_VARIABLE sources)
  tarn_program(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE tarn_test_support)
  target_compile_options(${folder}_tests PRIVATE -O0)
  add_dependencies(${folder}_tests tarn_cli tarn_plugins)
  foreach(file IN LISTS ARGN)
    tarn_test(${folder}/${file} ${folder}/${file})
  endforeach()
endfunction()

tarn_tests(backends backend device geometry plugin)
tarn_tests(autograd gradcheck op_table op_values passes tape tensor transforms xtensor)
tarn_tests(layers config every_layer layer pooling)
tarn_tests(framework capture cli data functional keras_cases loss model optimizer per_sample training)

target_sources(autograd_tests PRIVATE autograd/op_cases.cpp)
target_link_libraries(autograd_tests PRIVATE hwy::hwy xtensor)
target_link_libraries(framework_tests PRIVATE ZLIB::ZLIB)
tarn_plugin(stale_plugin backends/stale_plugin.cpp)

foreach(device cuda cuda-host)
  string(REPLACE - _ plugin tarn_${device})
  if(TARGET ${plugin})
    foreach(file backends/device autograd/op_table layers/every_layer framework/capture framework/keras_cases)
      tarn_test(${device}/${file} ${file} TARN_TEST_DEVICE=${device})
    endforeach()
  endif()
endforeach()

add_test(NAME examples/check_pooling_gradients COMMAND check_pooling_gradients)
