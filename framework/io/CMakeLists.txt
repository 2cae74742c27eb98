tarn_library(io load.cpp)
target_link_libraries(tarn_io PUBLIC tarn::framework)
