//===- BulkCopy.cpp - Bulk and tensor copies (TMA) ------------------------===//
//
// PTX 5.5, 9.7.9.25.4 and 9.7.9.27. Every copy is first split into 16-byte
// chunks of shared memory.
//
//===----------------------------------------------------------------------===//

#include "Engine/Mbarrier.h"
#include "Ptx/Decoders.h"
#include "Ptx/TensorMap.h"

namespace tilecore::sim::ptx {
namespace {

constexpr uint32_t kChunkBytes = 16;
using ChunkData = std::array<std::byte, kChunkBytes>;

struct Chunk {
  uint32_t shared;
  /// The number of bytes that are within the tensor's bounds.
  uint32_t inBoundsBytes;
  uint64_t global;
};

/// The chunks of one execution of a copy.
struct CopyPlan {
  std::vector<Chunk> chunks;
  /// The chunk size in global memory; less than 16 for padded types.
  uint32_t chunkBytes = kChunkBytes;
  Format format;
  bool fillsNan = false;
  /// The timing model needs only the addresses of most copies.
  bool omitsData = false;
  /// Whether a reduction flushes subnormals to zero.
  bool flushes = false;
};

struct BulkCopy {
  void run(Warp &warp, unsigned lane) const;
  CopyPlan planNonTensor(Warp &warp, unsigned lane, uint32_t base) const;
  CopyPlan planTensor(Warp &warp, unsigned lane, uint32_t base) const;
  TensorMap readTensorMap(Warp &warp, unsigned lane) const;
  Mbarrier &findMbarrier(Warp &warp, unsigned lane, Block &target) const;
  std::vector<ChunkData> fetchChunks(Accessor &reader,
                                     const CopyPlan &plan) const;
  void loadChunks(Warp &warp, unsigned lane, Block &target,
                  const CopyPlan &plan) const;
  void storeChunks(Warp &warp, unsigned lane, const CopyPlan &plan) const;
  void writeChunk(const CopyPlan &plan, std::byte *to, const std::byte *from,
                  unsigned bytes) const;

  bool isStore = false;
  /// Whether the target has the 4- and 6-bit types.
  bool hasSubByteTypes = false;
  /// `other` is the operand opposite `shared`: global memory, a tensor map, or
  /// this block's shared memory for a copy to another block.
  Address shared, other, mbarrier;
  Reg size;
  /// The tensor rank, or zero for a non-tensor copy.
  unsigned rank = 0;
  std::vector<Reg> coordinates;
  /// True for `.tile::gather4` and `.tile::scatter4`.
  bool isGatherOrScatter = false;
  std::optional<Reg> blockMask;
  /// The mbarrier may be in the peer of the block that receives the data.
  bool signalsPair = false;
  std::optional<AtomicOp> reduction;
  /// The element type of a non-tensor reduction.
  Format type;
  MemoryScope reductionScope = MemoryScope::Device;
};

} // namespace

CopyPlan BulkCopy::planNonTensor(Warp &warp, unsigned lane,
                                 uint32_t base) const {
  uint64_t address = other.read(warp, lane);
  uint32_t bytes = warp.read(size, lane);
  checkAlignment(warp, address | base | bytes, kChunkBytes,
                 "each address and the size of a bulk copy");
  warp.block.checkShared(warp, base, bytes);
  CopyPlan plan{.format = type};
  for (uint32_t at = 0; at < bytes; at += kChunkBytes)
    plan.chunks.push_back({base + at, kChunkBytes, address + at});
  return plan;
}

TensorMap BulkCopy::readTensorMap(Warp &warp, unsigned lane) const {
  uint64_t address = other.read(warp, lane) + getWindow(other.space);
  if (classifyAddress(address) == Space::SharedCluster)
    warp.fail("descriptor", "a tensor map cannot be used from shared memory");
  auto map = loadBytes<TensorMap>(
      MemoryPort(warp, false, alignof(TensorMap))
          .read(lane, Space::Generic, address, sizeof(TensorMap)));
  std::optional<std::string> error = map.findError();
  if (!error && map.getRank() != rank)
    error = formatText("its rank is {0}, but the instruction's is {1}",
                       map.getRank(), rank);
  if (!error && isGatherOrScatter && map.box[1] != 1)
    error =
        formatText("box size 1 must be 1 for gather4 and scatter4, but is {0}",
                   map.box[1]);
  if (!error && map.getFormat().bits < 8 &&
      (!hasSubByteTypes || reduction || (isStore && map.isPadded())))
    error = "4- and 6-bit types require sm_100 and do not support reductions, "
            "and the padded ones can only be loaded";
  if (!error && reduction && !isReductionDefined(*reduction, map.getFormat()))
    error = formatText("the reduction is not defined for element type {0}",
                       unsigned{map.type});
  if (error)
    warp.fail("descriptor", "illegal tensor map: " + *error);
  return map;
}

static int64_t getSize(const TensorMap &map, unsigned dimension) {
  return int64_t{map.sizes[dimension] - 1} + 1;
}

/// Adds the chunks of one box row to `plan`. `start` is its first inner
/// coordinate, and `address` is empty if the row is out of bounds.
static void planRow(const TensorMap &map, int64_t start,
                    std::optional<uint64_t> address, uint32_t shared,
                    CopyPlan &plan) {
  int64_t perChunk = map.getChunkElements();
  int64_t bits = plan.format.bits;
  Swizzle swizzle = map.getSwizzle();
  for (int64_t x = start; x < start + map.box[0]; x += perChunk) {
    int64_t inBoundsBytes =
        address && x >= 0
            ? std::clamp<int64_t>(getSize(map, 0) - x, 0, perChunk)
            : 0;
    plan.chunks.push_back(
        {swizzle.apply(shared),
         static_cast<uint32_t>((inBoundsBytes * bits + 7) / 8),
         address.value_or(0) + x * bits / 8});
    shared += kChunkBytes;
  }
}

CopyPlan BulkCopy::planTensor(Warp &warp, unsigned lane, uint32_t base) const {
  TensorMap map = readTensorMap(warp, lane);
  CopyPlan plan{.format = map.getFormat(),
                .fillsNan = map.fill != 0,
                .flushes = map.isFlushing()};
  plan.chunkBytes = map.getChunkElements() * plan.format.bits / 8;
  std::array<int64_t, 5> start{};
  for (size_t i = 0; i < coordinates.size(); ++i) {
    start[i] = static_cast<int32_t>(warp.read(coordinates[i], lane));
    if (isStore && start[i] < 0)
      warp.fail(
          "out-of-bounds",
          formatText(
              "a tensor store cannot start at the negative coordinate {0}",
              start[i]));
  }
  checkAlignment(warp, base, 128, "the shared address of a tensor copy");
  checkAlignment(warp, start[0] * plan.format.bits / 8, 16,
                 "the inner coordinate of a tensor copy");
  if (map.isPadded() && start[0] % 128)
    warp.fail("misaligned", formatText("the inner coordinate of a padded type "
                                       "must be a multiple of 128, but is {0}",
                                       start[0]));

  auto countSteps = [&](unsigned i) {
    return (map.box[i] + map.elementStrides[i] - 1) / map.elementStrides[i];
  };
  uint64_t rows = isGatherOrScatter ? 4 : 1;
  for (unsigned i = 1; i < rank; ++i)
    rows *= countSteps(i);
  // Rows narrower than the swizzle are padded to its width.
  uint32_t pitch = std::max(map.box[0] / map.getChunkElements() * kChunkBytes,
                            map.getSwizzle().width);
  warp.block.checkShared(warp, base,
                         std::min<uint64_t>((rows - 1) * pitch, 1U << 30));
  for (uint32_t row = 0; row < rows; ++row) {
    std::optional<uint64_t> address = map.address;
    for (uint32_t i = 1, rest = row; i < rank && address; ++i) {
      int64_t at = isGatherOrScatter
                       ? start[1 + row]
                       : start[i] + int64_t{rest % countSteps(i)} *
                                        map.elementStrides[i];
      rest /= countSteps(i);
      *address += at * map.strides[i - 1];
      if (at < 0 || at >= getSize(map, i))
        address.reset();
    }
    planRow(map, start[0], address, base + row * pitch, plan);
  }
  return plan;
}

Mbarrier &BulkCopy::findMbarrier(Warp &warp, unsigned lane,
                                 Block &target) const {
  SharedAddress address = locateShared(warp, mbarrier, lane);
  unsigned mbarrierRank = address.block->rank;
  unsigned rank =
      signalsPair ? (target.rank & ~1U) | (mbarrierRank & 1) : target.rank;
  if (!blockMask && rank != mbarrierRank)
    warp.fail("barrier",
              formatText("the destination is in the block of rank {0}, but the "
                         "mbarrier is in the block of rank {1}",
                         target.rank, mbarrierRank));
  return Mbarrier::find(warp, {&getBlockOfRank(warp, rank), address.offset},
                        true);
}

std::vector<ChunkData> BulkCopy::fetchChunks(Accessor &reader,
                                             const CopyPlan &plan) const {
  ChunkData fill{};
  for (size_t i = 0; plan.fillsNan && i < kChunkBytes; ++i)
    fill[i] = i % 2 ? std::byte{0x7F} : std::byte{0xF7};
  // Padding is undefined.
  std::fill(fill.begin() + plan.chunkBytes, fill.end(), std::byte{0xFF});
  std::vector<ChunkData> data(plan.chunks.size(), fill);
  if (!rank && other.space != Space::Global)
    return data;
  const std::byte *from = nullptr;
  for (size_t i = 0, runEnd = 0; i < data.size(); ++i) {
    const Chunk &chunk = plan.chunks[i];
    if (!chunk.inBoundsBytes)
      continue;
    // Chunks that are contiguous in global memory are checked as one access.
    if (i >= runEnd) {
      uint64_t end = chunk.global;
      for (runEnd = i;
           runEnd < data.size() && plan.chunks[runEnd].global == end; ++runEnd)
        end += plan.chunks[runEnd].inBoundsBytes;
      from = readGlobal(reader, chunk.global, end - chunk.global);
    }
    std::memcpy(data[i].data(), from, chunk.inBoundsBytes);
    from += chunk.inBoundsBytes;
    for (unsigned at = 0; plan.format == kTf32 && at < chunk.inBoundsBytes;
         at += 4) {
      uint32_t rounded = encodeFloat(loadBytes<float>(&data[i][at]), kTf32);
      std::memcpy(&data[i][at], &rounded, sizeof(rounded));
    }
  }
  return data;
}

void BulkCopy::writeChunk(const CopyPlan &plan, std::byte *to,
                          const std::byte *from, unsigned bytes) const {
  if (!reduction) {
    std::memcpy(to, from, bytes);
    return;
  }
  Format type = plan.format == kTf32 ? kF32 : plan.format;
  reduceBytes(getAtomicUpdate(*reduction, type, false, plan.flushes),
              (type.bits + 7) / 8, to, from, bytes);
}

void BulkCopy::loadChunks(Warp &warp, unsigned lane, Block &target,
                          const CopyPlan &plan) const {
  Mbarrier &barrier = findMbarrier(warp, lane, target);
  LaneMask issuer = LaneMask{1} << lane;
  Accessor writer = barrier.getCopyAccessor(warp, issuer, Unit::BulkCopy, true);
  Accessor reader =
      barrier.getCopyAccessor(warp, issuer, Unit::BulkCopy, false);
  writer.readsData = writer.access.isStrong = reduction.has_value();
  writer.needsFenceAfterReads = warp.isStrict();
  reader.access.tag = lane;
  std::vector<ChunkData> data;
  if (!plan.omitsData)
    data = fetchChunks(reader, plan);
  for (size_t i = 0; i < data.size(); ++i) {
    const std::byte *from = data[i].data();
    if (!rank && other.space != Space::Global)
      from = warp.block.accessShared(
          reader, locateShared(warp, other.space, plan.chunks[i].global).offset,
          kChunkBytes);
    writeChunk(plan,
               target.accessShared(writer, plan.chunks[i].shared, kChunkBytes),
               from, kChunkBytes);
  }
  warp.addCount(Counter::SharedWritten, data.size() * kChunkBytes);
  barrier.scheduleCompleteTx(writer, plan.chunks.size() * plan.chunkBytes);
}

void BulkCopy::storeChunks(Warp &warp, unsigned lane,
                           const CopyPlan &plan) const {
  LaneMask issuer = LaneMask{1} << lane;
  Accessor reader(warp, issuer, false, Unit::BulkCopy,
                  warp.getAgent(warp.bulkCopies),
                  warp.bulkCopies.issue(issuer));
  Accessor writer(warp, issuer, true, Unit::BulkCopy,
                  warp.getAgent(warp.bulkWrites),
                  warp.bulkWrites.issue(issuer));
  writer.access.tag = lane;
  writer.readsData = reduction.has_value();
  if (reduction)
    writer.setSemantics(Semantics{.scope = reductionScope});
  for (const Chunk &chunk : plan.chunks) {
    if (!chunk.inBoundsBytes || plan.omitsData)
      continue;
    // The hardware writes whole chunks, even past the end of a row.
    const std::byte *from =
        warp.block.accessShared(reader, chunk.shared, chunk.inBoundsBytes);
    if (reduction)
      checkGlobalRead(warp, chunk.global, chunk.inBoundsBytes);
    writeChunk(plan,
               writeGlobal(writer, chunk.global, plan.chunkBytes,
                           reduction ? nullptr : from),
               from, plan.chunkBytes);
    warp.addCount(Counter::SharedRead, kChunkBytes);
  }
  warp.recordProgress();
}

/// Reports each contiguous range of global memory. None is a write, since no
/// data moves.
static void reportAccesses(Observer &observer, const CopyPlan &plan) {
  uint64_t begin = 0, end = 0;
  for (const Chunk &chunk : plan.chunks) {
    if (chunk.global != end) {
      observer.recordGlobalAccess(begin, end - begin, /*isWrite=*/false);
      begin = chunk.global;
    }
    end = chunk.global + chunk.inBoundsBytes;
  }
  observer.recordGlobalAccess(begin, end - begin, /*isWrite=*/false);
}

void BulkCopy::run(Warp &warp, unsigned lane) const {
  auto [block, base] = locateShared(warp, shared, lane);
  CopyPlan plan =
      rank ? planTensor(warp, lane, base) : planNonTensor(warp, lane, base);
  // Wider integers may be indices.
  plan.omitsData = warp.launch.observer && rank &&
                   (plan.format.isFloat() || plan.format.bits < 32);
  if (plan.omitsData)
    reportAccesses(*warp.launch.observer, plan);
  if (isStore)
    return storeChunks(warp, lane, plan);
  uint64_t targets =
      blockMask ? warp.read(*blockMask, lane) & 0xFFFF : 1U << block->rank;
  for (unsigned target : SetBits(targets))
    loadChunks(warp, lane, getBlockOfRank(warp, target), plan);
}

static void takeOtherOperand(Statement &statement, BulkCopy &copy,
                             Space space) {
  const Operand &operand = statement.peekOperand();
  copy.other = statement.takeAddress(copy.rank ? Space::Generic : space);
  size_t count = copy.isGatherOrScatter ? 5 : copy.rank;
  if (operand.elements.size() != count ||
      (copy.isGatherOrScatter && copy.rank != 2))
    statement.fail(formatText("expected {0} coordinates, but found {1} "
                              "(gather4 and scatter4 also require .2d)",
                              count, operand.elements.size()));
  for (const Operand &coordinate : operand.elements)
    copy.coordinates.push_back(statement.getSource(coordinate, kS32));
}

static void takeReduction(Statement &statement, BulkCopy &copy) {
  copy.reduction = takeAtomicOp(statement);
  statement.program.hasGlobalAtomics = true;
  if (copy.isGatherOrScatter)
    statement.fail("a reduction cannot be combined with gather4 or scatter4");
  if (copy.rank)
    return;
  copy.type = statement.takeType().format;
  statement.takeQualifier("noftz");
  copy.reductionScope =
      statement.takeSemantics({.scope = MemoryScope::Device}).scope;
  if (!isReductionDefined(*copy.reduction, copy.type))
    statement.fail("the operation is not defined for the type");
}

/// Consumes `.tile::gather4` or `.tile::scatter4`, whichever the direction of
/// the copy allows, and returns true if it is present.
static bool takeGatherOrScatter(Statement &statement) {
  std::optional<unsigned> mode =
      statement.takeAny({"tile", "tile::gather4", "tile::scatter4"});
  if (mode.value_or(0) == 0)
    return false;
  statement.requireTarget(100);
  bool isScatter = mode == 2U;
  if (isScatter != statement.hasQualifier("bulk_group"))
    statement.fail(isScatter ? "scatter4 requires a store to global memory"
                             : "gather4 requires a load from global memory");
  if (!statement.target.isSpecific &&
      (isScatter || !statement.hasQualifier("shared::cta")))
    statement.fail(formatText("requires a target such as sm_100a or sm_103a, "
                              "but the target is sm_{0}, which has only "
                              "gather4 to .shared::cta",
                              statement.target.version));
  return true;
}

Action decodeBulkCopy(Statement &statement, bool isReduction) {
  BulkCopy copy{.hasSubByteTypes = statement.target.version >= 100};
  statement.dropCacheHints();
  if (statement.takeQualifier("tensor")) {
    copy.rank = 1 + statement.takeOne({"1d", "2d", "3d", "4d", "5d"});
    copy.isGatherOrScatter = takeGatherOrScatter(statement);
  }
  if (statement.takeQualifier("prefetch")) {
    statement.requireQualifier("L2");
    statement.requireQualifier("global");
    takeOtherOperand(statement, copy, Space::Global);
    copy.size = copy.rank ? Reg{} : statement.takeSource();
    return makeNop();
  }
  if (isReduction)
    takeReduction(statement, copy);
  Space to = statement.takeSpace().value_or(Space::Generic);
  Space from = statement.takeSpace().value_or(Space::Generic);
  copy.isStore =
      statement.takeOne({"mbarrier::complete_tx::bytes", "bulk_group"});
  if (copy.isStore != (to == Space::Global) || to == Space::Generic ||
      from == Space::Generic || (copy.isStore && from != Space::Shared))
    statement.fail(
        "the state spaces and the completion mechanism do not match");
  if (copy.isStore)
    takeOtherOperand(statement, copy, to);
  copy.shared = statement.takeAddress(copy.isStore ? from : to);
  if (!copy.isStore)
    takeOtherOperand(statement, copy, from);
  if (!copy.rank)
    copy.size = statement.takeSource();
  if (!copy.isStore) {
    copy.signalsPair =
        statement.takeAny({"cta_group::1", "cta_group::2"}) == 1U;
    copy.mbarrier =
        statement.takeAddress(copy.signalsPair ? Space::SharedCluster : to);
    if (statement.takeQualifier("multicast::cluster"))
      copy.blockMask = statement.takeSource();
  }
  return forEachLane(
      [copy](Warp &warp, unsigned lane) { copy.run(warp, lane); });
}

} // namespace tilecore::sim::ptx
