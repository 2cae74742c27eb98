#include "tests/framework/models/symbol_cases.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("ops on tensors, on symbols and in a saved graph give the values of NumPy and Keras") {
  const Config stored = Config::parse(contents_of(source_path("tests/framework/models/op_values.json")));
  const Tensor x = symbol_case_input();
  const std::map<std::string, Tensor> eager = symbol_cases(x);
  const Input input({4, 6});
  const std::map<std::string, Symbol> symbols = symbol_cases<Symbol>(input);
  REQUIRE_EQ(symbols.size(), stored.members().size());
  for (const auto& entry : stored.members()) {
    const std::string& name = entry.first;
    INFO(name);
    Shape shape;
    std::vector<double> values;
    from_config(entry.second["shape"], shape);
    from_config(entry.second["values"], values);
    const Tensor expected = Tensor(shape, values).to(DType::float32);
    CHECK_CLOSE(eager.at(name), expected, 5e-6);
    CHECK(compatible(symbols.at(name).shape(), shape));
    const Model model(input, symbols.at(name));
    CHECK_CLOSE(model(x), expected, 5e-6);
    CHECK_CLOSE(model_from_json(model.to_json())(x), expected, 5e-6);
  }
}

TEST_CASE("ops on symbols keep free sizes free, and known ones known") {
  const Input x({unknown, 6});
  CHECK_EQ((x[{Slice{}, -1}].shape()), Shape{unknown, 6});
  CHECK_EQ(ops::split(x, 3, 2)[1].shape(), Shape{unknown, unknown, 2});
  CHECK_EQ(ops::split(x, 3, 1).size(), 3);
  CHECK_EQ(ops::tile(x, {2, 2}).shape(), Shape{unknown, unknown, 12});
  CHECK_EQ(ops::repeat(x, 2, 1).shape(), x.shape());
  CHECK_EQ(ops::cumsum(x, 1).shape(), x.shape());
  CHECK_EQ(ops::einsum("bti,btj->bij", {x, x}).shape(), Shape{unknown, 6, 6});
  CHECK_EQ(ops::resize(Input({unknown, unknown, 3}), {5, 7}).shape(), Shape{unknown, 5, 7, 3});
  CHECK_ERROR(ops::max_pool(x, {.ceil_mode = true}), "ceil_mode", "use a layer");
  CHECK_ERROR(ops::broadcast_to(x, {unknown, 2, 6}), "needs every size");

  Symbol y = x;
  y += 1;
  y *= x;
  CHECK_CLOSE(Model(x, y)(ops::full({1, 2, 6}, 3)), ops::full({1, 2, 6}, 12));
}

TEST_CASE("an operator's own dtype is saved and obeyed") {
  const Input x({2}, {.dtype = DType::int32});
  const Model model(x, ops::one_hot(x, 3, {.dtype = DType::int32}));
  CHECK(model_from_json(model.to_json())(integers({1, 2}, {0, 2})).dtype() == DType::int32);
}
