// The field numbers of onnx.proto.
#pragma once

#include <tarn/dtype.hpp>

#include "backends/support/fail.hpp"

namespace tarn::onnx {

enum ModelField { ir_version = 1, producer_name = 2, model_graph = 7, opset_import = 8, metadata_props = 14 };
enum GraphField {
  graph_node = 1,
  graph_name = 2,
  initializer = 5,
  graph_input = 11,
  graph_output = 12,
  sparse_initializer = 15
};
enum NodeField { node_input = 1, node_output = 2, node_name = 3, op_type = 4, node_attribute = 5, node_domain = 7 };
enum AttributeField {
  attribute_name = 1,
  one_float = 2,
  one_integer = 3,
  one_string = 4,
  one_tensor = 5,
  many_floats = 7,
  many_integers = 8,
  many_strings = 9,
  attribute_type = 20
};
enum AttributeType {
  float_type_code = 1,
  integer_code,
  string_code,
  tensor_code,
  floats_code = 6,
  integers_code,
  strings_code
};
enum TensorField {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  int64_data = 7,
  tensor_name = 8,
  raw_data = 9,
  double_data = 10,
  external_data = 13
};
enum ValueInfoField { value_name = 1, value_type = 2 };
enum TypeField { tensor_type_field = 1 };
enum TensorTypeField { element_type = 1, tensor_shape = 2 };
enum ShapeField { shape_dim = 1 };
enum DimensionField { dim_value = 1, dim_param = 2 };
enum OperatorSetField { set_domain = 1, set_version = 2 };
enum EntryField { entry_key = 1, entry_value = 2 };

/// TensorProto.DataType.
inline int64_t type_code(DType dtype) {
  switch (dtype) {
    case DType::float32: return 1;
    case DType::uint8: return 2;
    case DType::int32: return 6;
    case DType::int64: return 7;
    case DType::boolean: return 9;
    case DType::float64: return 11;
  }
  fail_for_enumerator(dtype);
}

}  // namespace tarn::onnx
