//===- TileConfigs.cpp - Tile configurations for each GPU -----------------===//
//
// Hopper's matmul tiles and costs are fitted to the timings of about 350
// sampled shapes on an H100 and an H200. The others' follow from their cards'
// peak rates, and were not timed.
//
//===----------------------------------------------------------------------===//

#include "Vendors.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace tilecore;

static TileConfig withSwap(TileConfig tile) {
  tile.swapped = true;
  return tile;
}

static TileConfig withSplitK(TileConfig tile) {
  tile.splitK = true;
  return tile;
}

static TileConfig withStreamK(TileConfig tile) {
  tile.streamK = true;
  return tile;
}

static TileConfig withStages(int64_t stages, TileConfig tile) {
  tile.stages = stages;
  return tile;
}

static TileConfig withPingPong(TileConfig tile) {
  tile.replicas = 2;
  return tile;
}

/// Returns `tiles`, and each of them swapped.
static TileConfigs withBothOrientations(TileConfigs tiles) {
  llvm::append_range(tiles, llvm::map_to_vector(tiles, withSwap));
  return tiles;
}

TileConfigTables tilecore::makeHopperTileConfigs() {
  return {.attention = {{128, 128, 64, 100},
                        {256, 64, 64, 86, 1, 16},
                        {192, 128, 64, 82},
                        withStages(2, {64, 64, 64, 89}),
                        {128, 128, 128, 100},
                        // It has the registers to speculate.
                        {128, 112, 128, 96},
                        withStages(2, {64, 64, 128, 135}),
                        {128, 64, 256},
                        {64, 32, 576}},
          .attentionBackward = {{128, 128, 64},
                                {128, 64, 64},
                                {128, 128, 128},
                                {128, 64, 128},
                                {128, 32, 256},
                                withSwap({128, 96, 64}),
                                withSwap({128, 64, 64}),
                                withSwap({128, 64, 128}),
                                withSwap({128, 32, 128}),
                                withSwap({128, 32, 256})},
          .matmul = {{128, 256, 64, 11900},
                     {192, 192, 64, 13500},
                     {128, 224, 64, 10450, 2},
                     withSwap({128, 224, 64, 10450, 2}),
                     {128, 192, 64, 9000},
                     withPingPong({128, 192, 64, 9050}),
                     withPingPong({128, 160, 64, 7650}),
                     {128, 160, 64, 7600, 2},
                     withSwap({192, 96, 64, 7150}),
                     {128, 128, 64, 6050},
                     withPingPong({128, 128, 64, 6100}),
                     withSwap({128, 128, 64, 6100, 2}),
                     {64, 192, 64, 5000},
                     {64, 128, 64, 3850},
                     {64, 128, 64, 3150, 4},
                     {64, 64, 128, 2450},
                     withSwap({128, 32, 128, 3500}),
                     withSwap({192, 8, 128, 4100}),
                     withSwap({128, 8, 128, 2750}),
                     withSwap({64, 16, 256, 1650}),
                     withStreamK({128, 256, 64, 12850}),
                     withSplitK(withSwap({128, 192, 64, 7700})),
                     withSplitK({64, 128, 64, 3400}),
                     withSplitK({64, 64, 128, 2050}),
                     withSplitK(withSwap({64, 16, 256, 1400}))},
          .mixedInputMatmul = {{128, 256, 128, 12800},
                               {128, 128, 128, 7200},
                               {128, 64, 256, 4900},
                               {256, 16, 256, 7000, 1, 16},
                               {64, 64, 256, 3300},
                               {64, 16, 512, 2700},
                               withSplitK({128, 64, 256, 4900}),
                               withSplitK({256, 16, 256, 7000, 1, 16})},
          // These costs are modelled, for packed weights. With few columns,
          // dequantization bounds them, so they are nearly proportional to `m`.
          // A K extent of 128 would leave the first tile two stages, and a
          // short one starts sooner in the few steps of split-K.
          .decodedMatmul = {{128, 256, 64, 12000},
                            {192, 128, 128, 9400, 1, 12},
                            {128, 128, 128, 6700},
                            {256, 64, 128, 8000, 1, 16},
                            {128, 64, 256, 4250},
                            {256, 32, 128, 6000, 1, 16},
                            {128, 32, 256, 3300},
                            {256, 16, 256, 5000, 1, 16},
                            {192, 16, 256, 3900, 1, 12},
                            {128, 16, 256, 2900},
                            {128, 8, 256, 2800},
                            withSplitK({128, 128, 128, 6700}),
                            withSplitK({256, 64, 128, 8000, 1, 16}),
                            withSplitK({128, 64, 256, 4250}),
                            withSplitK({256, 32, 128, 6000, 1, 16}),
                            withSplitK({128, 32, 256, 3300}),
                            withSplitK({256, 16, 128, 5300, 1, 16}),
                            withSplitK({128, 16, 256, 2900}),
                            withSplitK({128, 8, 256, 2800})},
          .promotedMatmul = {{128, 256, 64, 10800},
                             {128, 192, 64, 7800, 2},
                             {128, 128, 64, 6000},
                             {64, 128, 64, 3800},
                             {64, 64, 128, 2400},
                             withSwap({64, 16, 256, 1600}),
                             withSplitK({128, 128, 64, 6000}),
                             withSplitK(withSwap({64, 32, 128, 2250}))},
          .unaligned = {withStages(2, withSwap({64, 16, 128})),
                        withStages(2, withSwap({64, 64, 64})),
                        withStages(2, withSwap({64, 128, 128}))},
          .bandwidth = 3300,
          .l2Bandwidth = 10000,
          .speculatesSoftmax = true,
          .isSlowOnStraddlingRows = true};
}

TileConfigTables tilecore::makeBlackwellTileConfigs() {
  return {
      .attention = {{128, 128, 128, 100},
                    {256, 128, 128, 75},
                    {128, 64, 256},
                    {64, 32, 576}},
      .attentionBackward = {{128, 128, 128, 0, 1, 8},
                            {128, 64, 128, 0, 1, 8},
                            {128, 32, 256},
                            withSwap({128, 64, 64, 0, 1, 8}),
                            withSwap({128, 128, 128, 0, 1, 8}),
                            withSwap({128, 64, 128, 0, 1, 8}),
                            withSwap({128, 32, 256})},
      // The tensor cores would be limited by L2 bandwidth without multicast.
      .matmul = {{128, 256, 64, 5000, 2},
                 {128, 192, 64, 3870, 2},
                 {128, 128, 64, 3200},
                 {128, 64, 128, 2200},
                 withSwap({64, 16, 256, 1100}),
                 withStreamK({128, 256, 64, 5000, 2}),
                 withSplitK({128, 128, 64, 3200}),
                 withSplitK(withSwap({64, 32, 128, 1400}))},
      // Tensor memory has to hold A as well.
      .mixedInputMatmul = {{128, 192, 128, 7000},
                           {128, 64, 128, 4200},
                           {128, 16, 256, 3800, 1, 8},
                           withSplitK({128, 16, 256, 3800, 1, 8})},
      .decodedMatmul = {{128, 192, 128, 3900, 1, 8},
                        {128, 128, 128, 2900, 1, 8},
                        {128, 64, 256, 2100, 1, 8},
                        {128, 16, 256, 1900, 1, 8},
                        withSplitK({128, 64, 256, 2100, 1, 8}),
                        withSplitK({128, 16, 256, 1900, 1, 8})},
      .unaligned = {withStages(2, withSwap({64, 64, 64}))},
      .bandwidth = 7000};
}

/// Returns the tables for a GPU with warp-wide MMAs. `cost` is that of the
/// largest tile, and `k` its K extent with a low-precision A.
static TileConfigTables makeWarpMmaTileConfigs(TileConfigs attention,
                                               int64_t cost, int64_t bandwidth,
                                               int64_t k, int64_t warps) {
  TileConfig small{64, 64, 64, cost * 36 / 100};
  TileConfig smallN{64, 16, 128, cost * 16 / 100};
  return {.attention = std::move(attention),
          .attentionBackward = withBothOrientations(
              {{64, 32, 64}, {64, 16, 64}, {64, 16, 128}, {32, 16, 256}}),
          .matmul = {{128, 128, 32, cost}, small, withSplitK(small)},
          .mixedInputMatmul = {{128, 128, k, cost, 1, warps},
                               small,
                               smallN,
                               withSplitK(smallN)},
          .unaligned = {withSwap({64, 64, 32})},
          .bandwidth = bandwidth};
}

TileConfigTables tilecore::makeAmpereTileConfigs() {
  return makeWarpMmaTileConfigs({{128, 64, 128}, {128, 32, 256}, {64, 16, 576}},
                                13000, 1800, 64, 8);
}

/// For the chips that give a block 99 KiB of shared memory.
TileConfigTables tilecore::makeGeForceTileConfigs() {
  return makeWarpMmaTileConfigs({{128, 64, 128}, {64, 32, 256}, {32, 16, 576}},
                                30000, 950, 64, 8);
}

/// Returns the tables for `card`, each of whose four SIMDs per workgroup
/// processor takes `wmmaCycles` for a 16x16x16 WMMA.
static TileConfigTables makeWmmaTileConfigs(TileConfigs attention,
                                            const RdnaCard &card,
                                            int64_t wmmaCycles) {
  // 128 x 128 x 1024 is 1024 WMMAs for each SIMD, at 85% utilization.
  int64_t cost = 1024 * wmmaCycles * 1000 / card.megahertz * 100 / 85;
  TileConfigTables tables =
      makeWarpMmaTileConfigs(std::move(attention), cost, card.bandwidth, 32, 8);
  // The registers hold the next tiles. One slot in LDS doubles the occupancy.
  tables.matmul.front().stages = 1;
  // Beside the operands, a lane has registers for 128 columns of gradients.
  for (TileConfig &tile : tables.attentionBackward) {
    tile.splitK = tile.k > (tile.swapped ? 64 : 128);
    if (tile.swapped)
      tile.n = 16;
  }
  tables.speculatesSoftmax = true;
  return tables;
}

TileConfigTables tilecore::makeRdna3TileConfigs(const RdnaCard &card) {
  return makeWmmaTileConfigs({{128, 32, 64, 100},
                              {128, 64, 64, 95},
                              {128, 32, 128},
                              {64, 16, 256},
                              {32, 16, 576}},
                             card, 32);
}

TileConfigTables tilecore::makeRdna4TileConfigs(const RdnaCard &card) {
  return makeWmmaTileConfigs({withStages(1, {128, 32, 64, 100}),
                              withStages(1, {128, 64, 64, 92}),
                              withStages(1, {64, 64, 64, 94}),
                              withStages(1, {128, 32, 128}),
                              {64, 16, 256},
                              {32, 16, 576}},
                             card, 16);
}

TileConfigTables tilecore::makeCdnaTileConfigs() {
  TileConfigTables tables = makeWarpMmaTileConfigs({{128, 32, 64},
                                                    {128, 32, 128, 100},
                                                    {256, 32, 128, 80, 1, 8},
                                                    {64, 16, 256},
                                                    {32, 16, 576}},
                                                   10000, 4500, 32, 0);
  tables.matmul.insert(tables.matmul.begin(), {256, 256, 64, 36000});
  tables.speculatesSoftmax = true;
  return tables;
}
