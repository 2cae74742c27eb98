#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

struct Sheet : TemporaryFolder {
  Dataset open(const std::string& text, const DataOptions& options = {}) const {
    return open_dataset(write("data.csv", text), options).training.value();
  }
};

std::string as_utf16(const std::string& text) {
  std::string wide = "\xFF\xFE";
  for (const char letter : text) wide += {letter, '\0'};
  return wide;
}

}  // namespace

TEST_CASE_FIXTURE(Sheet, "a table reads the same however a spreadsheet saves it") {
  const std::string clean = "a,b,label\n1.5,-2,dog\n0.25,1200,cat\n3,4,dog\n";
  for (const std::string& text : std::vector<std::string>{
           clean,
           "\xEF\xBB\xBF" + clean,
           as_utf16(clean),
           "Pets, weighed\n\n" + clean + ",,\n\n",
           "a;b;label\r\n1,5;-2;dog\r\n\r\n0,25;1200;cat\r\n3;4;dog",
           "a\tb\tlabel\r1.5\t-2\tdog\r0.25\t1.2E+03\tcat\r3\t4\tdog\r",
           "\"a\nlong\",\"b, too\",label\n\"1,5\",-2,\"dog\"\n\"0,25\",1200,cat\n 3 , 4 , dog \n",
           "1.5,-2,dog\n0.25,1200,cat\n3,4,dog\n",
           ",kind,a,b\n0,dog,1.5,-2\n1,cat,0.25,\"1,200.0\"\n2,dog,3,4\n",
           "sep=;\na;b;label;\n1,5;-2;dog;\n0,25;1.200,00;cat;\n3;4;dog;\n",
       }) {
    CAPTURE(text);
    const Dataset data = open(text);
    const Examples all = data.get(0, data.size());
    CHECK_CLOSE(all.x[0], floats({3, 2}, {1.5, -2, 0.25, 1200, 3, 4}));
    CHECK_CLOSE(all.y[0], integers({3}, {1, 0, 1}));
    CHECK_EQ(data.facts().class_names, std::vector<std::string>{"cat", "dog"});
  }
}

TEST_CASE_FIXTURE(Sheet, "the label column is found, or named") {
  const std::string text = "1,200,7\n0,100,9\n1,50,8\n";
  CHECK_CLOSE(open(text, {.class_count = 2}).get(0, 3).y[0], integers({3}, {1, 0, 1}));
  CHECK_CLOSE(open(text, {.label_column = "last"}).get(0, 3).y[0], integers({3}, {7, 9, 8}));
  CHECK_EQ(open(text, {.label_column = "2"}).get(0, 3).x[0].dtype(), DType::uint8);
  CHECK_CLOSE(open("a,Price\n1,2.5\n", {.label_column = "price"}).get(0, 1).y[0], floats({1}, {2.5}));
  CHECK_ERROR(open(text, {.class_count = 10}), "which of its 3 columns");
  CHECK_ERROR(open(text, {.label_column = "4"}), "no column '4'");
}

TEST_CASE_FIXTURE(Sheet, "a trained model finds its columns by name, among others and in any order") {
  write("model.json", sequential_json("2", R"({"class_name": "Dense", "config": {"units": 2}})"));
  write("first.csv", "id,a,b,kind\nx,1,2,cat\ny,3,-4,dog\n");
  REQUIRE_EQ(
      run_tarn(*this, "train model.json --data first.csv --columns a,b --label-column kind --output m.keras").status,
      0);
  const std::string expected =
      run_tarn(*this, "evaluate m.keras --data " + write("plain.csv", "1,2,cat\n3,-4,dog\n")).out;
  CHECK_CONTAINS(expected, "loss");
  write("other.csv", "label,b,remarks,a\ncat,2,fine,1\ndog,-4,odd,3\n");
  const CommandResult other = run_tarn(*this, "evaluate m.keras --data other.csv");
  CHECK_EQ(other.out, expected);
  CHECK_CONTAINS(other.err, "column 3 ('remarks') is not used");
  write("new.csv", "b,a\n2,1\n");
  REQUIRE_EQ(run_tarn(*this, "predict m.keras --x new.csv --output classes.csv").status, 0);
  CHECK(contents_of(path("classes.csv")).starts_with("class,cat,dog\n"));
  CHECK_CLOSE(open_dataset(path("classes.csv")).training->get(0, 1).x[0],
              ops::softmax(load_model(path("m.keras")).predict(floats({1, 2}, {1, 2}))));
  CHECK_CONTAINS(run_tarn(*this, "evaluate m.keras --data " + write("short.csv", "a,c,label\n1,2,cat\n")).err,
                 "no column 'b'");
}

TEST_CASE_FIXTURE(Sheet, "a bad or ambiguous table is refused with its line") {
  const std::string start = "a,b,label\n1,2,0\n3,4,1\n";
  CHECK_ERROR(open(start + "5,1\n"), "data.csv", "line 4 has 2 cells");
  CHECK_ERROR(open(start + "5,n/a,1\n"), "line 4, column 2 ('b')", "'n/a'");
  CHECK_ERROR(open(start + ",6,1\n"), "line 4, column 1", "an empty cell");
  CHECK_ERROR(open(start + "5,6,one\n"), "line 4", "'one'");
  CHECK_ERROR(open(start + "5,\"6,1\n"), "line 4", "never closed");
  CHECK_ERROR(open(start + "5,\"1,234\",1\n"), "line 4", "thousands");
  CHECK_ERROR(open(start + "0.5,\"0,5\",1\n"), "both '0.5'", "'0,5'");
  CHECK_ERROR(open(start + start), "line 4 repeats the header");
  CHECK_ERROR(open("a,label\n1,Cat\n2,cat\n"), "differ only by case");
  CHECK_ERROR(open("a,label\n1,cat\n2,cow\n", {.class_names = {"cat", "dog"}}), "line 3", "'cow'");
  CHECK_ERROR(open(""), "no rows");
}
