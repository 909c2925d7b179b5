//===- kernel-run.cpp - Runs a function or a launch case ------------------===//

#include "Runner.h"
#include "tilecore/Simulator/Timing.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <cstdio>
#include <iostream>

using namespace tilecore::runner;

[[noreturn]] static void exitWithInternalError(const char *cause) {
  std::fprintf(stderr, "kernel-run: internal error: %s\n", cause);
  std::_Exit(1);
}

/// Makes every fatal error and signal print a message and exit with status 1.
static void installSignalHandlers(const char *program) {
  llvm::install_fatal_error_handler(
      [](void *, const char *cause, bool) { exitWithInternalError(cause); });
  llvm::sys::PrintStackTraceOnErrorSignal(program);
  llvm::sys::AddSignalHandler(
      [](void *) { exitWithInternalError("the program crashed"); }, nullptr);
  // A closed pipe or a size limit then shows as a failed write.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

static void run(const Options &options) {
  if (!options.timelineFile.empty() && !options.file.empty()) {
    (options.isLaunchCase() ? timeLaunchCase : timeFunction)(options);
    if (!options.requiresFunctionalRun())
      return;
  }
  if (options.help)
    std::cout << Options::getUsage();
  else if (!options.describedChip.empty())
    std::cout << tilecore::sim::formatChipTable(options.describedChip);
  else if (options.isLaunchCase())
    runLaunchCase(options);
  else
    runFunction(options);
}

int main(int argc, char **argv) {
  installSignalHandlers(argv[0]);
  try {
    run(Options::parse(argc, argv));
    return 0;
  } catch (const ReportedError &) {
    return 1;
  } catch (const std::bad_alloc &) {
    std::cerr << "kernel-run: error: out of memory\n";
  } catch (const std::exception &error) {
    std::cerr << "kernel-run: error: " << error.what() << "\n";
  }
  return 1;
}
