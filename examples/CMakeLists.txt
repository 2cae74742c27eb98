foreach(example any_size check_pooling_gradients compare_pooling first_model two_pool)
  tarn_program(${example} ${example}.cpp)
endforeach()
