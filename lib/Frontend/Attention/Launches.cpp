//===- Launches.cpp - Tile selection and query-tiled launches -------------===//

#include "AttentionExpander.h"
#include "KeyTile.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/Utils.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tilecore;

static constexpr StringLiteral kDecodesAttrName = "tile.decodes";

/// Larger head dimensions have only the split-KV launch.
static constexpr int64_t kMaxQueryTileHeadDim = 256;

static int64_t padHeadDim(int64_t headDim) {
  return llvm::divideCeilSigned(headDim, 32) * 32;
}

/// Returns true if only shared memory, and not the registers of the
/// accumulators, distinguishes the head dimensions from 128.
bool AttentionExpander::hasWideKeys() {
  return target.hasAsyncRegisterAccumulator() && op.getValueHeadDim() <= 128 &&
         op.getHeadDim() > 128 && op.getHeadDim() <= 192;
}

/// Returns the candidate tiles. The first supports every feature.
SmallVector<TileConfig>
AttentionExpander::listTiles(const TileConfig &request) {
  SmallVector<TileConfig> tiles;
  int64_t headDim = hasWideKeys()
                        ? 128
                        : std::max(problem.paddedHeadDim, op.getValueHeadDim());
  for (const TileConfig &tile : target.tiles->attention)
    if (tile.k >= headDim && (tiles.empty() || tile.k == tiles[0].k))
      tiles.push_back(tile);
  // Larger tiles skip fewer masked blocks. With accumulators in registers, the
  // other tiles also have none to spare for a modifier or a page's address.
  // With tensor memory, each slice would convert the keys of an fp8 cache.
  bool convertsCache =
      op.getKvLengths() && op.getV().getType().getElementTypeBitWidth() == 8;
  if (!op.getMaskMod().empty() ||
      (target.hasTmem()
           ? convertsCache
           : op.getSoftcap() || !op.getScoreMod().empty() || op.getPageTable()))
    tiles.truncate(1);
  // A soft cap doubles the special functions, which a third warpgroup overlaps.
  if (target.hasAsyncRegisterAccumulator() && op.getSoftcap() &&
      tiles[0].k == 128 && !hasWideKeys() && op.getScoreMod().empty() &&
      op.getMaskMod().empty() && !op.getPageTable() && !op.getDropoutSeed())
    tiles.push_back({192, 80, 128, 95});
  // A per-key read takes as many registers as the scores.
  if (target.hasAsyncRegisterAccumulator() && readsPerKey(op.getScoreMod()))
    tiles[0].n = std::max<int64_t>(tiles[0].n / 2, 16);
  // Two warpgroups each hold half of the columns, and V needs no buffer.
  if (problem.extractsValues)
    tiles = {
        {.m = tiles[0].m, .n = 2 * tiles[0].n, .warps = 2 * kWarpsPerGroup}};
  else if (request.m != 0)
    tiles = {{request.m, request.n}};
  // The blocks of a cluster must visit the same keys.
  if (op.getMaskMod().empty())
    for (TileConfig &tile : tiles)
      tile.cluster = request.cluster;

  if (std::optional<ArrayRef<int64_t>> block = op.getBlockSize())
    tiles = {
        {std::gcd(tiles[0].m, (*block)[0]), std::gcd(tiles[0].n, (*block)[1])}};
  if (!op.getPageTable())
    return tiles;
  // The thread that issues the loads holds the coordinates of each segment.
  constexpr int64_t kMaxSegmentCount = 8;
  for (TileConfig &tile : tiles) {
    int64_t size = getSegmentSize(op, tile.n);
    if (size > 1 && tile.n > kMaxSegmentCount * size)
      tile.n = std::gcd(tile.n, kMaxSegmentCount * size);
    if (size < tile.n)
      tile.cluster = 1;
  }
  return tiles;
}

/// Returns the estimated time with `tile`: proportional to its score count,
/// plus 1.5 iterations for the prologue and epilogue.
ExprValue AttentionExpander::estimateTime(const TileConfig &tile) {
  constexpr int64_t kMaxModeledKeys = 1 << 16;
  ExprValue keys = estimateKeyCount(b, problem, problem.queries,
                                    minimum(problem.keys, kMaxModeledKeys));
  // Mask boundaries cross tiles, whose masked scores cost as much as unmasked
  // ones.
  int64_t edges = op.getCausal() + op.getWindow().has_value();
  int64_t edgeWidth = tile.m * tile.cluster + tile.n - std::gcd(tile.m, tile.n);
  if (edges == 0)
    keys = ceilDiv(keys, tile.n) * tile.n;
  ExprValue scores =
      (keys +
       (3 * int64_t(llvm::PowerOf2Ceil(tile.n)) + edges * edgeWidth) / 2) *
      tile.m;
  ExprValue blocks = countBlocks(
      b, tile,
      {problem.batches, problem.heads, problem.queries, b.createI32(1)});
  // Small blocks that share a multiprocessor each fetch all the keys.
  ExprValue cost =
      (tile.stages != 0 ? keys / 512 : keys.createConstant(0)) + tile.cost;
  ExprValue multiprocessorCount =
      getMultiprocessorCountForTileSelection(b, target, blocks);
  return ceilDiv(blocks, multiprocessorCount) * cost.widen() * scores.widen();
}

/// Returns whether the call runs the split-KV launch, and not query tiles. Both
/// are correct for any query count.
ExprValue AttentionExpander::shouldPackRows() {
  constexpr int64_t kMaxDecodeQueries = 4, kMinSplitKeys = 1024;
  auto createBool = [&](bool value) {
    return ExprValue::createI32(b, value) > 0;
  };
  if (std::max(op.getHeadDim(), op.getValueHeadDim()) > kMaxQueryTileHeadDim)
    return createBool(true);
  if (op.getBlockSize())
    return createBool(false);
  if (auto hint = op->getAttrOfType<BoolAttr>(kDecodesAttrName))
    return createBool(hint.getValue());
  if (op.getQOffsets() && op.getKvLengths())
    return createBool(true);
  ExprValue queries = problem.queries, keys = problem.keys;
  if (op.getQOffsets()) {
    queries = ceilDiv(queries, maximum(problem.batches, 1));
    keys = keys / maximum(problem.batches, 1);
  }
  ExprValue isDecode = queries < kMaxDecodeQueries + 1;
  // Only query tiles skip the blocks that a `mask_mod` removes.
  if (!op.getMaskMod().empty())
    return isDecode;
  // Gathering and scattering rows must save tiles, fill an idle GPU, or save
  // the copy of an fp8 cache.
  ExprValue heads = problem.heads.widen();
  ExprValue tiles = ceilDiv(queries.widen(), problem.tile[0]) * heads;
  ExprValue keyHeads = problem.keyHeads.widen();
  ExprValue packedTiles =
      ceilDiv(queries.widen() * (heads / keyHeads), problem.tile[0]) * keyHeads;
  ExprValue savesTiles = tiles * 3 >= packedTiles * 4;
  tiles = tiles * problem.batches.widen();
  ExprValue needsSplits =
      (getMultiprocessorCountForTileSelection(b, target, tiles) >= tiles * 2) &
      (estimateKeyCount(b, problem, queries, keys) >= kMinSplitKeys);
  return isDecode |
         ((keys / 2 > queries) &
          (savesTiles | needsSplits |
           createBool(op.getV().getType().getElementTypeBitWidth() == 8)));
}

Value AttentionExpander::loadRows(Value view, ValueRange origin, int64_t rows) {
  Type element = cast<ViewType>(view.getType()).getElementType();
  return LoadOp::create(
      b, RankedTensorType::get({rows, problem.paddedHeadDim}, element), view,
      origin);
}

/// Applies `kNanForMaskedRowsAttrName` to `rows`. The column `statistic` equals
/// `maskedValue` for a fully masked row.
Value AttentionExpander::fillMaskedRows(Value rows, Value statistic,
                                        double maskedValue) {
  if (!op->hasAttr(kNanForMaskedRowsAttrName))
    return rows;
  ExprValue isMasked = equals({b, statistic}, maskedValue) & (problem.keys > 0);
  return isMasked.select(
      ExprValue::createF32(b, std::numeric_limits<double>::quiet_NaN()),
      {b, rows});
}

Value AttentionExpander::truncateForView(Value view, Value rows) {
  Type type = ExprValue(b, rows).getTypeWithElement(
      cast<ViewType>(view.getType()).getElementType());
  return type == rows.getType() ? rows : arith::TruncFOp::create(b, type, rows);
}

void tilecore::storeFromRegisters(StoreOp store) {
  OpSchedule{.engine = TransferEngine::Threads, .subtile = 256}.setOn(store);
}

/// Stores `rows` at `origin`. If `end` is not null, skips the rows from `end`
/// on.
void AttentionExpander::storeRows(Value rows, Value view,
                                  SmallVector<Value> origin, ExprValue end,
                                  Value firstColumn) {
  if (end)
    view = ShrinkOp::create(b, view, origin.size() - 1, end);
  origin.push_back(firstColumn ? firstColumn : b.createI32(0));
  auto store = StoreOp::create(b, truncateForView(view, rows), view, origin);
  // Wider subtiles would cost K and V their second stage.
  if (hasWideKeys())
    setScheduleField(store, &OpSchedule::subtile, 32);
  if (problem.extractsValues)
    storeFromRegisters(store);
}

/// Like `storeRows`, for one value per row. Does nothing if `view` is null.
void AttentionExpander::storeColumn(Value column, Value view, ValueRange origin,
                                    ExprValue end) {
  if (!view)
    return;
  if (end)
    view = ShrinkOp::create(b, view, origin.size() - 1, end);
  StoreOp::create(b, ExprValue(b, column).transpose(), view, origin);
}

/// Sets the key head and the queries of a tile of adjacent queries, and returns
/// its origin in q. `firstRow` is the first row of a varlen sequence, or null.
SmallVector<Value> AttentionExpander::completeQueryRows(AttentionRows &rows,
                                                        ExprValue firstRow) {
  int64_t size = problem.tile[0];
  rows.keyHead = divideByPositive(
      b, rows.head, divideByPositive(b, problem.heads, problem.keyHeads));
  rows.query = rows.firstQuery + ExprValue::iota(b, 0, size);
  rows.lastQuery = minimum(rows.firstQuery + size, rows.queries) - 1;
  return {firstRow ? b.createI32(0) : rows.batch, rows.head,
          firstRow ? firstRow + rows.firstQuery : rows.firstQuery,
          b.createI32(0)};
}

void AttentionExpander::buildQueryTile(AttentionRows rows, ExprValue firstRow) {
  SmallVector<Value> origin = completeQueryRows(rows, firstRow);
  rows.q = loadRows(problem.q, origin, problem.tile[0]);
  origin.pop_back();
  AttentionAccumulators accumulators = buildAttentionLoop(b, problem, rows);
  auto result =
      SoftmaxFinishOp::create(b, accumulators.acc, accumulators.state);
  ExprValue end = firstRow ? firstRow + rows.queries : ExprValue();
  storeColumn(result.getLse(), lse, origin, end);
  storeRows(fillMaskedRows(result.getOut(), result.getLse(), -HUGE_VAL), out,
            origin, end);
}

void tilecore::setRoleRegisters(
    LaunchOp launch, ArrayRef<std::pair<StringRef, int64_t>> registers) {
  Builder b(launch);
  SmallVector<Attribute> roles;
  for (auto [name, count] : registers)
    roles.push_back(RoleAttr::get(b.getContext(), b.getStringAttr(name),
                                  /*warps=*/0, count));
  LaunchSchedule schedule = LaunchSchedule::get(launch);
  schedule.roles = b.getArrayAttr(roles);
  (void)schedule.setOn(launch);
}

/// With many copies for each tile, the roles that hold no scores spill with
/// their default registers.
void AttentionExpander::budgetRoles(LaunchOp launch) {
  constexpr int64_t kMaxSliceRows = 128, kMaxSegmentsWithoutSpill = 4;
  int64_t segmentSize = getSegmentSize(op, problem.tile[1]);
  int64_t segmentCount = problem.tile[1] / segmentSize;
  if (segmentSize == 1 || problem.tile[0] > kMaxSliceRows ||
      op.getV().getType().getElementTypeBitWidth() == 8)
    return;
  if (target.hasTmem() && op.getHeadDim() > kMaxQueryTileHeadDim)
    setRoleRegisters(launch, {{"load", 72}, {"mma", 128}, {"correction", 168}});
  else if (target.hasTmem() && segmentCount > 1)
    setRoleRegisters(launch, {{"load", 72}, {"mma", 72}, {"correction", 168}});
  else if (target.hasTma() && segmentCount > kMaxSegmentsWithoutSpill)
    setRoleRegisters(launch, {{"load", 72}});
}

void AttentionExpander::launchQueryTiles(const TileConfig &tile) {
  llvm::SaveAndRestore tileGuard(problem.tile, Coord(tile.m, tile.n));
  int64_t size = problem.tile[0];
  std::optional<MaskSummary> summary;
  if (!op.getMaskMod().empty() && !op.getBlockSize())
    summary.emplace(
        op.getMaskMod(),
        ArrayRef{problem.batches, problem.heads, problem.queries, problem.keys},
        problem.tile, b, problem.host);
  // The blocks of a cluster take adjacent tiles of one head, and share its
  // keys.
  int64_t clusterRows = size * tile.cluster;
  ExprValue tiles = ceilDiv(problem.queries, clusterRows);
  LaunchOp launch = b.createTiledLaunch(
      {problem.batches * problem.heads * tile.cluster, tiles}, {1, 1},
      [&](ValueRange blockIndex) {
        // The longest causal tiles start first, so that the short ones balance
        // the tail wave.
        ExprValue row(b, blockIndex[0]), index(b, blockIndex[1]);
        ExprValue head = row / tile.cluster;
        AttentionRows rows{
            .batch = divideByPositive(b, head, problem.heads),
            .head = divideByPositive<arith::RemSIOp>(b, head, problem.heads),
            .firstQuery =
                (op.getCausal() ? maximum(tiles - 1 - index, 0) : index) *
                clusterRows,
            .queries = problem.queries,
            .summary = summary ? &*summary : nullptr};
        if (tile.cluster > 1) {
          rows.clusterQueries = {
              rows.firstQuery,
              minimum(rows.firstQuery + clusterRows, rows.queries) - 1};
          rows.firstQuery = rows.firstQuery + row % tile.cluster * size;
        }
        rows.keys = getKeyCount(b, problem, rows.batch);
        buildQueryTile(rows, {});
      });
  applyTileConfig(launch, tile);
  budgetRoles(launch);
}

/// Returns `view`, or if it is fp8 a copy with the type of the result. Query
/// tiles would convert each of its elements many times.
Value AttentionExpander::widenCache(Value view, int64_t columns) {
  constexpr int64_t kRows = 32;
  Type element = op.getOut().getType().getElementType();
  auto type = cast<ViewType>(view.getType());
  // Most of a cache with lengths may be unused.
  if (type.getElementType() == element || op.getKvLengths())
    return view;
  SmallVector<Value> sizes = b.getSizes(view);
  for (Value &size : sizes)
    size = maximum({b, size}, 1);
  sizes.back() = b.createI32(columns);
  Value copy = b.allocate(getDynamicView(4, element, kVectorBytes), sizes);
  b.createTiledLaunch(sizes, {kRows, columns}, [&](ValueRange origin) {
    auto tile = RankedTensorType::get({kRows, columns}, type.getElementType());
    Value values = LoadOp::create(b, tile, view, origin);
    StoreOp::create(b,
                    DequantizeOp::create(b, tile.clone(element), values,
                                         /*scales=*/Value()),
                    copy, origin);
  });
  return copy;
}

/// Builds the launches in which a tile has adjacent queries of one head.
void AttentionExpander::launchUnpacked(ArrayRef<TileConfig> tiles) {
  if (!op.getQOffsets())
    launchSequenceChecks(b, problem);
  bool hasFp8Queries = op.getQ().getType().getElementTypeBitWidth() == 8;
  llvm::SaveAndRestore keyGuard(
      problem.k,
      hasFp8Queries ? problem.k : widenCache(problem.k, problem.paddedHeadDim));
  llvm::SaveAndRestore valueGuard(
      problem.v, viewFromFirstRow(b, problem,
                                  widenCache(problem.v, problem.valueColumns)));
  if (op.getQOffsets())
    return launchVarlen(tiles);
  ExprValue fastest =
      buildArgMin(b, llvm::map_to_vector(tiles, [&](const TileConfig &tile) {
                    return estimateTime(tile);
                  }));
  for (size_t i : llvm::seq(tiles.size()))
    b.createIf(equals(fastest, i), [&] { launchQueryTiles(tiles[i]); });
}

/// Sets the views of q, k and v, and the columns of their tiles.
void AttentionExpander::setUpOperands() {
  problem.q = problem.getOptionalView(op.getQ());
  problem.k = problem.getOptionalView(op.getK());
  problem.v = problem.getOptionalView(op.getV());
  problem.pageTable = problem.getOptionalView(op.getPageTable());
  // `tile-align-views` repacks only the views of whole operands.
  if (getSegmentSize(op, problem.tile[1]) < problem.tile[1]) {
    problem.k = buildAlignedView(b, problem.k);
    problem.v =
        op.getV() == op.getK() ? problem.k : buildAlignedView(b, problem.v);
  }

  int64_t headDim = op.getValueHeadDim();
  int64_t maxColumns = problem.extractsValues ? headDim : kMaxQueryTileHeadDim;
  if (std::max(op.getHeadDim(), headDim) > kMaxQueryTileHeadDim &&
      !target.hasAsyncMma())
    maxColumns /= 2;
  problem.valueColumns = padHeadDim(llvm::divideCeilSigned(
      headDim, llvm::divideCeilSigned(headDim, maxColumns)));
}

SmallVector<Value> AttentionExpander::run(const TileConfig &request) {
  problem.paddedHeadDim = padHeadDim(op.getHeadDim());
  problem.extractsValues = op.getV() == op.getK() && !op.getKvOffsets() &&
                           target.hasAsyncRegisterAccumulator() &&
                           op.getValueHeadDim() > kMaxQueryTileHeadDim &&
                           op.getValueHeadDim() % 128 == 0 &&
                           problem.paddedHeadDim % 64 == 0 &&
                           op.getK().getType().getElementTypeBitWidth() == 16 &&
                           getSegmentSize(op, 16) > 1;
  SmallVector<TileConfig> tiles = listTiles(request);
  problem.tile = {tiles[0].m, tiles[0].n};
  readAndCheckSizes(b, problem);
  setUpOperands();

  SmallVector<Value> results, sizes = b.getSizes(problem.q);
  for (Type type : op->getResultTypes()) {
    auto tensor = cast<RankedTensorType>(type);
    results.push_back(b.allocate(
        ViewType::getGlobal(tensor.getShape(), tensor.getElementType(),
                            tensor.getRank() - 1),
        ValueRange(sizes).take_front(tensor.getRank())));
  }
  out = results[0];
  // The launches write aligned rows. Other rows are copied from them.
  if (constexpr int64_t kVectorColumns = kVectorBytes / 2;
      op.getValueHeadDim() % kVectorColumns != 0) {
    for (Value &size : sizes)
      size = maximum({b, size}, 1);
    sizes.back() = b.createI32(
        int64_t(llvm::alignTo(op.getValueHeadDim(), kVectorColumns)));
    out = b.allocate(
        getDynamicView(4, getElementTypeOrSelf(op.getOut()), kVectorBytes),
        sizes);
  }
  lse = op.getLse() ? results[1] : Value();

  if (op.getBlockSize())
    launchBlockListChecks(b, problem);
  launchIndexChecks();

  ExprValue packsRows = shouldPackRows();
  b.createIf(equals(packsRows, 0), [&] { launchUnpacked(tiles); });
  ExprValue hasRows = minimum(problem.heads, problem.queries) > 0;
  b.createIf(packsRows & hasRows, [&] { launchSplitKv(tiles[0]); });
  if (out != results[0])
    buildCopy(b, out, results[0]);
  return results;
}

SmallVector<Value> tilecore::expandAttention(AttentionOp op, TileBuilder &b,
                                             ExpansionHost &host,
                                             const Target &target,
                                             const TileConfig &request) {
  return AttentionExpander(op, b, host, target).run(request);
}
