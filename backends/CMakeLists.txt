# What a backend in a shared library needs: the interface, its types and the rewriter, without a registry or kernels.
tarn_sources(interface ir)
list(REMOVE_ITEM interface ir/memory_plan.cpp ir/profile.cpp)
list(APPEND interface core/backend.cpp core/dtype.cpp core/geometry.cpp core/shape.cpp core/window.cpp
  core/window_specs.cpp support/fmt_library.cpp)
tarn_library(plugin ${interface})
set_source_files_properties(support/fmt_library.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

tarn_sources(sources core cpu ir reference support)
list(REMOVE_ITEM sources ${interface})
# These need zlib, and only tarn::framework calls them.
list(FILTER sources EXCLUDE REGEX "^support/files/")
tarn_library(backends ${sources})
foreach(source IN LISTS sources)
  # Highway includes such a file again for every instruction set, so it cannot share a translation unit.
  file(STRINGS ${source} includes_itself REGEX "hwy/foreach_target.h")
  if(includes_itself)
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endforeach()
target_link_libraries(tarn_backends PUBLIC tarn::plugin
  PRIVATE ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:xtensor>)
# By its flag, and not by the path of its shared library, so that a program can be linked statically.
target_compile_options(tarn_backends PRIVATE $<TARGET_PROPERTY:OpenMP::OpenMP_CXX,INTERFACE_COMPILE_OPTIONS>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_link_libraries(tarn_backends PRIVATE gomp Threads::Threads)
else()
  target_link_libraries(tarn_backends PRIVATE OpenMP::OpenMP_CXX)
endif()
target_include_directories(tarn_backends SYSTEM PRIVATE ${TARN_HIGHWAY} ${TARN_XTENSOR_BLAS})
# cpu/runtime/instruction_sets.cpp stands in for these two functions of Highway's library, under names of its own.
target_compile_definitions(tarn_backends PRIVATE
  GetChosenTarget=TarnChosenTarget SupportedTargets=TarnSupportedTargets HWY_IS_DEBUG_BUILD=0)
if(TARN_WITH_OPENBLAS)
  get_filename_component(openblas_folder ${TARN_OPENBLAS} DIRECTORY)
  target_compile_definitions(tarn_backends PRIVATE TARN_OPENBLAS_FOLDER="${openblas_folder}")
endif()
# SVE vectors have no size, so they cannot form the arrays that register tiles are made of.
target_compile_definitions(tarn_backends PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(TARN_CUDA)
  add_subdirectory(cuda)
endif()
if(TARN_MPI)
  tarn_plugin(tarn_mpi mpi/mpi_communicator.cpp)
  target_link_libraries(tarn_mpi PRIVATE MPI::MPI_CXX)
  add_dependencies(tarn_plugins tarn_mpi)
endif()
