tarn_library(io load.cpp png.cpp)
target_link_libraries(tarn_io PUBLIC tarn::framework PRIVATE PNG::PNG)
