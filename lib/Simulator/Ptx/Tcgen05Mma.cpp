//===- Tcgen05Mma.cpp - tcgen05.mma (PTX 9.7.16.10) -----------------------===//

#include "Ptx/Decoders.h"
#include "Ptx/InstructionDescriptor.h"
#include "Ptx/SharedMatrix.h"
#include "Ptx/TensorMemory.h"

#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim::ptx {
namespace {

/// Every data path layout maps this many consecutive rows to consecutive lanes.
constexpr unsigned kGroupRows = 16;

struct MmaOperands {
  MmaKind kind;
  unsigned ctas;
  /// The number of scale factors per row; zero without block scaling.
  unsigned scales = 0;
  Address d, scaleA, scaleB;
  std::optional<Address> tensorA;
  Reg descriptorA, descriptorB, descriptor;
  std::vector<Reg> disabledLanes;
  Condition accumulates;
  int64_t inputShift = 0;
};

/// One execution, by one thread.
class Mma {
public:
  Mma(const MmaOperands &operands, Warp &warp, unsigned issuer);

  void run();

private:
  uint32_t getLane(TensorAddress base, unsigned row) const;
  void readShared(Reg descriptor, bool isMnMajor, Block &block, unsigned count,
                  MatrixOperand &matrix, unsigned toRow);
  void readTensorA(Block &block, TensorAddress base, MatrixOperand &a);
  void readScales(Block &block, MatrixOperand &matrix, bool isB);
  std::vector<uint32_t *> accessResult(Block &block);
  void multiply(Block &block, const MatrixOperand &a, const MatrixOperand &b);

  const MmaOperands &operands;
  Warp &warp;
  unsigned issuer;
  InstructionDescriptor shape;
  TensorAddress d;
  /// The row count of A and D in each block.
  unsigned rows;
  Accessor reader, writer;
};

} // namespace

Mma::Mma(const MmaOperands &operands, Warp &warp, unsigned issuer)
    : operands(operands), warp(warp), issuer(issuer),
      shape(warp, warp.read(operands.descriptor, issuer), operands.kind,
            operands.ctas, operands.scales),
      d(operands.d.read(warp, issuer)), rows(shape.m / operands.ctas),
      reader(getTensorCoreAccessor(warp, issuer, false)),
      writer(getTensorCoreAccessor(warp, issuer, true)) {
  writer.readsData = operands.accumulates.read(warp, issuer);
  // Two MMAs are pipelined only if they have the same accumulator and shape.
  uint64_t key = uint64_t{shape.m} << 48 | uint64_t{shape.n} << 32 |
                 d.lane << 16 | d.column;
  std::vector<uint64_t> &keys = warp.block.tensorMemory.accumulators;
  if (!llvm::is_contained(keys, key))
    keys.push_back(key);
  reader.access.tag = writer.access.tag =
      (llvm::find(keys, key) - keys.begin()) % Access::kScaleRead;
}

uint32_t Mma::getLane(TensorAddress base, unsigned row) const {
  bool usesHalf = shape.m == 64;
  if (base.lane != d.lane || (d.lane && (!usesHalf || d.lane != 16)))
    warp.fail("misaligned",
              formatText("A and D must both start at lane 0, or at lane 16 if "
                         "M is 64, but one starts at lane {0}",
                         base.lane));
  return base.lane + (usesHalf ? row / 16 * 32 + row % 16 : row);
}

void Mma::readShared(Reg descriptor, bool isMnMajor, Block &block,
                     unsigned count, MatrixOperand &matrix, unsigned toRow) {
  SharedMatrix(warp, warp.read(descriptor, issuer),
               SharedMatrix::Generation::Tcgen05, isMnMajor)
      .read(block, reader, 0, count, shape.k / 2, matrix, toRow);
  warp.addCount(Counter::SharedRead, uint64_t{32} * count);
}

void Mma::readTensorA(Block &block, TensorAddress base, MatrixOperand &a) {
  constexpr unsigned kColumns = 8;
  unsigned perCell = shape.k / kColumns;
  if (shape.a.isMnMajor || perCell * a.format.bits != 32)
    warp.fail("descriptor",
              "A in tensor memory must be K-major, and its 4- and 6-bit types "
              "are supported only in the fp4 kinds");
  bool isReplicated = operands.ctas == 2 && rows == 64;
  for (unsigned column = 0; column < kColumns; ++column) {
    for (unsigned row = 0; row < rows; row += kGroupRows) {
      uint32_t lane = getLane(base, row);
      const uint32_t *cells =
          accessTensor(block, reader, lane, kGroupRows, base.column + column);
      if (isReplicated &&
          !std::equal(cells, cells + kGroupRows,
                      accessTensor(block, reader, lane + 64, kGroupRows,
                                   base.column + column)))
        warp.fail("replication",
                  "lanes 64 to 127 of A must repeat lanes 0 to 63");
      for (unsigned index = 0; index < kGroupRows * perCell; ++index)
        a.at(row + index % kGroupRows, column * perCell + index / kGroupRows) =
            cells[index % kGroupRows] >> (index / kGroupRows * a.format.bits);
    }
  }
}

/// Row r is in lane r % 32 of each quarter of the lanes, and in column r / 32.
void Mma::readScales(Block &block, MatrixOperand &matrix, bool isB) {
  // CUTLASS leaves a copy of the scale id in the top two bits.
  TensorAddress base(
      (isB ? operands.scaleB : operands.scaleA).read(warp, issuer) &
      getLowMask(warp.isStrict() ? 32 : 30));
  unsigned firstByte = (isB ? shape.b : shape.a).scaleByte;
  auto mask =
      static_cast<uint32_t>(getLowMask(8 * operands.scales) << 8 * firstByte);
  Accessor scaleReader = reader;
  scaleReader.access.tag = Access::kScaleRead;
  matrix.scales.resize(size_t{operands.scales} * matrix.rows);
  for (unsigned row = 0; row < matrix.rows; row += 32) {
    unsigned count = std::min(32U, matrix.rows - row);
    auto access = [&](unsigned lane) {
      return accessTensor(block, scaleReader, base.lane + lane, count,
                          base.column + row / 32);
    };
    // A quarter of the lanes needs the scales of its own rows of A, and all of
    // B.
    const uint32_t *cells = access(isB ? 0 : row);
    for (unsigned lane = 32; isB && lane < TensorMemory::kLanes; lane += 32)
      if (!std::equal(
              cells, cells + count, access(lane),
              [&](uint32_t x, uint32_t y) { return !((x ^ y) & mask); }))
        warp.fail("replication", "the scales of B must be the same in all four "
                                 "quarters of the lanes");
    for (unsigned index = 0; index < count * operands.scales; ++index)
      matrix.scales[index / count * matrix.rows + row + index % count] =
          decodeFloat(cells[index % count] >> 8 * (firstByte + index / count),
                      shape.scale);
  }
}

/// Checks the access to D, and returns its groups of `kGroupRows` rows in
/// column-major order.
std::vector<uint32_t *> Mma::accessResult(Block &block) {
  // With 64 rows per CTA of a pair, the upper half of N is in lanes 64 to 127.
  unsigned width = operands.ctas == 2 && rows == 64 ? shape.n / 2 : shape.n;
  std::vector<uint32_t *> rowGroups;
  rowGroups.reserve(size_t{shape.n} * rows / kGroupRows);
  for (unsigned n = 0; n < shape.n; ++n)
    for (unsigned row = 0; row < rows; row += kGroupRows)
      rowGroups.push_back(accessTensor(block, writer,
                                       getLane(d, row) + n / width * 64,
                                       kGroupRows, d.column + n % width));
  return rowGroups;
}

void Mma::multiply(Block &block, const MatrixOperand &a,
                   const MatrixOperand &b) {
  std::vector<uint32_t *> rowGroups = accessResult(block);
  std::vector<uint32_t> accumulators(rowGroups.size() * kGroupRows);
  for (size_t i = 0; writer.readsData && i < rowGroups.size(); ++i)
    std::copy_n(rowGroups[i], kGroupRows, &accumulators[i * kGroupRows]);
  for (size_t i = 0; operands.inputShift && i < accumulators.size(); ++i)
    accumulators[i] =
        encodeFloat(decodeFloat(accumulators[i], shape.result) *
                        getPowerOfTwo(static_cast<int>(-operands.inputShift)),
                    shape.result, Rounding::Zero);
  AccumulationModel accumulation{25, shape.k, Rounding::Zero, shape.saturate};
  if (operands.kind == MmaKind::I8 || operands.kind >= MmaKind::Mxf4)
    accumulation.fractionBits = 0;
  multiplyAccumulate(b, a, shape.result, accumulation, accumulators);

  size_t firstWord = operands.ctas == 2 ? block.rank % 2 * 4 : 0;
  for (size_t i = 0; i < rowGroups.size(); ++i) {
    size_t lane =
        (rowGroups[i] - block.tensorMemory.cells.data()) % TensorMemory::kLanes;
    uint64_t disabled =
        operands.disabledLanes.empty()
            ? 0
            : warp.read(operands.disabledLanes[firstWord + lane / 32],
                        issuer) >>
                  lane % 32;
    if (!disabled)
      std::copy_n(&accumulators[i * kGroupRows], kGroupRows, rowGroups[i]);
    else
      for (unsigned row : SetBits(~disabled & getLowMask(kGroupRows)))
        rowGroups[i][row] = accumulators[i * kGroupRows + row];
  }
}

void Mma::run() {
  if (Observer *observer = warp.launch.observer) {
    unsigned sharedRows =
        shape.n / operands.ctas + (operands.tensorA ? 0 : rows);
    return observer->recordTensorMma(
        {rows, shape.n, operands.ctas, 32 * sharedRows});
  }
  llvm::SmallVector<Block *, 2> blocks = getGroupBlocks(warp, operands.ctas);
  MatrixOperand b(shape.b.format, shape.n, shape.k);
  b.negate = shape.b.negate;
  unsigned columnsPerBlock = shape.n / operands.ctas;
  for (unsigned i = 0; i < blocks.size(); ++i)
    readShared(operands.descriptorB, shape.b.isMnMajor, *blocks[i],
               columnsPerBlock, b, i * columnsPerBlock);
  for (Block *block : blocks) {
    MatrixOperand a(shape.a.format, rows, shape.k);
    a.negate = shape.a.negate;
    if (operands.tensorA)
      readTensorA(*block, TensorAddress(operands.tensorA->read(warp, issuer)),
                  a);
    else
      readShared(operands.descriptorA, shape.a.isMnMajor, *block, rows, a, 0);
    if (operands.scales) {
      readScales(*block, a, false);
      readScales(*block, b, true);
    }
    multiply(*block, a, b);
  }
  warp.countMma({shape.m, shape.n, shape.k});
}

static unsigned takeScaleCount(Statement &statement, MmaKind kind) {
  statement.requireQualifier("block_scale");
  unsigned defaultCount = kind == MmaKind::Mxf8f6f4 ? 1 : 2;
  std::optional<unsigned> choice =
      statement.takeAny({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X",
                         "block16", "block32"});
  unsigned count = std::array{1U, 2U, 4U, 4U, defaultCount}[choice.value_or(4)];
  if (count != defaultCount && (kind != MmaKind::Mxf4nvf4 || count != 4))
    statement.fail(formatText(
        "the scale vector size must be {0}{1} for this .kind, but is {2}",
        defaultCount, kind == MmaKind::Mxf4nvf4 ? " or 4" : "", count));
  return count;
}

Action decodeTcgen05Mma(Statement &statement, unsigned ctas) {
  if (statement.hasQualifier("sp") || statement.hasQualifier("ws"))
    statement.fail("the sparse and weight-stationary forms are unsupported");
  // The collector buffer is only a cache.
  statement.takePrefixed("collector::a::");
  MmaOperands operands{
      static_cast<MmaKind>(statement.takeOne(
          {"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8",
           "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"})),
      ctas};
  operands.d = statement.takeAddress(Space::Generic);
  if (statement.peekOperand().kind == Operand::Kind::Address)
    operands.tensorA = statement.takeAddress(Space::Generic);
  else
    operands.descriptorA = statement.takeSource(kU64);
  operands.descriptorB = statement.takeSource(kU64);
  operands.descriptor = statement.takeSource();
  if (isBlockScaled(operands.kind)) {
    operands.scales = takeScaleCount(statement, operands.kind);
    operands.scaleA = statement.takeAddress(Space::Generic);
    operands.scaleB = statement.takeAddress(Space::Generic);
  } else if (statement.peekOperand().kind == Operand::Kind::Vector) {
    operands.disabledLanes = statement.takeSources(size_t{4} * ctas);
  }
  operands.accumulates = statement.takeCondition();
  if (statement.hasOperand() && operands.kind <= MmaKind::Tf32)
    operands.inputShift = statement.takeImmediate();
  if (operands.inputShift < 0 || operands.inputShift > 15)
    statement.fail(formatText("scale-input-d must be in [0, 15], but is {0}",
                              operands.inputShift));
  return forEachLane([operands](Warp &warp, unsigned lane) {
    warp.tensorCore.issue(LaneMask{1} << lane);
    Mma(operands, warp, lane).run();
  });
}

} // namespace tilecore::sim::ptx
