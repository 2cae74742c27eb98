foreach(example any_size attention_head check_pooling_gradients compare_pooling fine_tune gan gradient_penalty
    hardest_images keywords own_metric own_optimizer photos read_rows sequences signals transfer two_pool unet volumes)
  tarn_program(${example} ${example}.cpp)
endforeach()

# Debian ships OpenCV's CMake package only with all of its modules, so the two that this needs are found by themselves.
find_path(TARN_OPENCV opencv2/imgproc.hpp PATH_SUFFIXES opencv4)
find_library(TARN_OPENCV_CORE opencv_core)
find_library(TARN_OPENCV_IMGPROC opencv_imgproc)
if(TARN_OPENCV AND TARN_OPENCV_CORE AND TARN_OPENCV_IMGPROC)
  tarn_program(opencv_frames opencv_frames.cpp)
  target_include_directories(opencv_frames SYSTEM PRIVATE ${TARN_OPENCV})
  target_link_libraries(opencv_frames PRIVATE ${TARN_OPENCV_CORE} ${TARN_OPENCV_IMGPROC})
endif()

function(tarn_samples name)
  set(script ${PROJECT_SOURCE_DIR}/cmake/doc_samples.cmake)
  add_custom_command(OUTPUT ${name}.cpp DEPENDS ${ARGN} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DPAGES=${ARGN}" -DOUTPUT=${name}.cpp -P ${script})
  tarn_program(${name} ${name}.cpp)
endfunction()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
tarn_samples(doc_samples ${pages})
tarn_samples(first_model ${PROJECT_SOURCE_DIR}/README.md)
