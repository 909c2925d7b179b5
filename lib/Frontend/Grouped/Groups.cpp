//===- Groups.cpp - The offsets and row indices of grouped matmuls --------===//

#include "Groups.h"

#include "../Matmul/TileSelection.h"
#include "tilecore/Transforms/Assertions.h"
#include "tilecore/Transforms/Utils.h"

using namespace mlir;
using namespace tilecore;

ExprValue RowRange::readIndices(TileBuilder &b, Value indices,
                                ExprValue rows) const {
  return ((rows >= first) & (rows < end))
      .select(ExprValue::gather(b, indices, rows).saturateToI32(),
              rows.createConstant(kOutOfBoundsCoordinate));
}

void BlockShare::forEach(TileBuilder &b, ExprValue end,
                         function_ref<void(ExprValue)> body) const {
  auto loop = scf::ForOp::create(b, index, end, count);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  body({b, loop.getInductionVar()});
}

void BlockShare::forEachVector(TileBuilder &b, RowRange range,
                               function_ref<void(ExprValue)> body) const {
  constexpr int64_t kVectorSize = 512;
  forEach(b, ceilDiv(range.end - range.first, kVectorSize), [&](ExprValue i) {
    body(range.first + i * kVectorSize + ExprValue::iota(b, 1, kVectorSize));
  });
}

void tilecore::launchPreparation(TileBuilder &b, const Target &target,
                                 ExprValue rowCount,
                                 function_ref<void()> buildFirst,
                                 function_ref<void(BlockShare)> buildShared) {
  constexpr int64_t kRowsPerBlock = 32, kBlocksPerMultiprocessor = 3;
  ExprValue blockCount = maximum(
      minimum(ceilDiv(rowCount, kRowsPerBlock),
              getMultiprocessorCount(b, target) * kBlocksPerMultiprocessor),
      1);
  b.createTiledLaunch({blockCount + 1}, {1, 1}, [&](ValueRange blockIndex) {
    ExprValue index(b, blockIndex[0]);
    b.createIf(index < 1, buildFirst);
    b.createIf(index > 0, [&] { buildShared({index - 1, blockCount}); });
  });
}

static RowRange readClampedRange(TileBuilder &b, const Groups &groups,
                                 ExprValue firstIndex, ExprValue endIndex) {
  auto readOffset = [&](ExprValue index) {
    return minimum(ExprValue::gather(b, groups.offsets, index).saturateToI32(),
                   groups.rowCount);
  };
  // An entry past the last reads as 0.
  ExprValue first = maximum(readOffset(firstIndex), 0);
  return {first, maximum(readOffset(endIndex), first)};
}

RowRange Groups::readRows(TileBuilder &b, ExprValue index) const {
  return readClampedRange(b, *this, index, index + 1);
}

RowRange Groups::readAllRows(TileBuilder &b) const {
  return readClampedRange(b, *this, count.createConstant(0), count);
}

ExprValue Groups::sumOverGroups(
    TileBuilder &b, Coord shape,
    function_ref<ExprValue(ExprValue, ExprValue)> body) const {
  ExprValue zero = count.createConstant(0);
  auto loop = scf::ForOp::create(b, zero, count, b.createI32(kVectorSize),
                                 Value(zero.broadcastTo(shape)));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  ExprValue sum(b, loop.getRegionIterArg(0));
  ExprValue indices =
      ExprValue(b, loop.getInductionVar()) + ExprValue::iota(b, 1, kVectorSize);
  scf::YieldOp::create(b, Value(sum + body(indices, sum)));
  return {b, loop.getResult(0)};
}

void Groups::assertValidOffsets(TileBuilder &b) const {
  ExprValue zero = count.createConstant(0);
  BlockShare{zero, zero + 1}.forEachVector(
      b, {zero, count + 1}, [&](ExprValue indices) {
        auto readOffsets = [&](ExprValue entries) {
          return ExprValue::gather(b, offsets, entries).saturateToI32();
        };
        ExprValue offset = readOffsets(indices);
        assertNoViolation(
            b,
            (indices < count + 1) &
                ((offset < readOffsets(indices - 1)) | (offset > rowCount)),
            "offsets must ascend from at least 0 to at most the number of "
            "rows to group");
      });
}

void Groups::assertValidIndices(TileBuilder &b, BlockShare share, Value indices,
                                StringRef name, Value source) const {
  RowRange range = readAllRows(b);
  ExprValue sourceRows(b, b.createOrFold<DimOp>(source, 0));
  share.forEachVector(b, range, [&](ExprValue rows) {
    ExprValue index = ExprValue::gather(b, indices, rows).saturateToI32();
    assertNoViolation(
        b, (rows < range.end) & ((index < 0) | (index >= sourceRows)),
        name + " has an index that is negative or not less than "
               "the row count of the array that it indexes");
  });
}
