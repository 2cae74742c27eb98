find_package(doctest REQUIRED)

add_library(tarn_test_support STATIC support/main.cpp support/support.cpp)
target_link_libraries(tarn_test_support PUBLIC tarn::tarn doctest::doctest)
target_compile_definitions(tarn_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS TARN_IS_SANITIZED=$<BOOL:${TARN_SANITIZE}>
  TARN_IS_CORE_ONLY=$<BOOL:${TARN_CORE_ONLY}> TARN_BINARY_DIR="${PROJECT_BINARY_DIR}" TARN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
tarn_configure(tarn_test_support)

# Runs the cases of one file. Further arguments are settings for its environment. The variable `launcher`, if it is
# set, is a command that starts the program.
function(tarn_test name file)
  string(REGEX MATCH "^[^/]+" folder ${file})
  add_test(NAME ${name} COMMAND ${launcher} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${folder}_tests> --source-file=*${file}_test.cpp)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "assertions: +0 "
    ENVIRONMENT "TARN_NO_FALLBACK=1;TARN_STRICT_CAPTURE=1;TARN_PLUGIN_PATH=${PROJECT_BINARY_DIR};OMP_WAIT_POLICY=passive;${ARGN}")
endfunction()

# One program for each folder of tests, and one CTest entry for each NAME_test.cpp in it. Further arguments are files
# that get their entries elsewhere.
function(tarn_tests folder)
  tarn_sources(sources ${folder})
  list(FILTER sources INCLUDE REGEX "_test\\.cpp$")
  tarn_program(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE tarn_test_support)
  target_compile_options(${folder}_tests PRIVATE -O0)
  list(TRANSFORM sources REPLACE "_test\\.cpp$" "" OUTPUT_VARIABLE files)
  list(REMOVE_ITEM files "" ${ARGN})
  foreach(file IN LISTS files)
    tarn_test(${file} ${file})
  endforeach()
endfunction()

set_source_files_properties(deploy/allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Without the libraries for files there is no program, and only what needs neither is tested.
if(TARN_CORE_ONLY)
  set(op_files autograd/ops/op_table autograd/ops/conv_algorithms)
  set(deploy_files deploy/lean_format deploy/predictor)
  foreach(file IN LISTS op_files deploy_files)
    tarn_test(${file} ${file})
  endforeach()
  list(TRANSFORM op_files APPEND _test.cpp)
  list(TRANSFORM deploy_files APPEND _test.cpp)
  tarn_program(autograd_tests ${op_files} autograd/ops/op_cases.cpp)
  tarn_program(deploy_tests ${deploy_files} deploy/allocations.cpp)
  foreach(program autograd_tests deploy_tests)
    target_link_libraries(${program} PRIVATE tarn_test_support)
    target_compile_options(${program} PRIVATE -O0)
  endforeach()
  return()
endif()

tarn_tests(backends backends/cuda_machines)
tarn_tests(autograd autograd/ops/cudnn_plans)
tarn_tests(layers)
tarn_tests(framework framework/training/distributed framework/training/layers_on_ranks
  framework/training/gpu_steps)
tarn_tests(threads)
tarn_tests(deploy)
target_sources(deploy_tests PRIVATE deploy/allocations.cpp)
target_link_libraries(deploy_tests PRIVATE tarn::c ${CMAKE_DL_LIBS})
enable_language(C)
add_executable(c_api_test deploy/c_api_test.c)
target_compile_options(c_api_test PRIVATE -std=c99 -pedantic -Wall -Wextra -Werror)
target_link_libraries(c_api_test PRIVATE tarn::c m)
add_test(NAME deploy/c_api COMMAND c_api_test)
foreach(folder backends autograd layers framework)
  add_dependencies(${folder}_tests tarn_cli tarn_plugins)
endforeach()

target_sources(framework_tests PRIVATE fuzz/readers.cpp)
if(TARN_MPI)
  # Open MPI needs these to run as root and on fewer cores than ranks. It never frees what it allocates at its start.
  set(mpi_settings OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_mpi_yield_when_idle=1
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo ASAN_OPTIONS=detect_leaks=0)
  tarn_test(framework/training/distributed framework/training/distributed
    TARN_MPIRUN=${MPIEXEC_EXECUTABLE} ${mpi_settings})
  foreach(ranks 2 3)
    set(launcher ${MPIEXEC_EXECUTABLE} -n ${ranks})
    tarn_test(framework/training/layers_on_${ranks}_ranks framework/training/layers_on_ranks
      OMP_NUM_THREADS=1 ${mpi_settings})
  endforeach()
  unset(launcher)
endif()

target_sources(autograd_tests PRIVATE autograd/ops/op_cases.cpp)
target_link_libraries(backends_tests PRIVATE OpenMP::OpenMP_CXX)
target_link_libraries(autograd_tests PRIVATE xtensor)
target_link_libraries(framework_tests PRIVATE OpenMP::OpenMP_CXX ZLIB::ZLIB)
tarn_plugin(own_backend ../examples/own_backend.cpp)
tarn_plugin(stale_plugin backends/stale_plugin.cpp)

foreach(device cuda cuda-host)
  string(REPLACE - _ plugin tarn_${device})
  if(TARGET ${plugin})
    foreach(file backends/device autograd/ops/op_table layers/every_layer framework/formats/keras_cases
        framework/models/properties framework/training/capture framework/training/non_finite
        framework/training/rule_values)
      tarn_test(${device}/${file} ${file} TARN_TEST_DEVICE=${device})
    endforeach()
  endif()
endforeach()

if(TARGET tarn_cuda_host)
  tarn_test(cuda-host/backends/cuda_machines backends/cuda_machines)
  # These only plan and count, so the device runs no kernel.
  set(idle TARN_TEST_DEVICE=cuda-host TARN_CUDA_HOST_IDLE=1)
  foreach(architecture 75 90 120)
    set(machine ${idle} TARN_CUDA_HOST_ARCHITECTURE=${architecture} TARN_CUDA_FILTER_GRADIENT=cudnn)
    tarn_test(sm_${architecture}/autograd/ops/cudnn_plans autograd/ops/cudnn_plans ${machine})
  endforeach()
  tarn_test(cuda-host/framework/training/gpu_steps framework/training/gpu_steps ${idle})
endif()

# Every build compiles the programs that are linked elsewhere, so that they cannot go stale.
foreach(source fuzz/fuzzer package/main package/lean/main package/release_examples/make_data)
  string(REPLACE / _ name ${source})
  add_library(${name} OBJECT ${source}.cpp)
  target_link_libraries(${name} PRIVATE tarn::tarn)
  tarn_configure(${name})
endforeach()

if(TARN_FUZZ)
  tarn_program(fuzzers fuzz/readers.cpp)
  target_link_libraries(fuzzers PRIVATE fuzz_fuzzer -fsanitize=fuzzer)
  foreach(reader archive config csv idx image npy onnx safetensors)
    add_custom_command(TARGET fuzzers POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink fuzzers fuzz_${reader})
  endforeach()
endif()

if(TARN_INSTALL AND NOT TARN_SANITIZE)
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${PROJECT_BINARY_DIR}
    -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -G ${CMAKE_GENERATOR})
endif()

if(TARN_BUILD_EXAMPLES)
  add_test(NAME examples/check_pooling_gradients COMMAND check_pooling_gradients)
  add_test(NAME examples/own_metric COMMAND own_metric)
  add_test(NAME examples/own_optimizer COMMAND own_optimizer)
  add_test(NAME examples/sequences COMMAND sequences)
  if(TARGET opencv_frames)
    add_test(NAME examples/opencv_frames COMMAND opencv_frames)
  endif()
  # The other pages need Fashion-MNIST, a GPU or mpirun, and are only compiled.
  foreach(page api autograd data deploy extending pooling sequences training)
    add_test(NAME docs/${page} COMMAND doc_samples ${page})
  endforeach()
endif()
