// Links, streams and read-only files as outputs, and outputs against inputs.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <thread>

#include "backends/support/fail.hpp"
#include "backends/support/files/output.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

namespace fs = std::filesystem;

void write_text(const std::string& path, const std::string& text) {
  write_file(path, [&](const ByteSink& write) { write(text); });
}

/// A pipe that nobody reads. Writing to it raises SIGPIPE.
class BrokenPipe {
 public:
  BrokenPipe() {
    REQUIRE_EQ(pipe(ends_.data()), 0);
    close(ends_[0]);
  }
  BrokenPipe(const BrokenPipe&) = delete;
  BrokenPipe& operator=(const BrokenPipe&) = delete;
  ~BrokenPipe() { close(ends_[1]); }

  int descriptor() const { return ends_[1]; }
  std::string path() const { return fmt::format("/dev/fd/{}", ends_[1]); }

 private:
  std::array<int, 2> ends_{};
};

/// A classifier of two numbers, with its data as arrays and as a table.
struct SmallJob : TemporaryFolder {
  SmallJob() {
    write("m.json", sequential_json("2", R"({"class_name": "Dense", "config": {"units": 2}})"));
    write("d.csv", table);
    save_npy(path("x.npy"), x);
    save_npy(path("y.npy"), y);
  }

  CommandResult run(const std::string& arguments, const std::string& redirection = "") const {
    return run_tarn(*this, arguments, fmt::format(R"(bash -c 'exec "$@" {}' bash)", redirection));
  }

  History fit(FitOptions options) const {
    options.epochs = 3;
    model.compile({.optimizer = "sgd", .loss = "sparse_categorical_crossentropy"});
    return model.fit(x, y, options);
  }

  const std::string table = "a,b,label\n1,2,0\n3,4,1\n";
  const Tensor x = noise({4, 2}, 1);
  const Tensor y = integers({4}, {0, 1, 0, 1});
  const std::string train = "train m.json --x x.npy --y y.npy --epochs 2 ";
  const Sequential model{Input({2}), Dense({.units = 2, .activation = "softmax"})};
};

}  // namespace

TEST_CASE_FIXTURE(TemporaryFolder, "a link stays a link, and its target is written") {
  fs::create_directory(path("far"));
  fs::create_symlink("far/second", path("first"));
  fs::create_symlink("target", path("far/second"));
  for (const char* text : {"while it dangles", "once it exists"}) {
    write_text(path("first"), text);
    CHECK_EQ(contents_of(path("far/target")), text);
    CHECK(fs::is_symlink(path("first")));
    CHECK(fs::is_symlink(path("far/second")));
  }
  fs::create_symlink("far/new", path("folder"));
  make_folder(path("folder/inner/"));
  CHECK(fs::is_symlink(path("folder")));
  CHECK(fs::is_directory(path("far/new/inner")));
  fs::create_symlink("loop", path("loop"));
  CHECK_ERROR(write_text(path("loop"), ""), "loop: cannot write");
}

TEST_CASE_FIXTURE(TemporaryFolder, "a read-only file is refused, and another keeps its permissions") {
  const fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(write("private", "old"), own);
  write_text(path("private"), "new");
  CHECK(fs::status(path("private")).permissions() == own);
  fs::permissions(path("private"), fs::perms::owner_read);
  fs::create_symlink("private", path("link"));
  CHECK_ERROR(check_writable(path("private")), "private", "read-only");
  CHECK_ERROR(write_text(path("link"), "newer"), "link", "read-only");
  CHECK_EQ(contents_of(path("private")), "new");
}

TEST_CASE_FIXTURE(TemporaryFolder, "a name may be as long as the system allows") {
  write_text(path(std::string(255, 'n')), "text");
  CHECK_EQ(contents_of(path(std::string(255, 'n'))), "text");
}

TEST_CASE_FIXTURE(TemporaryFolder, "an open descriptor is written at its position") {
  const Descriptor file(open(path("log").c_str(), O_WRONLY | O_CREAT, 0600));
  REQUIRE_EQ(::write(file.number(), "one ", 4), 4);
  write_text(fmt::format("/dev/fd/{}", file.number()), "two ");
  REQUIRE_EQ(::write(file.number(), "three", 5), 5);
  CHECK_EQ(contents_of(path("log")), "one two three");
  const Descriptor input(open(path("log").c_str(), O_RDONLY));
  CHECK_ERROR(check_writable(fmt::format("/dev/fd/{}", input.number())), "not open for writing");
  CHECK_ERROR(write_text(BrokenPipe().path(), "text"), "Broken pipe");
}

TEST_CASE_FIXTURE(SmallJob, "a named pipe gets each row of a log once") {
  fit({.callbacks = {CSVLogger({path("file.csv")})}});
  REQUIRE_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  std::string received;
  std::jthread reader([&] { received = contents_of(path("pipe")); });
  fit({.callbacks = {CSVLogger({path("pipe")}), CSVLogger({path("file.csv")})}});
  reader.join();
  CHECK_EQ(std::count(received.begin(), received.end(), '\n'), 4);
  CHECK_EQ(received, contents_of(path("file.csv")));
  CHECK(fs::is_fifo(path("pipe")));
}

TEST_CASE_FIXTURE(SmallJob, "a failing log or report is one warning, and training goes on") {
  const BrokenPipe broken;
  fs::create_symlink("/dev/full", path("report.html"));
  std::vector<std::string> heard;
  const History history =
      fit({.callbacks = {CSVLogger({"/dev/full"}), CSVLogger({broken.path()}), HtmlReport({path()})},
           .on_warning = [&](const std::string& message) { heard.push_back(message); }});
  CHECK_EQ(history["loss"].size(), 3);
  REQUIRE_EQ(heard.size(), 3);
  CHECK_CONTAINS(heard[0], "/dev/full", "No space");
  CHECK_CONTAINS(heard[1], "Broken pipe");
  CHECK_CONTAINS(heard[2], "report.html", "No space");
  CHECK_EQ(model.warnings(), heard);
  CHECK_ERROR(fit({.callbacks = {CSVLogger({path("missing/log.csv")})}}), "missing/log.csv");
}

TEST_CASE_FIXTURE(SmallJob, "progress on a broken pipe does not end the program") {
  const BrokenPipe broken;
  const Descriptor original(dup(STDERR_FILENO));
  dup2(broken.descriptor(), STDERR_FILENO);
  const History history = fit({.verbose = true});
  dup2(original.number(), STDERR_FILENO);
  std::clearerr(stderr);
  CHECK_EQ(history["loss"].size(), 3);
}

TEST_CASE_FIXTURE(SmallJob, "the model is saved before the report, whatever becomes of the logs") {
  fs::create_directory(path("logs"));
  fs::create_symlink("/dev/full", path("logs/report.html"));
  const CommandResult result = run(train + "--log-dir logs --output m.keras");
  CHECK_EQ(result.status, 0);
  CHECK_CONTAINS(result.err, "tarn: saved m.keras\ntarn: warning: logs/report.html: cannot write");
  CHECK_EQ(result.err.find("wrote"), std::string::npos);

  // The event file outgrows a limit of one block, which the pipe behind standard error does not have.
  const CommandResult limited =
      run_tarn(*this, train + "--epochs 40 --log-dir small", R"(sh -c '(ulimit -f 1; "$@"; echo $?) 2>&1 | cat' sh)");
  CHECK_CONTAINS(limited.out, "tfevents", "too large", "Epoch 40/40");
  CHECK(limited.out.ends_with("\n0\n"));
}

TEST_CASE_FIXTURE(SmallJob, "a failing standard error costs nothing, and a failing standard output is status 1") {
  const BrokenPipe broken;
  for (const std::string& target :
       std::vector<std::string>{"&-", "/dev/full", fmt::format("&{}", broken.descriptor())}) {
    CAPTURE(target);
    for (const auto& [stream, status] : {std::pair{"2>", 0}, {"1>", 1}}) {
      CHECK_EQ(run(train + "--output m.keras --checkpoint-dir kept --resume", stream + target).status, status);
      CHECK(fs::remove(path("m.keras")));
    }
    for (const char* command :
         {"--version", "train --help", "devices", "summary m.json", "evaluate m.json --data d.csv", "gradcheck m.json",
          "predict m.json --x x.npy --output p.npy --json", "gradient m.json --x x.npy --output p.npy --json",
          "export m.json --output e.keras --json", "bench m.json --seconds 0"}) {
      CAPTURE(std::string(command));
      const CommandResult result = run(command, ">" + target);
      CHECK_EQ(result.status, 1);
      CHECK_CONTAINS(result.err, "standard output");
    }
    CHECK_EQ(run("export m.json --output e.keras", ">" + target).status, 0);
    CHECK_EQ(run("summary missing.json", "2>" + target).status, 1);
  }
}

TEST_CASE_FIXTURE(SmallJob, "a log on standard output follows what was there, and comes before the result") {
  write("log.txt", "earlier\n");
  REQUIRE_EQ(run(train + "--csv-log /dev/stdout", ">>log.txt").status, 0);
  const CommandResult fresh = run(train + "--csv-log /dev/stdout");
  CHECK(fresh.out.starts_with("epoch,accuracy,loss\n0,"));
  CHECK_CONTAINS(fresh.out, "\n1,", "\nloss ");
  CHECK_EQ(std::count(fresh.out.begin(), fresh.out.end(), '\n'), 4);
  CHECK_EQ(contents_of(path("log.txt")), "earlier\n" + fresh.out);
}

TEST_CASE_FIXTURE(SmallJob, "no output overwrites an input, by any path") {
  fs::create_symlink("d.csv", path("link.keras"));
  fs::create_symlink("m.json", path("config.keras"));
  fs::create_hard_link(path("d.csv"), path("classes.csv"));
  const std::string arrays = contents_of(path("x.npy"));
  for (const char* command :
       {"train m.json --data d.csv --csv-log ./d.csv", "train m.json --data d.csv --output link.keras",
        "train m.json --data d.csv --save-best link.keras", "train m.json --data classes.csv --log-dir .",
        "train m.json --data d.csv --csv-log m.json", "train m.json --x x.npy --y y.npy --csv-log y.npy",
        "predict m.json --x x.npy --output x.npy", "predict m.json --x d.csv --output classes.csv",
        "gradient m.json --x x.npy --upstream y.npy --output y.npy", "export m.json --output config.keras"}) {
    const CommandResult result = run(command);
    CHECK_EQ(result.status, 1);
    CHECK_CONTAINS(result.err, "would overwrite the input");
  }
  CHECK_EQ(run("evaluate m.json --data d.csv", ">>d.csv").status, 1);
  CHECK_EQ(contents_of(path("d.csv")), table);
  CHECK(contents_of(path("x.npy")) == arrays);

  REQUIRE_EQ(run(train + "--output m.keras").status, 0);
  CHECK_EQ(run("train m.keras --data d.csv --output m.keras").status, 0);
  CHECK_EQ(load_model(path("m.keras")).compile_options().value().optimizer.iterations(), 3);
}

TEST_CASE_FIXTURE(SmallJob, "no output overwrites a file in a folder of data, but results may lie there") {
  write("p.json",
        sequential_json("4, 4, 1", R"({"class_name": "Flatten"}, {"class_name": "Dense", "config": {"units": 2}})"));
  for (const char* folder : {"data/ash", "elsewhere"}) {
    fs::create_directories(path(folder));
    save_png(path(folder) + "/0.png", ops::zeros({4, 4}));
  }
  fs::create_symlink("../elsewhere", path("data/birch"));
  const std::string command = "train p.json --data data ";
  CHECK_CONTAINS(run(command + "--csv-log data/ash/0.png").err, "would overwrite data/ash/0.png");
  CHECK_CONTAINS(run(command + "--csv-log elsewhere/0.png").err, "would overwrite data/birch/0.png");
  for (int round = 0; round < 2; ++round)
    CHECK_EQ(run(command + "--csv-log data/log.csv --output data/m.keras").status, 0);
  CHECK_CONTAINS(run(command + "--checkpoint-dir data/kept").err, "warning: --checkpoint-dir data/kept lies inside");
}

TEST_CASE_FIXTURE(SmallJob, "no output overwrites the weights in a hub's folder") {
  fs::create_directories(path("hub"));
  write("hub/model.safetensors", "pretrained");
  CHECK_CONTAINS(run("export hub --output hub/model.safetensors").err, "would overwrite hub/model.safetensors");
}

TEST_CASE_FIXTURE(SmallJob, "no output overwrites another") {
  fs::create_symlink("m.keras", path("dangling.csv"));
  for (const char* flags : {"--output m.keras --save-best ./m.keras", "--output m.keras --csv-log dangling.csv",
                            "--log-dir logs --csv-log logs/report.html", "--csv-log stdout", "--csv-log stderr",
                            "--checkpoint-dir kept/ --csv-log kept/checkpoint.tarn"}) {
    const CommandResult result = run(train + flags);
    CHECK_EQ(result.status, 1);
    CHECK_CONTAINS(result.err, "the same file");
  }
  CHECK_CONTAINS(run(train + "--output m.keras --log-dir m.keras").err, "to be a folder");
  CHECK_CONTAINS(run("predict m.json --x x.npy --output p.npy --output p.npy").err, "the same file");
  CHECK_EQ(run(train + "--log-dir run --checkpoint-dir run --csv-log run/log.csv").status, 0);
  CHECK_EQ(run(train + "--output m.keras --save-best m.keras --early-stopping 1").status, 0);
}
