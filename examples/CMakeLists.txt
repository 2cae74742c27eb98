foreach(example any_size check_pooling_gradients compare_pooling fine_tune first_model two_pool)
  tarn_program(${example} ${example}.cpp)
endforeach()
