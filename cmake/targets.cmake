find_program(TARN_CCACHE ccache)
if(TARN_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${TARN_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# Compiles the sources of a library, or of each of its folders, as one unit. Most of a small file's time goes to headers
# and to the templates in them, which the unit then pays for once. Private names must therefore be unique in a library.
function(tarn_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    set(group all)
    if(TARN_UNITY_GROUP STREQUAL "folder")
      get_filename_component(path ${source} ABSOLUTE)
      get_filename_component(folder ${path} DIRECTORY)
      get_filename_component(group ${folder} NAME)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC takes a source that another file includes for a header.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
  endif()
endfunction()

# The flags of tarn's own code. None of them reaches a user's target.
function(tarn_configure target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;$<$<BOOL:${TARN_WARNINGS_AS_ERRORS}>:-Werror>>")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports overlapping copies inside std::string's operator+ that cannot happen.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
  endif()
  # Only the kernels gain from -O3, and code that only sets work up is kept small. More would just be larger and slower
  # to compile. A project that names no build type gets the same, since unoptimised kernels are of no use.
  set(level -O2)
  if(target STREQUAL "tarn_backends")
    set(level -O3)
  elseif(target MATCHES "^tarn_(layers|framework_setup|cli)$")
    set(level -Os)
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<AND:$<OR:$<CONFIG:Release>,$<CONFIG:>>,$<COMPILE_LANGUAGE:CXX>>:${level};-DNDEBUG>")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 19)
    # It reports the inside of libstdc++ 12's stable_sort, and Clang 19 finds xtensor's older templates ambiguous.
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wno-deprecated;-Wno-deprecated-declarations>")
    if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 20 AND xtensor_VERSION VERSION_LESS 0.26)
      target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-relaxed-template-template-args>)
    endif()
  endif()
  if(TARN_UNITY_BUILD)
    tarn_compile_together(${target})
  endif()
  target_include_directories(${target} SYSTEM PRIVATE ${TARN_FMT})
  if(NOT TARN_HAS_FMT_9)
    target_compile_definitions(${target} PRIVATE FMT_HEADER_ONLY)
  endif()
  if(TARN_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${target} PUBLIC -fsanitize=address,undefined)
  endif()
  if(TARN_SANITIZE_THREADS)
    target_compile_options(${target} PRIVATE -fsanitize=thread)
    target_link_options(${target} PUBLIC -fsanitize=thread)
  endif()
  if(TARN_FUZZ)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# The sources in these folders of the current one and below them. A new file joins the build by itself.
function(tarn_sources result)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  list(TRANSFORM sources REPLACE "^\\./" "")
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# The flags of code that goes into one of tarn's libraries. Users may link the static ones into shared ones of their own.
function(tarn_configure_library target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -ffunction-sections -fdata-sections)
  tarn_configure(${target})
endfunction()

# A library tarn::<name>, whose public headers are in the include/ folder beside its CMakeLists.txt.
function(tarn_library name)
  add_library(tarn_${name} ${ARGN})
  add_library(tarn::${name} ALIAS tarn_${name})
  target_compile_features(tarn_${name} PUBLIC cxx_std_20)
  set_target_properties(tarn_${name} PROPERTIES EXPORT_NAME ${name} SOVERSION ${PROJECT_VERSION})
  tarn_configure_library(tarn_${name})
endfunction()

# Tells a target's sources which of the optional libraries there are, as TARN_WITH_<NAME> of 0 or 1.
function(tarn_define_options target)
  foreach(name IN LISTS ARGN)
    target_compile_definitions(${target} PRIVATE TARN_WITH_${name}=$<BOOL:${TARN_WITH_${name}}>)
  endforeach()
endfunction()

# A library that tarn loads on demand, and finds beside the program.
function(tarn_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE tarn::plugin)
  target_link_options(${name} PRIVATE -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/plugin.map)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  tarn_configure(${name})
endfunction()

function(tarn_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE tarn::io)
  tarn_configure(${name})
endfunction()
