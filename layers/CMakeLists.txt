tarn_library(layers
  activation.cpp builtin.cpp call_scope.cpp constraints.cpp initializers.cpp layer.cpp layer_gradcheck.cpp registry.cpp
  regularizers.cpp symbol.cpp
  config/config.cpp config/encoding.cpp config/fields.cpp config/json.cpp config/json_text.cpp config/names.cpp
  activations/activations.cpp
  attention/attention.cpp
  conv/conv.cpp conv/depthwise.cpp conv/transposed.cpp
  core/core.cpp
  dropout/dropout.cpp
  merging/merging.cpp
  normalization/batch_normalization.cpp normalization/sample_normalization.cpp
  operation/operation.cpp
  pooling/derived_pooling.cpp pooling/pooling.cpp
  preprocessing/augmentation.cpp preprocessing/resample.cpp preprocessing/resizing.cpp preprocessing/scaling.cpp
  reshaping/reshaping.cpp)
target_link_libraries(tarn_layers PUBLIC tarn::autograd PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
