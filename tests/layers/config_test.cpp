#include <cmath>

#include "layers/config/names.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("JSON loads as people save it") {
  const Config clean = Config::parse(R"({"name": "café, NaN]", "sizes": [1, 2.5E1]})");
  CHECK_EQ(clean["sizes"].items()[1].as_integer(), 25);
  CHECK(Config::parse("\xEF\xBB\xBF{\"name\": \"café, NaN]\", // it's \"this\"\r\n \"sizes\": [1, /* , */ 25,],}") ==
        clean);
  CHECK(Config::parse(
            "{\"name\": \"caf\xE9, NaN]\", \"sizes\": {\"class_name\": \"__tuple__\", \"items\": [1, 25]}}") == clean);
  CHECK(Config::parse(std::string("\xFF\xFE[\0\x31\0]\0", 8)) == Config::list({1}));
  CHECK(Config::parse(std::string("\0[\0\x31\0]", 6)) == Config::list({1}));
  CHECK(Config::parse(clean.dump(2)) == clean);
}

TEST_CASE("Python's NaN and Infinity survive a round trip") {
  const Config numbers = Config::parse("[NaN, Infinity, -Infinity, 0E0]");
  CHECK(std::isnan(numbers.items()[0].as_number()));
  CHECK_EQ(numbers.dump(), "[NaN, Infinity, -Infinity, 0.0]");
}

TEST_CASE("malformed and oversized JSON is refused with its place") {
  CHECK_ERROR(Config::parse("{\n  \"a\": 1\n  \"b\": 2}"), "malformed JSON", "line 3", "column 5");
  CHECK_ERROR(Config::parse(" \n"), "empty");
  CHECK_ERROR(Config::parse("[1e999]"), "malformed JSON", "1e999");
  CHECK_ERROR(Config::parse(std::string(201, '[')), "deeper than 200");
  CHECK_ERROR(Config::parse(std::string((64 << 20) + 1, ' ')), "64 MiB");
}

TEST_CASE("snake case follows Keras") {
  CHECK_EQ(snake_case("LeakyReLU"), "leaky_re_lu");
  CHECK_EQ(snake_case("PReLU"), "p_re_lu");
  CHECK_EQ(snake_case("Conv2DTranspose"), "conv2d_transpose");
  CHECK_EQ(snake_case("MaxPooling2D"), "max_pooling2d");
}

TEST_CASE("a layer's keys are checked") {
  const auto dense = [](const std::string& keys) {
    return layer_from_config(Config::parse(R"({"class_name": "Dense", "config": {"name": "head", )" + keys + "}}"));
  };
  CHECK_ERROR(dense(R"("unit": 3)"), "layer 'head'", "'unit'", "did you mean 'units'");
  CHECK_ERROR(dense(R"("use_bias": true)"), "'units' is required");
  CHECK_ERROR(dense(R"("units": "3")"), "key 'units'", "an integer", "\"3\"");
  CHECK_ERROR(dense(R"("units": 3, "activation": "rleu")"), "key 'activation'", "did you mean 'relu'");
  CHECK_ERROR(dense(R"("units": 3, "lora_rank": 4)"), "lora_rank=4", "not supported");
  CHECK(dense(R"("units": 3, "colour": null)").warnings().empty());
  CHECK_EQ(dense(R"("units": 3, "colour": "red")").warnings().at(0),
           "unknown key 'colour' is ignored; its value is \"red\"");
}
