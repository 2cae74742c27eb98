foreach(example first_model)
  tarn_program(${example} ${example}.cpp)
endforeach()
