//===- Options.cpp - The command line of kernel-run -----------------------===//
//
// LLVM's option library cannot be used: it defines a `--stats` of its own.
//
//===----------------------------------------------------------------------===//

#include "Options.h"
#include "tilecore/Runtime/Manifest.h"
#include "tilecore/Runtime/Message.h"

#include "llvm/ADT/StringRef.h"

#include <charconv>
#include <getopt.h>
#include <iomanip>

using namespace tilecore::runner;
using namespace tilecore::runtime;

static uint64_t parseNumber(std::string_view text, uint64_t max) {
  uint64_t number = 0;
  const char *last = text.data() + text.size();
  auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc() || end != last || number > max)
    throwError("expected a number from 0 to ", max, ", found '", text, "'");
  return number;
}

static int64_t parseSize(std::string_view text) {
  return static_cast<int64_t>(parseNumber(text, Manifest::kMaxSize));
}

static std::vector<int64_t> parseShape(std::string_view text) {
  std::vector<int64_t> shape;
  for (size_t start = 0, end = 0; end != text.npos; start = end + 1) {
    end = text.find('x', start);
    shape.push_back(parseSize(text.substr(start, end - start)));
  }
  return shape;
}

static DeviceChoice parseDevice(std::string_view text) {
  if (text != "sim" && text != "gpu")
    throwError("expected sim or gpu, found '", text, "'");
  return text == "sim" ? DeviceChoice::Simulator : DeviceChoice::Gpu;
}

namespace {
using FlagValue = const char *;

struct Flag {
  const char *name;
  /// Null if the flag takes no value.
  const char *value;
  const char *help;
  void (*apply)(Options &, FlagValue);
};
} // namespace

static constexpr Flag kFlags[] = {
    {"device", "sim|gpu", "default: a GPU that runs the target, else sim",
     [](Options &o, FlagValue text) { o.device = parseDevice(text); }},
    {"output", "Y.npy", "save an output; once for each, in order",
     [](Options &o, FlagValue text) { o.outputs.emplace_back(text); }},
    {"seed", "N", "seed of random inputs and the simulator's schedule",
     [](Options &o, FlagValue text) {
       o.seed = parseNumber(text, UINT64_MAX);
     }},
    {"strict", nullptr, "report omitted fences too (always so for MLIR)",
     [](Options &o, FlagValue) { o.strict = true; }},
    {"all-reports", nullptr, "list every report, not only the first",
     [](Options &o, FlagValue) { o.allReports = true; }},
    {"stats", nullptr, "print the simulator's statistics",
     [](Options &o, FlagValue) { o.stats = true; }},
    {"check", nullptr, "compare with the reference interpreter",
     [](Options &o, FlagValue) { o.check = true; }},
    {"timeline", "FILE", "model the time, and write a Chrome trace",
     [](Options &o, FlagValue text) { o.timelineFile = text; }},
    {"chip", "NAME", "the GPU that --timeline models, such as H200",
     [](Options &o, FlagValue text) { o.chip = text; }},
    {"show-chip", "NAME", "print the model's rates and latencies of a GPU",
     [](Options &o, FlagValue text) { o.describedChip = text; }},
    {"help", nullptr, "print this text",
     [](Options &o, FlagValue) { o.help = true; }},

    {"target", "T", "the GPU to compile for, such as sm_100a or gfx1100",
     [](Options &o, FlagValue text) { o.target = text; }},
    {"entry", "NAME", "the function to run, if there are several",
     [](Options &o, FlagValue text) { o.entry = text; }},
    {"options", "TEXT", "for tile-lower, such as \"tile=128,128,64 stages=3\"",
     [](Options &o, FlagValue text) { o.pipelineOptions = text; }},
    {"input", "X.npy", "an argument; once for each, in order (default: random)",
     [](Options &o, FlagValue text) { o.inputs.emplace_back(text); }},
    {"shape", "130x72", "of a random argument; once for each array, in order",
     [](Options &o, FlagValue text) { o.shapes.push_back(parseShape(text)); }},
    {"offset", "N", "start each array N elements past an aligned address",
     [](Options &o, FlagValue text) { o.offset = parseSize(text); }},
    {"padding", "N", "leave N elements between rows",
     [](Options &o, FlagValue text) { o.padding = parseSize(text); }},
    {"repeat", "N", "call N times, and require bitwise identical results",
     [](Options &o, FlagValue text) { o.repeat = parseSize(text); }},
    {"bench", nullptr, "time the function",
     [](Options &o, FlagValue) { o.bench = true; }},
    {"remarks", nullptr, "print the compiler's remarks",
     [](Options &o, FlagValue) { o.remarks = true; }},
    {"dump-launch", "DIR", "write each launch as a launch.json case",
     [](Options &o, FlagValue text) { o.dumpDirectory = text; }},
};

/// The flags from this one on do not apply to a launch case.
static constexpr size_t kFirstMlirFlag = 11;
static_assert(std::string_view(kFlags[kFirstMlirFlag].name) == "target");

std::string Options::getUsage() {
  std::ostringstream text;
  text << "usage: kernel-run FILE.mlir --target T [options]\n"
          "       kernel-run CASE/launch.json [options]\n\n";
  for (const Flag &flag : kFlags) {
    if (&flag == &kFlags[kFirstMlirFlag])
      text << "\nFor MLIR only:\n";
    text << "  --" << std::left << std::setw(18)
         << concat(flag.name, " ", flag.value ? flag.value : "") << flag.help
         << "\n";
  }
  return text.str();
}

/// Returns the last flag that is for MLIR only, if any.
static const char *applyFlags(int argc, char **argv, Options &options) {
  // Distinct values make getopt reject an ambiguous abbreviation.
  constexpr int kFirstValue = 256;
  std::vector<option> table;
  for (const Flag &flag : kFlags)
    table.push_back({flag.name, flag.value ? required_argument : no_argument,
                     nullptr, kFirstValue + static_cast<int>(table.size())});
  table.emplace_back();

  const char *mlirFlag = nullptr;
  for (int optionId; (optionId = getopt_long(argc, argv, ":", table.data(),
                                             nullptr)) != -1;) {
    if (optionId == ':')
      throwError(argv[optind - 1], " needs a value");
    if (optionId < kFirstValue)
      throwError("unknown option '",
                 optopt > 0 && optopt < kFirstValue ? concat('-', char(optopt))
                                                    : argv[optind - 1],
                 "'; see --help");
    const Flag &flag = kFlags[optionId - kFirstValue];
    if (&flag >= &kFlags[kFirstMlirFlag])
      mlirFlag = flag.name;
    try {
      flag.apply(options, optarg);
    } catch (const Error &error) {
      throwError("--", flag.name, ": ", error.what());
    }
  }
  return mlirFlag;
}

bool Options::isLaunchCase() const {
  return llvm::StringRef(file).ends_with_insensitive(".json");
}

bool Options::requiresFunctionalRun() const {
  return timelineFile.empty() || check || stats || strict || allReports ||
         bench || repeat > 1 || !outputs.empty() || !dumpDirectory.empty();
}

Options Options::parse(int argc, char **argv) {
  Options options;
  const char *mlirFlag = applyFlags(argc, argv, options);
  if (options.help || !options.describedChip.empty())
    return options;
  if (argc - optind != 1)
    throwError("expected one .mlir or launch.json file, found ", argc - optind,
               "; see --help");
  options.file = argv[optind];
  if (options.isLaunchCase() && mlirFlag)
    throwError("--", mlirFlag, " does not apply to a launch.json file");
  if (!options.isLaunchCase() && options.target.empty())
    throwError(
        "--target is missing; give one such as sm_100a, sm_90a or gfx1100");
  if (!options.inputs.empty() && !options.shapes.empty())
    throwError(
        "--shape is for random inputs and cannot be combined with --input");
  if ((options.stats || options.allReports) &&
      options.device == DeviceChoice::Gpu)
    throwError(options.stats ? "--stats" : "--all-reports",
               " needs the simulator and cannot be combined with --device gpu");
  if (!options.chip.empty() && options.timelineFile.empty())
    throwError("--chip selects the GPU of --timeline, which is missing");
  if (options.device == DeviceChoice::Gpu && !options.requiresFunctionalRun())
    throwError("--timeline uses a model and no GPU; with --device gpu, also "
               "give --bench or --check");
  return options;
}
