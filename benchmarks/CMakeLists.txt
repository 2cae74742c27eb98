find_package(benchmark REQUIRED)

tarn_program(matmul_benchmark matmul.cpp)
target_link_libraries(matmul_benchmark PRIVATE benchmark::benchmark_main xtensor tarn::openblas OpenMP::OpenMP_CXX)
target_include_directories(matmul_benchmark SYSTEM PRIVATE ${TARN_XTENSOR_BLAS})
tarn_program(transforms_benchmark transforms.cpp)
