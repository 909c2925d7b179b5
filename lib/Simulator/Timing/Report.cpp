//===- Report.cpp - The summary and the Chrome trace ----------------------===//

#include "Timing/Report.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <cmath>

namespace tilecore::sim::timing {

namespace json = llvm::json;

namespace {
/// The utilization of the units that were used, the highest first.
using Utilization = std::vector<std::pair<double, const char *>>;

struct Stall {
  /// Of the recorded block's duration.
  double fraction;
  std::string role, cause, source, instruction;
};
} // namespace

static Utilization computeUtilization(const Chip &chip,
                                      const PerResource<double> &usage,
                                      double cycles) {
  Utilization utilization;
  for (size_t i = 0; i < PerResource<double>::kCount; ++i)
    if (usage.values[i] > 0)
      utilization.emplace_back(usage.values[i] / cycles,
                               getResourceName(static_cast<Resource>(i), chip));
  std::ranges::stable_sort(utilization, std::greater(),
                           &Utilization::value_type::first);
  return utilization;
}

static const char *getLimitingUnit(const Utilization &utilization) {
  return utilization.empty() || utilization.front().first < 0.5
             ? "latency"
             : utilization.front().second;
}

static std::string formatRoleName(const Role &role) {
  return role.warpCount == 1 ? formatText("warp {0}", role.firstWarp)
                             : formatText("warps {0}-{1}", role.firstWarp,
                                          role.firstWarp + role.warpCount - 1);
}

/// Returns the source location of `pc`, or else its line in the kernel's code.
static std::string formatSource(const LaunchReport &launch, uint32_t pc) {
  const Site &site = launch.sites[pc];
  return json::fixUTF8(site.source.empty()
                           ? formatText("{0}:{1}", launch.fileName, site.line)
                           : site.source);
}

static std::string formatInstruction(const LaunchReport &launch, uint32_t pc) {
  constexpr size_t kMaxTextLength = 72;
  const Site &site = launch.sites[pc];
  return json::fixUTF8(
      formatText("{0}: {1}", site.line, site.text.substr(0, kMaxTextLength)));
}

/// Returns the longest stalls of `role`. Those with one cause are added up by
/// source line, except that each barrier is listed by itself.
static std::vector<Stall> listStalls(const LaunchReport &launch,
                                     const Role &role, size_t maxCount) {
  struct Total {
    double cycles = 0, maxCycles = 0;
    uint32_t pc = 0;
  };
  std::map<std::tuple<std::string, std::string, uint32_t>, Total> totals;
  for (auto [key, cycles] : role.stallCycles) {
    auto [pc, cause] = key;
    bool isBarrier = std::string_view(cause) == "barrier";
    Total &total = totals[{cause, launch.sites[pc].source, isBarrier ? pc : 0}];
    total.cycles += cycles;
    if (cycles > total.maxCycles)
      total = {total.cycles, cycles, pc};
  }
  std::vector<Stall> stalls;
  stalls.reserve(totals.size());
  for (const auto &[key, total] : totals)
    stalls.push_back({total.cycles / launch.timing.recorder->cycles,
                      formatRoleName(role), std::get<0>(key),
                      formatSource(launch, total.pc),
                      formatInstruction(launch, total.pc)});
  std::ranges::stable_sort(stalls, std::greater(), &Stall::fraction);
  stalls.resize(std::min(stalls.size(), maxCount));
  return stalls;
}

static std::string formatLaunch(const Chip &chip, const LaunchReport &launch) {
  constexpr size_t kMaxStallCount = 4;
  constexpr double kMinFraction = 0.03;
  std::string text = formatText(
      "{0}: {1:f1} us at {2:f2} GHz, {3} blocks, {4} per multiprocessor\n"
      "  utilization:",
      launch.kernelName.substr(0, 64), launch.getTimeUs(),
      launch.timing.clockGhz, getVolume(launch.shape.grid),
      launch.occupancy.clustersPerGroup);
  llvm::ListSeparator separator(",");
  for (auto [fraction, unit] :
       computeUtilization(chip, launch.timing.usage, launch.getCycles()))
    if (fraction >= kMinFraction)
      text += formatText("{0} {1} {2:P0}", llvm::StringRef(separator), unit,
                         fraction);
  text += "\n";
  for (const Role &role : launch.timing.recorder->roles)
    for (const Stall &stall : listStalls(launch, role, kMaxStallCount))
      if (stall.fraction >= kMinFraction)
        text += formatText("  {0}: {1:P0} stalled on {2} at {3} ({4})\n",
                           stall.role, stall.fraction, stall.cause,
                           stall.source, stall.instruction);
  return text;
}

/// Returns the figures that a launch and the whole timeline both have.
static json::Object describeTotals(const Chip &chip,
                                   const PerResource<double> &usage,
                                   double cycles, double timeUs) {
  Utilization utilization = computeUtilization(chip, usage, cycles);
  json::Object fractions;
  for (auto [fraction, unit] : utilization)
    fractions[unit] = fraction;
  return json::Object{{"time_us", timeUs},
                      {"cycles", cycles},
                      {"tensor_core_utilization",
                       cycles > 0 ? usage[Resource::Tensor] / cycles : 0},
                      {"limiting_unit", getLimitingUnit(utilization)},
                      {"utilization", std::move(fractions)}};
}

static json::Object describeLaunch(const Chip &chip,
                                   const LaunchReport &launch) {
  constexpr size_t kMaxStallCount = 10;
  json::Array stalls;
  for (const Role &role : launch.timing.recorder->roles)
    for (const Stall &stall : listStalls(launch, role, kMaxStallCount))
      stalls.push_back(json::Object{{"role", stall.role},
                                    {"cause", stall.cause},
                                    {"fraction", stall.fraction},
                                    {"source", stall.source},
                                    {"instruction", stall.instruction}});
  json::Object object = describeTotals(chip, launch.timing.usage,
                                       launch.getCycles(), launch.getTimeUs());
  object["kernel"] = json::fixUTF8(launch.kernelName);
  object["clock_ghz"] = launch.timing.clockGhz;
  object["launch_overhead_us"] = launch.overheadUs;
  object["blocks"] = getVolume(launch.shape.grid);
  object["blocks_per_multiprocessor"] = launch.occupancy.clustersPerGroup;
  object["registers"] = launch.registerCount;
  object["sampled_clusters"] = launch.sampleCount;
  object["stalls"] = std::move(stalls);
  return object;
}

/// Writes the tracks of `launch` as process `pid`, starting at `startUs`.
static void writeEvents(json::OStream &out, const Chip &chip,
                        const LaunchReport &launch, size_t pid,
                        double startUs) {
  int64_t trackId = 0;
  auto writeEvent = [&](json::Object event) {
    event["pid"] = pid;
    event["tid"] = trackId;
    out.value(std::move(event));
  };
  auto writeMetadata = [&](const char *name, const char *key,
                           json::Value value) {
    writeEvent(json::Object{
        {"ph", "M"}, {"name", name}, {"args", json::Object{{key, value}}}});
  };
  auto beginTrack = [&](const std::string &name) {
    ++trackId;
    writeMetadata("thread_name", "name", name);
    writeMetadata("thread_sort_index", "sort_index", trackId);
  };
  // Whole nanoseconds keep adjacent slices from overlapping after rounding.
  auto writeSlice = [&](const char *category, std::string name, double beginUs,
                        double endUs, json::Object args) {
    auto roundTime = [&](double us) {
      return std::round((startUs + us) * 1e3);
    };
    double begin = roundTime(beginUs), duration = roundTime(endUs) - begin;
    if (duration > 0)
      writeEvent(json::Object{{"ph", "X"},
                              {"cat", category},
                              {"name", std::move(name)},
                              {"ts", begin / 1e3},
                              {"dur", duration / 1e3},
                              {"args", std::move(args)}});
  };
  auto writeSlices = [&](const std::vector<Slice> &slices,
                         const char *category) {
    double cyclesPerUs = launch.timing.clockGhz * 1000;
    for (auto [begin, end, pc, cause] : slices)
      writeSlice(cause ? "stall" : category,
                 cause ? formatText("stall: {0}", cause) : category,
                 launch.overheadUs + begin / cyclesPerUs,
                 launch.overheadUs + end / cyclesPerUs,
                 json::Object{{"source", formatSource(launch, pc)},
                              {"instruction", formatInstruction(launch, pc)}});
  };

  writeMetadata("process_name", "name",
                json::fixUTF8(formatText("{0} (modelled on {1})",
                                         launch.kernelName, chip.name)));
  beginTrack("launch");
  writeSlice("stall", "launch overhead", 0, launch.overheadUs, {});
  writeSlice("run", "all blocks", launch.overheadUs, launch.getTimeUs(), {});
  const Recorder &recorder = *launch.timing.recorder;
  for (const Role &role : recorder.roles) {
    beginTrack(formatRoleName(role));
    writeSlices(role.slices, "run");
  }
  for (auto [index, slices] : llvm::enumerate(recorder.units.values)) {
    if (slices.empty())
      continue;
    beginTrack(getResourceName(static_cast<Resource>(index), chip));
    writeSlices(slices, "busy");
  }
}

Timeline createTimeline(const Chip &chip,
                        std::span<const LaunchReport> launches) {
  Timeline timeline{.chip = chip.name};
  PerResource<double> usage;
  json::Array descriptions;
  llvm::raw_string_ostream stream(timeline.chromeTrace);
  json::OStream out(stream);
  out.objectBegin();
  out.attributeArray("traceEvents", [&] {
    for (auto [index, launch] : llvm::enumerate(launches)) {
      writeEvents(out, chip, launch, index + 1, timeline.timeUs);
      descriptions.push_back(describeLaunch(chip, launch));
      timeline.summary += formatLaunch(chip, launch);
      timeline.timeUs += launch.getTimeUs();
      timeline.cycles += launch.getCycles();
      for (auto [total, cycles] :
           llvm::zip_equal(usage.values, launch.timing.usage.values))
        total += cycles;
    }
  });
  json::Object metadata =
      describeTotals(chip, usage, timeline.cycles, timeline.timeUs);
  timeline.tensorCoreUtilization =
      *metadata.getNumber("tensor_core_utilization");
  timeline.limitingUnit = *metadata.getString("limiting_unit");
  metadata["modelled"] = true;
  metadata["chip"] = chip.name;
  metadata["launches"] = std::move(descriptions);
  out.attribute("displayTimeUnit", "ns");
  out.attribute("metadata", std::move(metadata));
  out.objectEnd();
  timeline.summary.insert(
      0, formatText("modelled on {0}, not measured: {1:f1} us, {2:f0} cycles, "
                    "tensor core utilization {3:P1}, limited by {4}\n",
                    chip.name, timeline.timeUs, timeline.cycles,
                    timeline.tensorCoreUtilization, timeline.limitingUnit));
  return timeline;
}

} // namespace tilecore::sim::timing
