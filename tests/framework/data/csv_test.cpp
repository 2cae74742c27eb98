#include <zlib.h>

#include "backends/support/fail.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

struct Sheet : TemporaryFolder {
  Dataset open(const std::string& text, const DataOptions& options = {}) const {
    return open_dataset(write("data.csv", text), options).training.value();
  }

  /// The inputs of a table without labels.
  Tensor numbers(const std::string& text, DataOptions options = {}) const {
    options.label_column = "none";
    const Dataset data = open(text, options);
    return data.get(0, data.size()).x[0].to(DType::float32);
  }

  std::string notes(const std::string& text, const DataOptions& options = {}) const {
    std::string lines;
    for (const std::string& note : open_dataset(write("data.csv", text), options).notes) lines += note + "\n";
    return lines;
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
           "a b label\n1.5  -2\tdog \n 0.25 1200 cat\n3 4 dog\n",
           "# weighed in May\n# a b label\n1.5 -2 dog\n0.25 1200 cat\n3 4 dog\n",
           "Pets,,\nRows,3,\n" + clean,
           "a,b,label\nkg,cm,\n1.5,-2,dog\n0.25,1200,cat\n3,4,dog\n",
           "a,b,label\ncm,cm,name\n1.5,-2,dog\n0.25,1200,cat\n3,4,dog\n",
           "2019,2020,class\n1.5,-2,dog\n0.25,1200,cat\n3,4,dog\n",
           "0,1,label\n1.5,-2,dog\n0.25,1200,cat\n3,4,dog\n",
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

TEST_CASE_FIXTURE(Sheet, "a sample is never taken for a header") {
  const Tensor expected = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  for (const char* text :
       {"1,2,y\n3,4,n\n5,6,y\n", "1,2,y\n3,4,n\n5,6,n\n", "1,2,Y\n3,4,Y\n5,6,Y\n",
        "1,2,target\n3,4,decoy\n5,6,target\n", "1,2,\n3,4,ok\n5,6,\n", "1,2,A,B,C,D,E\n3,4,F,G,H,I,7\n5,6,J,K,L,8,9\n",
        "a,b,y\n1,2,y\n3,4,n\n5,6,y\n", "a,b,note\n1,2,\n3,4,\n5,6,\n", "a,b,note\n1,2,ok\n3,4,\n5,6,ok\n"}) {
    CAPTURE(text);
    CHECK_CLOSE(numbers(text, {.columns = {"1", "2"}}), expected);
  }
  CHECK_CLOSE(numbers("ann,1,\nbob,2,late\ncy,3,\n", {.columns = {"2"}}), floats({3, 1}, {1, 2, 3}));
  CHECK_ERROR(numbers("a,b\nNA,NA\n1,2\n"), "line 2", "'NA'");
  CHECK_ERROR(numbers("NA,NA\n1,2\n"), "line 1", "'NA'");
  CHECK_ERROR(numbers("1,oops,3\n4,5,6\n"), "line 1", "'oops'");
  CHECK_ERROR(numbers("1,2\n3,4,5\n6,7,8\n"), "line 1 has 2 cells");
  CHECK_ERROR(open("a,label\noops,cat\n1,dog\n"), "line 2", "'oops'");
  CHECK_ERROR(numbers("x\n1\n\"\"\n2\n"), "line 3", "an empty cell");
}

TEST_CASE_FIXTURE(Sheet, "a header of numbers is found, or asked about") {
  const Tensor expected = floats({2, 3}, {0.5, 2.5, 1.5, 7.5, 3.5, 4.5});
  for (const char* text : {",0,1,2\n0,0.5,2.5,1.5\n1,7.5,3.5,4.5\n", "a,b,2020\n0.5,2.5,1.5\n7.5,3.5,4.5\n"})
    CHECK_CLOSE(numbers(text), expected);
  CHECK_CLOSE(open("400,410,420,class\n0.5,2.5,1.5,a\n7.5,3.5,4.5,b\n").get(0, 2).x[0], expected);
  const std::string counted = "0,1,2\n0.5,2.5,1.5\n7.5,3.5,4.5\n";
  CHECK_ERROR(numbers(counted), "line 1", "--header");
  CHECK_CLOSE(numbers(counted, {.header = true}), expected);
  CHECK_EQ(numbers(counted, {.header = false}).shape(), Shape{3, 3});
  CHECK_CONTAINS(notes("0,1,2\n3,4,5\n", {.label_column = "last"}), "warning: line 1", "--header", "2 rows");
  CHECK_ERROR(open("0,1,2,y\n0.5,2.5,1.5,y\n7.5,3.5,4.5,n\n"), "line 1", "--header");
  CHECK_CONTAINS(notes("0,1,kind\n5,3,cat\n2,7,cat\n"), "warning: line 1");
  CHECK_ERROR(open("7,3,target\n3,4,decoy\n"), "line 1", "--header");
}

TEST_CASE_FIXTURE(Sheet, "names that look like values are read as names, with a warning where there is doubt") {
  const std::string rows = "1.5,cat\n3.5,dog\n0.5,cat\n";
  for (const char* top : {"2000,target\n", "Na,kind\n", "error,class\n", "true,kind\n", "length,kind\ncm,name\n"}) {
    CAPTURE(top);
    CHECK_CLOSE(open(top + rows).get(0, 3).x[0], floats({3, 1}, {1.5, 3.5, 0.5}));
  }
  CHECK_CONTAINS(notes("2000,target\n" + rows), "warning: line 1", "read as the header");
  CHECK_CONTAINS(notes("Na,Inf,kind\n1,2,cat\n"), "warning: line 1", "read as the header");
  CHECK_EQ(open("2000,target\n" + rows, {.header = false}).size(), 4);
  CHECK_CLOSE(numbers(",0,1\n0,5,7\n1,3,4\n"), floats({2, 2}, {5, 7, 3, 4}));
  for (const char* top : {"NA,bird\n", "?,bird\n", "error,cat\n", "a,kind\noops,cat\n"})
    CHECK_ERROR(open(top + rows), "expected a number");
  for (const std::string& text :
       std::vector<std::string>{"0,1\n5,0\n7,1\n", "0,1,y\n5,2,y\n3,7,n\n", "2000,kind\n" + rows})
    CHECK_CONTAINS(notes(text, {.label_column = "last"}), "warning: line 1", "read as a sample");
}

TEST_CASE_FIXTURE(Sheet, "one note gives the rows, the header and the label column") {
  CHECK_EQ(notes("a,kind\n1,cat\n2,dog\n"),
           "2 rows, a header on line 1 (a, kind), labels in column 2 ('kind'), 1 input\n");
  CHECK_EQ(notes("cat,1,2\n"), "1 row, no header, labels in column 1, 2 inputs\n");
  CHECK_CONTAINS(notes("Pets\na,kind\n1,cat\n,\n2,dog\n"), "line 1 (Pets) was skipped", "the first on line 4");
}

TEST_CASE_FIXTURE(Sheet, "one column, and True and False, are read") {
  for (const char* text : {"x\n3\n4\n", "3\n4", "body mass\r\n3\r\n4\r\n\r\n", "# x\n3.0e+00\n4.0e+00\n"})
    CHECK_CLOSE(numbers(text), floats({2, 1}, {3, 4}));
  CHECK_CLOSE(numbers("1,True\n2,FALSE\n"), floats({2, 2}, {1, 1, 2, 0}));
  CHECK_CLOSE(open("a,ill\n5,True\n6,False\n").get(0, 2).y[0], integers({2}, {1, 0}));
  CHECK_CLOSE(open("a,ill\n5,True\n").get(0, 1).y[0], integers({1}, {1}));
}

TEST_CASE_FIXTURE(Sheet, "options settle the delimiter, the decimal mark and the encoding") {
  CHECK_CLOSE(numbers("1:2\n3:4\n", {.delimiter = ':'}), floats({2, 2}, {1, 2, 3, 4}));
  CHECK_CLOSE(numbers("1,5\n2,5\n", {.decimal = ','}), floats({2, 1}, {1.5, 2.5}));
  CHECK_CLOSE(numbers("1,250\t2\n", {.decimal = ','}), floats({1, 2}, {1.25, 2}));
  CHECK_CLOSE(numbers("1,250\t2\n", {.decimal = '.'}), floats({1, 2}, {1250, 2}));
  CHECK_EQ(open("1,\x94\x4C\n", {.encoding = "shift_jis"}).facts().class_names.at(0), "猫");
  CHECK_EQ(open("1,caf\xE9 \x80\n").facts().class_names.at(0), "café €");
  CHECK_ERROR(open("1,a\n2,caf\xE9\n", {.encoding = "utf-8"}), "line 2", "--encoding");
  CHECK_ERROR(open("1,a\n", {.encoding = "morse"}), "'morse'");
  CHECK_ERROR(open(as_utf16("1,a\n").substr(2)), "zero byte", "--encoding");
  CHECK_ERROR(open("1,a\n", {.delimiter = '"'}), "delimiter");
}

TEST_CASE_FIXTURE(Sheet, "a character may lie across the pieces in which a file is read") {
  std::string text;
  for (int row = 0; row < 30'000; ++row) text += "1,猫猫\n";
  const Dataset data = open(text);
  CHECK_EQ(data.size(), 30'000);
  CHECK_EQ(data.facts().class_names, std::vector<std::string>{"猫猫"});
}

TEST_CASE_FIXTURE(Sheet, "a wide table's columns are found by name") {
  constexpr int width = 40'000;
  DataOptions options;
  std::string header;
  std::string row;
  for (int column = 0; column < width; ++column) {
    options.columns.push_back(fmt::format("c{}", width - 1 - column));
    header += fmt::format("c{},", column);
    row += fmt::format("{},", column);
  }
  const Tensor expected = ops::reshape(width - 1 - ops::arange(width), {1, width}).to(DType::float32);
  CHECK_CLOSE(open(header + "label\n" + row + "cat\n", options).get(0, 1).x[0], expected, 0);
}

TEST_CASE_FIXTURE(Sheet, "each command takes the flags for tables, and predict takes a table of any name") {
  write("same.json", sequential_json("2", R"({"class_name": "Identity"})"));
  write("x.txt", "1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n");
  write("x.dat", "10\t20\n1,0\t2\n3\t4\n");
  gzFile packed = gzopen(path("x.csv.gz").c_str(), "wb");
  gzputs(packed, "1,2\n3,4\n");
  gzclose(packed);
  const std::string flags = " --header yes --delimiter tab --decimal , --encoding latin1";
  for (const std::string& x :
       std::vector<std::string>{"x.txt", "x.txt --delimiter space", "x.csv.gz", "x.dat" + flags}) {
    const CommandResult result = run_tarn(*this, "predict same.json --output y.npy --x " + x);
    REQUIRE_MESSAGE(result.status == 0, result.err);
    CHECK_CLOSE(load_npy(path("y.npy")), floats({2, 2}, {1, 2, 3, 4}));
  }
  write("dense.json", sequential_json("1", R"({"class_name": "Dense", "config": {"units": 1}})"));
  for (const std::string command : {"train", "evaluate"}) {
    const std::string line = command + " dense.json --data x.dat --label-column last --loss mse";
    const CommandResult result = run_tarn(*this, line + flags);
    CHECK_EQ(result.status, 0);
    CHECK_CONTAINS(result.err, "x.dat: 2 rows, a header on line 1 (10, 20), labels in column 2");
  }
}

TEST_CASE_FIXTURE(Sheet, "data with fewer classes than the model gets a warning, and names settle it") {
  write("model.json", sequential_json("3", R"({"class_name": "Softmax"})"));
  write("data.csv", "a,b,c,label\n0,9,0,dog\n0,0,9,fox\n");
  const std::string command = "evaluate model.json --data data.csv --json";
  CHECK_CONTAINS(run_tarn(*this, command).err, "warning", "--class-names", "dog (1), fox (1)");
  const CommandResult named = run_tarn(*this, command + " --class-names cat,dog,fox");
  CHECK_EQ(Config::parse(named.out)["accuracy"].as_number(), 1);
}
