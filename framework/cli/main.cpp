#include "autograd/capture/plan_cache.hpp"
#include "framework/cli/subcommand.hpp"

namespace tarn::cli {
namespace {

int parse_and_run(int argc, char** argv) {
  const std::vector<Subcommand> subcommands{summary_command(), train_command(),    evaluate_command(),
                                            predict_command(), gradient_command(), gradcheck_command(),
                                            bench_command(),   export_command(),   devices_command()};
  CLI::App app("Train and run small neural networks from Keras files", "tarn");
  app.require_subcommand(0, 1);
  app.option_defaults()->take_last();
  app.set_version_flag("--version", TARN_VERSION);
  for (const Subcommand& subcommand : subcommands) {
    CLI::App& parser = *app.add_subcommand(subcommand.name, subcommand.job);
    parser.footer("Example: " + subcommand.example);
    subcommand.add_flags(parser);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? exit_success : exit_bad_usage;
  }
  for (const Subcommand& subcommand : subcommands) {
    if (app.got_subcommand(subcommand.name)) return subcommand.run();
  }
  throw UsageError("give a command\n\n" + app.help());
}

int run_and_flush(int argc, char** argv) {
  capture::CaptureObserver observer;
  observer.on_fallback = [](const std::string& reason) {
    tell("warning: a step cannot be recorded, so it runs op by op, which is slower: " + reason);
  };
  try {
    const int status = parse_and_run(argc, argv);
    check_standard_output();
    return status;
  } catch (const std::system_error&) {
    check_standard_output();  // fmt throws this when it cannot print, without saying where to.
    throw;
  }
}

}  // namespace
}  // namespace tarn::cli

int main(int argc, char** argv) {
  using namespace tarn::cli;
  guard_standard_streams();
  try {
    return run_and_flush(argc, argv);
  } catch (const UsageError& error) {
    report_error(error.what());
    return exit_bad_usage;
  } catch (const std::bad_alloc&) {
    report_error("error: out of memory");
  } catch (const std::exception& error) {
    report_error(std::string("error: ") + error.what());
  }
  return exit_failure;
}
