//===- Statistics.cpp - Execution counters --------------------------------===//

#include "Engine/Statistics.h"

#include "Engine/Machine.h"

#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim {

void Statistics::add(const Statistics &other) {
  for (size_t i = 0; i < counts.size(); ++i)
    add(static_cast<Counter>(i), other.counts[i]);
}

void Statistics::addConflicts(const std::string &location, uint64_t count) {
  add(Counter::BankConflicts, count);
  conflictsByLocation[location] += count;
}

std::string Statistics::toString() const {
  static constexpr std::array kNames{"launches",
                                     "blocks",
                                     "cancelled clusters",
                                     "warp instructions",
                                     "MMA instructions",
                                     "MMA multiply-adds",
                                     "global bytes read",
                                     "global bytes written",
                                     "shared bytes read",
                                     "shared bytes written",
                                     "TMEM bytes read",
                                     "TMEM bytes written",
                                     "shared memory transactions",
                                     "bank conflicts",
                                     "shared bytes per block",
                                     "TMEM columns per block"};
  constexpr size_t kMaxListedLocations = 5;
  std::string text;
  for (auto [name, count] : llvm::zip_equal(kNames, counts))
    text += formatText("{0}: {1}\n", name, count);
  std::vector<std::pair<uint64_t, std::string>> locations;
  locations.reserve(conflictsByLocation.size());
  for (const auto &[location, count] : conflictsByLocation)
    locations.emplace_back(count, location);
  std::ranges::sort(locations, std::greater());
  locations.resize(std::min(locations.size(), kMaxListedLocations));
  for (const auto &[count, location] : locations)
    text += formatText("{0} conflicts at {1}\n", count, location);
  return text;
}

constexpr unsigned kBanks = 32;

/// Returns the maximum number of distinct words that `lanes` access in one
/// bank.
static unsigned countTransactions(LaneMask lanes,
                                  std::span<const uint32_t> offsets,
                                  unsigned words) {
  std::array<uint8_t, kBanks> wordCounts{};
  std::array<std::array<uint32_t, kBanks>, kBanks> bankWords;
  unsigned transactions = 0;
  for (unsigned lane : SetBits(lanes)) {
    for (unsigned i = 0; i < words; ++i) {
      uint32_t word = offsets[lane] / 4 + i;
      unsigned bank = word % kBanks;
      if (llvm::is_contained(std::span(bankWords[bank]).first(wordCounts[bank]),
                             word))
        continue;
      bankWords[bank][wordCounts[bank]++] = word;
      transactions = std::max<unsigned>(transactions, wordCounts[bank]);
    }
  }
  return transactions;
}

void countBankConflicts(Warp &warp, LaneMask lanes,
                        std::span<const uint32_t> offsets, unsigned bytes,
                        bool isWrite) {
  // CDNA serves a 16-byte read in these groups of each 32 lanes. Otherwise one
  // transaction serves the consecutive lanes that access 128 bytes in total.
  static constexpr std::array<LaneMask, 4> kCdnaReadGroups{
      0x00F0000F, 0x000F00F0, 0xF0000F00, 0x0F00F000};
  unsigned words = std::bit_ceil((bytes + 3) / 4);
  unsigned groupSize = kBanks / words;
  bool isCdnaRead = warp.width == 64 && words == 4 && !isWrite;
  unsigned transactions = 0;
  unsigned conflicts = 0;
  for (unsigned group = 0; group * groupSize < warp.width; ++group) {
    LaneMask members = isCdnaRead
                           ? kCdnaReadGroups[group % 4] << (group / 4 * 32)
                           : getLowMask(groupSize) << (group * groupSize);
    if (unsigned count = countTransactions(lanes & members, offsets, words)) {
      transactions += count;
      conflicts += count - 1;
    }
  }
  warp.addCount(Counter::SharedTransactions, transactions);
  if (Observer *observer = warp.launch.observer)
    observer->recordSharedAccess(transactions);
  if (conflicts)
    warp.cluster.worker.conflictsBySite[warp.program.code[warp.pc].site] +=
        conflicts;
}

} // namespace tilecore::sim
