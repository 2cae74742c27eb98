tarn_sources(sources . data data/* training training/*)
tarn_library(framework ${sources})
target_link_libraries(tarn_framework PUBLIC tarn::layers PRIVATE ZLIB::ZLIB Threads::Threads)

add_subdirectory(io)

add_library(tarn INTERFACE)
add_library(tarn::tarn ALIAS tarn)
target_link_libraries(tarn INTERFACE tarn::io xtensor)
# CMake puts a link folder on a program's run path, where tarn looks for its plug-ins.
target_link_directories(tarn INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}> $<INSTALL_INTERFACE:lib/tarn>)

if(TARN_BUILD_PROGRAM OR TARN_BUILD_TESTS)
  add_subdirectory(cli)
endif()
