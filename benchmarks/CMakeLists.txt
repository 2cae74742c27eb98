find_package(benchmark REQUIRED)

tarn_program(matmul_benchmark matmul.cpp)
target_link_libraries(matmul_benchmark PRIVATE benchmark::benchmark_main xtensor-blas tarn::openblas OpenMP::OpenMP_CXX)
tarn_program(transforms_benchmark transforms.cpp)
