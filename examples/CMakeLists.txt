foreach(example any_size attention_head check_pooling_gradients compare_pooling fine_tune first_model
  gradient_penalty hardest_images two_pool)
  tarn_program(${example} ${example}.cpp)
endforeach()

tarn_plugin(own_backend own_backend.cpp)
