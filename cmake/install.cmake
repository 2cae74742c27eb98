include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME core)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tarn)

# Installed files find tarn's libraries from their own place, so the whole tree may be moved.
function(tarn_relocate target folder)
  file(RELATIVE_PATH libraries /${folder} /${CMAKE_INSTALL_LIBDIR})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  if(BUILD_SHARED_LIBS)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  endif()
endfunction()

foreach(name plugin backends autograd layers framework io)
  tarn_relocate(tarn_${name} ${CMAKE_INSTALL_LIBDIR})
  install(TARGETS tarn_${name} EXPORT tarn INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(TARGETS tarn EXPORT tarn)
install(DIRECTORY backends/include/ autograd/include/ layers/include/ framework/include/ TYPE INCLUDE)
install(FILES python/tarn_keras.py DESTINATION ${CMAKE_INSTALL_DATADIR}/tarn)
install(DIRECTORY examples/models DESTINATION ${CMAKE_INSTALL_DATADIR}/tarn)
install(FILES README.md TYPE DOC)
# The docs link to the examples and to the Python module.
install(DIRECTORY docs examples python TYPE DOC PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)

if(TARGET tarn_cli)
  tarn_relocate(tarn_cli ${CMAKE_INSTALL_BINDIR})
  install(TARGETS tarn_cli)
endif()
foreach(name cuda mpi)
  if(TARGET tarn_${name})
    tarn_relocate(tarn_${name} lib/tarn)
    install(TARGETS tarn_${name} DESTINATION lib/tarn COMPONENT ${name})
  endif()
endforeach()

configure_package_config_file(cmake/tarn-config.cmake.in tarn-config.cmake INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(tarn-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT tarn NAMESPACE tarn:: FILE tarn-targets.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/tarn-config.cmake ${PROJECT_BINARY_DIR}/tarn-config-version.cmake
  cmake/tarn-libraries.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  # Each plug-in is a package of its own, so that tarn depends on neither MPI nor CUDA.
  set(CPACK_GENERATOR DEB)
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The tarn project")
  set(CPACK_PACKAGE_DESCRIPTION "Builds, trains and checks small convolutional networks in C++, with Keras's files.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_CORE_PACKAGE_NAME tarn)
  set(CPACK_DEBIAN_CORE_PACKAGE_DEPENDS "libopenblas0-openmp, xtensor-dev")
  if(NOT BUILD_SHARED_LIBS)
    string(APPEND CPACK_DEBIAN_CORE_PACKAGE_DEPENDS ", pkg-config, libfmt-dev, libhdf5-dev, libhwy-dev, libjpeg-dev, "
      "libopenblas-openmp-dev, libpng-dev, libsndfile1-dev, libsoxr-dev, libstb-dev, libtiff-dev, libwebp-dev, "
      "libzip-dev, zlib1g-dev")
  endif()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "tarn (= ${PROJECT_VERSION})")
  # CUDA's libraries often come from no package at all.
  set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF)
  set(CPACK_DEBIAN_CUDA_PACKAGE_SUGGESTS
    "libcublas-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR}, libcudnn9-cuda-${CUDAToolkit_VERSION_MAJOR}")
  include(CPack)
endif()
