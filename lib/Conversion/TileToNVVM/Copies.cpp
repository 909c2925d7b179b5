//===- Copies.cpp - TMA, cp.async, matrix and TMEM accesses ---------------===//

#include "../TileToThreads/Addressing.h"
#include "../TileToThreads/Kernels.h"
#include "Lowerings.h"

#include "tilecore/Analysis/Accesses.h"
#include "tilecore/Dialect/GatherOps.h"
#include "llvm/ADT/StringExtras.h"

#include <format>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::nvvm;

Value nvvm::getTmemPointer(ThreadBuilder &b, Value address) {
  return LLVM::IntToPtrOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), kTmemSpace), address);
}

//===----------------------------------------------------------------------===//
// Between global and shared memory
//===----------------------------------------------------------------------===//

/// Returns the offset of `element` in `buffer`, before any swizzle.
static int64_t getByteOffset(ViewType buffer, Coord element) {
  return buffer.getLayout().locateElement(element)[Axis::Offset] *
         buffer.getElementBytes();
}

/// Builds `body` for the elected lane of each warp.
static void buildOnLeaderOfEachWarp(ThreadBuilder &b,
                                    function_ref<void()> body) {
  syncWarp(b);
  b.createIf(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()), body);
  // If the lanes reconverged only where a loop's values merge, ptxas would not
  // keep those values in uniform registers.
  syncWarp(b);
}

/// Calls `emit` with the shared address and the coordinates of each box in
/// slice `rank` of a copy that is split into `blocks` slices.
template <typename OpT>
static void forEachBox(ThreadBuilder &b, OpT op, Operands<OpT> in,
                       int64_t blocks, Value rank,
                       function_ref<void(Value, ValueRange)> emit) {
  ViewType view = getViewType(op.getView().getType());
  ViewType buffer = op.getBuffer().getType();
  TmaPlan plan = *planTma(view, buffer, blocks);
  Value base = in.getBuffer().front();
  Values origin;
  for (ValueRange coordinate : in.getOrigin())
    origin.push_back(coordinate.front());
  if (blocks > 1) {
    base =
        b.addBytes(base, b.apply<arith::MulIOp>(
                             rank, getByteOffset(buffer, plan.partitionStep)));
    for (auto [coordinate, step] :
         llvm::zip(llvm::reverse(origin), llvm::reverse(plan.partitionStep)))
      coordinate = b.apply<arith::AddIOp>(coordinate,
                                          b.apply<arith::MulIOp>(rank, step));
  }
  for (Coord corner : plan.boxOrigins) {
    Value address = b.addBytes(base, getByteOffset(buffer, corner));
    Values coordinates =
        gather(b.offsetOrigin(origin, corner), view.getDimsInnermostFirst());
    if (plan.packing == TmaPlan::Packing::SpreadFp4)
      coordinates.front() = b.apply<arith::MulIOp>(coordinates.front(), 2);
    emit(address, coordinates);
  }
}

static void lowerTmaLoad(ThreadBuilder &b, TmaLoadOp op,
                         Operands<TmaLoadOp> in) {
  int64_t cluster = b.kernel.resources.getCluster();
  int64_t blocks = op.getPartitionCount(cluster);
  buildOnLeader(b, [&] {
    Value sliceIndex = getClusterRank(b), mask, signal = in.getSignal().front();
    if (blocks > 1)
      mask = getClusterMask(b);
    if (blocks > 1 && op.getMulticastPairs()) {
      Value sameParityMask =
          b.apply<arith::ShLIOp>(b.createI32(0x55 & ((1 << cluster) - 1)),
                                 b.apply<arith::AndIOp>(sliceIndex, 1));
      mask = arith::TruncIOp::create(b, b.getI16Type(), sameParityMask);
      sliceIndex = b.apply<arith::ShRUIOp>(sliceIndex, 1);
    }
    // A block's own shared addresses are valid in the cluster's window.
    auto castAddressSpace = [&](Value pointer, unsigned space) -> Value {
      return LLVM::IntToPtrOp::create(
          b, LLVM::LLVMPointerType::get(b.getContext(), space),
          LLVM::PtrToIntOp::create(b, b.getI32Type(), pointer).getResult());
    };
    NVVM::CTAGroupKindAttr group;
    if (op.getPair()) {
      group = NVVM::CTAGroupKindAttr::get(b.getContext(), getCtaGroup(b));
      signal = castAddressSpace(mapToBlock(b, signal, getPairLeaderRank(b)),
                                kSharedSpace);
    }
    bool local = !mask && !group;
    forEachBox(
        b, op, in, blocks, sliceIndex,
        [&](Value address, ValueRange coordinates) {
          NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
              b, local ? address : castAddressSpace(address, kClusterSpace),
              in.getView().front(), coordinates, signal,
              /*im2colOffsets=*/ValueRange(), mask, /*l2CacheHint=*/Value(),
              NVVM::TMALoadMode::TILE, /*isCTAOnly=*/local, group,
              /*predicate=*/Value());
        });
  });
}

static void lowerTmaStore(ThreadBuilder &b, TmaStoreOp op,
                          Operands<TmaStoreOp> in) {
  auto store = [&] {
    forEachBox(
        b, op, in, op.getPartitionCount(b.warpRange.warps),
        b.getRelativeWarpIndex(), [&](Value address, ValueRange coordinates) {
          if (op.getAdd()) {
            NVVM::CpAsyncBulkTensorReduceOp::create(
                b, in.getView().front(), address, NVVM::TMAReduxKind::ADD,
                NVVM::TMAStoreMode::TILE, coordinates, /*l2CacheHint=*/Value());
            return;
          }
          NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
              b, in.getView().front(), address, coordinates,
              /*l2CacheHint=*/Value(), NVVM::TMAStoreMode::TILE,
              /*predicate=*/Value());
        });
    NVVM::CpAsyncBulkCommitGroupOp::create(b);
  };
  if (!op.getEachWarp())
    return buildOnLeader(b, store);
  buildOnLeaderOfEachWarp(b, store);
}

static void lowerTmaGather(ThreadBuilder &b, TmaGatherOp op,
                           Operands<TmaGatherOp> in) {
  constexpr int64_t kRowCount = TmaGatherOp::kRowsPerInstruction;
  ViewType buffer = op.getBuffer().getType();
  TmaPlan plan = *planTma(op.getView().getType(), buffer);
  ValueRange rows = in.getOrigin()[0];
  Value base = b.addBytes(
      in.getBuffer().front(),
      b.apply<arith::MulIOp>(b.getRelativeWarpIndex(),
                             getByteOffset(buffer, {1, 0}) * std::ssize(rows)));
  buildOnLeaderOfEachWarp(b, [&] {
    for (Coord corner : plan.boxOrigins) {
      for (int64_t row = 0; row < std::ssize(rows); row += kRowCount) {
        Values coordinates{
            b.apply<arith::AddIOp>(in.getOrigin()[1].front(), corner[1])};
        llvm::append_range(coordinates, rows.slice(row, kRowCount));
        NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
            b, b.addBytes(base, getByteOffset(buffer, {row, corner[1]})),
            in.getView().front(), coordinates, in.getSignal().front(),
            /*im2colOffsets=*/ValueRange(), /*multicastMask=*/Value(),
            /*l2CacheHint=*/Value(), NVVM::TMALoadMode::TILE_GATHER4,
            /*isCTAOnly=*/true, NVVM::CTAGroupKindAttr(),
            /*predicate=*/Value());
      }
    }
  });
}

/// Copies the vector at `offset` in `from` to `element` in `to`.
static void emitAsyncVectorCopy(ThreadBuilder &b, GlobalAddresses &from,
                                Coord offset, SharedAddresses &to,
                                Coord element) {
  // The bytes that are not read are filled with zeros.
  Value sourceBytes = b.select(from.isInBounds(offset),
                               b.createI32(kVectorBytes), b.createI32(0));
  Value source = from.getAddress(offset);
  NVVM::CpAsyncOp::create(b, to.getAddress(element), source, kVectorBytes,
                          NVVM::LoadCacheModifierKind::CG, sourceBytes);
}

static void lowerAsyncCopy(ThreadBuilder &b, AsyncCopyOp op,
                           Operands<AsyncCopyOp> in) {
  ViewType view = op.getView().getType(), buffer = op.getBuffer().getType();
  unsigned dim = *view.getContiguousTileDim();
  int64_t length = kVectorBytes / view.getElementBytes();
  Layout layout = getAsyncCopyLayout(
      buffer, dim, {b.kernel.target.warpSize, b.warpRange.warps});
  b.createIf(b.isFirstReplica(layout), [&] {
    GlobalAddresses from(b, view, in.getView(), in.getOrigin(), layout);
    SharedAddresses to(b, buffer, in.getBuffer().front(), layout);
    for (const RegisterVector &vector : groupIntoVectors(layout, dim, length))
      emitAsyncVectorCopy(b, from, vector.element, to, vector.element);
  });
}

static void lowerAsyncGather(ThreadBuilder &b, AsyncGatherOp op,
                             Operands<AsyncGatherOp> in) {
  ViewType view = op.getView().getType(), buffer = op.getBuffer().getType();
  ThreadGroup threads{b.kernel.target.warpSize, b.warpRange.warps};
  Layout layout = getAsyncCopyLayout(buffer, 1, threads),
         indexLayout = getRowIndexLayout(op, threads);
  b.createIf(b.isFirstReplica(layout), [&] {
    Value column = b.apply<arith::AddIOp>(in.getOrigin().back().front(),
                                          b.getThreadElement(layout)[1]);
    SharedAddresses to(b, buffer, in.getBuffer().front(), layout);
    for (const RegisterVector &vector :
         groupIntoVectors(layout, 1, kVectorBytes / view.getElementBytes())) {
      int64_t index =
          indexLayout.locateElement({vector.element[0], 0})[Axis::Register];
      SmallVector<ValueRange> origin;
      for (ValueRange coordinate : in.getOrigin().drop_back())
        origin.push_back(
            coordinate.slice(coordinate.size() > 1 ? index : 0, 1));
      origin.emplace_back(column);
      GlobalAddresses row(b, view, in.getView(), origin, Layout());
      emitAsyncVectorCopy(b, row, {0, vector.element[1]}, to, vector.element);
    }
  });
}

static void lowerAsyncArrive(ThreadBuilder &b, AsyncArriveOp,
                             Operands<AsyncArriveOp> in) {
  NVVM::CpAsyncMBarrierArriveOp::create(b, in.getBarrier().front(),
                                        /*noinc=*/true);
}

//===----------------------------------------------------------------------===//
// Between shared memory and registers
//===----------------------------------------------------------------------===//

/// Calls `emit` with each lane's row address and the registers of each
/// `ldmatrix` or `stmatrix`.
static void forEachMatrixGroup(
    ThreadBuilder &b, Operation *op, Value base,
    function_ref<void(Value, ArrayRef<int64_t>, NVVM::MMALayout)> emit) {
  MatrixAccess plan = *planMatrixAccess(op, b.kernel.target);
  Access access = getAccesses(op).front();
  const Layout &layout = *getLayout(getAccessedTileType(op));
  unsigned outerDim = 1 - plan.contiguousDim;
  std::map<SmallVector<Coord>, SharedAddresses> addressCache;

  for (ArrayRef<RegisterVector> remaining = plan.matrices;
       !remaining.empty();) {
    ArrayRef<RegisterVector> group = remaining.take_front(
        std::min<size_t>(llvm::bit_floor(remaining.size()), 4));
    remaining = remaining.drop_front(group.size());
    Coord corner = group.front().element;
    for (const RegisterVector &matrix : group)
      corner = {std::min(corner[0], matrix.element[0]),
                std::min(corner[1], matrix.element[1])};
    SmallVector<Coord> steps;
    SmallVector<int64_t> registers;
    for (const RegisterVector &matrix : group) {
      steps.push_back(matrix.element - corner);
      registers.append(matrix.registers);
    }

    if (!addressCache.contains(steps)) {
      // Lane l supplies the address of row l % 8 of matrix l / 8.
      std::array<Value, 2> thread =
          b.getThreadElement(layout, /*withLane=*/false);
      thread[outerDim] = b.apply<arith::AddIOp>(
          thread[outerDim], b.apply<arith::RemUIOp>(b.kernel.lane, 8));
      Value matrixIndex = b.apply<arith::DivUIOp>(b.kernel.lane, 8);
      SmallVector<Coord> threadElements;
      for (auto [index, step] : llvm::enumerate(steps)) {
        Value isSelected = b.compare(arith::CmpIPredicate::eq, matrixIndex,
                                     b.createI32(int64_t(index)));
        for (unsigned dim : {0, 1})
          thread[dim] = b.apply<arith::AddIOp>(
              thread[dim],
              b.select(isSelected, b.createI32(step[dim]), b.createI32(0)));
        for (Coord warp : getThreadElements(layout, /*withLane=*/false))
          for (int64_t row : llvm::seq<int64_t>(8))
            threadElements.push_back(warp + step + Coord::along(outerDim, row));
      }
      addressCache.try_emplace(steps, b, access.getType(), base, thread,
                               threadElements);
    }
    emit(addressCache.at(steps).getAddress(*getConstantOrigin(access.origin) +
                                           corner),
         registers,
         plan.transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row);
  }
}

static NVVM::LdStMatrixShapeAttr getMatrixShape(ThreadBuilder &b) {
  return NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8);
}

//===----------------------------------------------------------------------===//
// Between tensor memory and registers
//===----------------------------------------------------------------------===//

/// Calls `emit` with the address, the registers, the shape and the optional
/// `immHalfSplitoff` of each `tcgen05.ld` or `tcgen05.st`.
static void forEachTmemAccess(
    ThreadBuilder &b, Operation *op, Value base,
    function_ref<void(Value, ArrayRef<int64_t>, NVVM::Tcgen05LdStShape, Value)>
        emit) {
  Access access = getAccesses(op).front();
  ViewType view = access.getType();
  const Layout &memory = view.getLayout(),
               &layout = *getLayout(getAccessedTileType(op));
  TmemAccess plan =
      *planTmemAccess(layout, memory, *getConstantOrigin(access.origin),
                      view.getElementBytes());
  std::array<Value, 2> warp = b.getThreadElement(layout, /*withLane=*/false);
  for (unsigned dim : {0, 1}) {
    Value lane = b.getAxisOffset(memory, dim, Axis::TmemLane, warp[dim]);
    Value column = b.getAxisOffset(memory, dim, Axis::TmemColumn, warp[dim]);
    base = b.apply<arith::AddIOp>(base, b.apply<arith::ShLIOp>(lane, 16));
    base = b.apply<arith::AddIOp>(
        base, b.apply<arith::DivUIOp>(column, 4 / view.getElementBytes()));
  }
  using enum NVVM::Tcgen05LdStShape;
  constexpr std::array kShapes{SHAPE_32X32B, SHAPE_16X64B, SHAPE_16X128B,
                               SHAPE_16X256B, SHAPE_16X32BX2};
  Value halfOffset;
  if (plan.shape == TmemShape::S16x32bx2)
    halfOffset = arith::ConstantIntOp::create(b, plan.halfOffset, 64);
  for (const auto &[cell, registers] : plan.instructions)
    emit(getTmemPointer(b,
                        b.apply<arith::AddIOp>(base, cell[0] << 16 | cell[1])),
         registers, kShapes[static_cast<size_t>(plan.shape)], halfOffset);
}

static Type getWordsType(ThreadBuilder &b, size_t scalars, Type element) {
  int64_t words = int64_t(scalars) * getElementBytes(element) / 4;
  return words == 1 ? Type(b.getI32Type())
                    : VectorType::get(words, b.getI32Type());
}

/// Emits a `tcgen05.ld.red`, and returns its `count` values. They are fields of
/// a struct, whose last field is their maximum.
static Values emitLoadWithMaximum(ThreadBuilder &b, Value address,
                                  size_t count) {
  SmallVector<StringRef> constraints(count + 1, "=f");
  constraints.append({"r", "~{memory}"});
  Values fields = b.emitInlineAsm(
      std::format("tcgen05.ld.red.sync.aligned.32x32b.x{}.max.f32 {}, ${}, "
                  "[${}];",
                  count, formatOperandList(0, count), count, count + 1),
      llvm::join(constraints, ","),
      LLVM::PtrToIntOp::create(b, b.getI32Type(), address).getResult(),
      SmallVector<Type>(count + 1, b.getF32Type()));
  fields.pop_back();
  return fields;
}

/// Lowers a reduction for which `isComputedByLoad` is true.
static Values lowerReduce(ThreadBuilder &b, ReduceOp, Operands<ReduceOp> in) {
  llvm::SetVector<Value> loads;
  for (Value element : in.getSource())
    loads.insert(element.getDefiningOp<LLVM::ExtractValueOp>().getContainer());
  Value maximum;
  for (Value load : loads) {
    Value partial = b.unpackStruct(load).back();
    maximum = maximum ? b.apply<arith::MaxNumFOp>(maximum, partial) : partial;
  }
  return {maximum};
}

static Values lowerLoad(ThreadBuilder &b, LoadOp op, Operands<LoadOp> in) {
  Type element = op.getType().getElementType();
  Values result(getLayout(op.getType())->getExtent(Axis::Register));
  Value base = in.getView().front();
  if (op.getView().getType().isTmem()) {
    bool reduces = llvm::any_of(op->getUsers(), isComputedByLoad);
    forEachTmemAccess(b, op, base,
                      [&](Value address, ArrayRef<int64_t> registers,
                          auto shape, Value halfOffset) {
                        if (reduces)
                          return scatter(
                              emitLoadWithMaximum(b, address, registers.size()),
                              registers, result);
                        Value words = NVVM::Tcgen05LdOp::create(
                            b, getWordsType(b, registers.size(), element),
                            /*pack=*/false, shape, address, halfOffset);
                        scatter(b.unpack(words, element), registers, result);
                      });
    NVVM::Tcgen05WaitOp::create(b, NVVM::Tcgen05WaitKind::LOAD);
    return result;
  }
  forEachMatrixGroup(
      b, op, base, [&](Value address, ArrayRef<int64_t> registers, auto order) {
        size_t perWord = 4 / getElementBytes(element);
        SmallVector<Type> types(registers.size() / perWord, b.getI32Type());
        Value words = NVVM::LdMatrixOp::create(
            b, b.getStructOrType(types), address, types.size(), order,
            getMatrixShape(b), NVVM::LdStMatrixEltType::B16);
        for (auto [index, word] : llvm::enumerate(b.unpackStruct(words)))
          scatter(b.unpack(word, element),
                  registers.slice(perWord * index, perWord), result);
      });
  return result;
}

/// Returns `elements` as the operand of a `tcgen05.st`.
static Value packForTmem(ThreadBuilder &b, ValueRange elements) {
  Type element = elements.front().getType();
  Values words = b.packWords(elements);
  // LLVM 22 would merge adjacent packed words with 64-bit shifts.
  if (getElementBytes(element) < 4)
    for (Value &word : words)
      word = emitPureAsm(b, "mov.b32 $0, $1;", "=r,r", word, word.getType());
  return b.pack(words, getWordsType(b, elements.size(), element));
}

static void lowerStore(ThreadBuilder &b, StoreOp op, Operands<StoreOp> in) {
  Value base = in.getView().front();
  if (op.getView().getType().isTmem()) {
    b.createIf(b.isFirstReplica(*getLayout(op.getValue().getType())), [&] {
      forEachTmemAccess(b, op, base,
                        [&](Value address, ArrayRef<int64_t> registers,
                            auto shape, Value halfOffset) {
                          NVVM::Tcgen05StOp::create(
                              b, /*unpack=*/false, shape, address,
                              packForTmem(b, gather(in.getValue(), registers)),
                              halfOffset);
                        });
      NVVM::Tcgen05WaitOp::create(b, NVVM::Tcgen05WaitKind::STORE);
    });
    return;
  }
  forEachMatrixGroup(
      b, op, base, [&](Value address, ArrayRef<int64_t> registers, auto order) {
        NVVM::StMatrixOp::create(
            b, address, b.packWords(gather(in.getValue(), registers)), order,
            getMatrixShape(b), NVVM::LdStMatrixEltType::B16);
      });
}

void nvvm::addCopyLowerings(Lowerings &lowerings) {
  lowerings.add<TmaLoadOp>(lowerTmaLoad);
  lowerings.add<TmaStoreOp>(lowerTmaStore);
  lowerings.add<AsyncCopyOp>(lowerAsyncCopy);
  lowerings.add<TmaGatherOp>(lowerTmaGather);
  lowerings.add<AsyncGatherOp>(lowerAsyncGather);
  lowerings.add<AsyncArriveOp>(lowerAsyncArrive);
  lowerings.add<LoadOp>(lowerLoad);
  lowerings.add<StoreOp>(lowerStore);
  lowerings.add<ReduceOp>(lowerReduce);
  lowerings.legality.addDynamicallyLegalOp<ReduceOp>(
      [](Operation *op) { return !isComputedByLoad(op); });
  lowerings.legality.addDynamicallyLegalOp<LoadOp, StoreOp>([](Operation *op) {
    // Other accesses stay legal here and fail later: `tile-distribute` lowers
    // them.
    return !getLayout(getAccessedTileType(op)) ||
           (!getAccesses(op).front().getType().isTmem() &&
            !planMatrixAccess(op, *lookupTarget(op)));
  });
}
