//===- DistributeMemory.cpp - Per-thread loads and stores -----------------===//

#include "../TileToROCDL/BufferAccesses.h"
#include "GlobalAccess.h"
#include "Kernels.h"

#include "tilecore/Analysis/Accesses.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// The per-thread instructions that implement a load or a store.
struct AccessPlan {
  SmallVector<RegisterVector> vectors;
  /// The constant part of a shared memory origin, and which dimensions are
  /// dynamic.
  Coord origin;
  std::array<bool, 2> isDynamic{};
  Type type;
  unsigned alignment = 0;
  bool usesBuffer = false;
  /// For a buffer access, whether the kernel writes its view.
  bool isViewWritten = false;
  /// The dimensions in which a buffer load checks the whole tile's bounds.
  SmallVector<unsigned> uniformDims;
};
using AccessPlans = DenseMap<Operation *, AccessPlan>;
} // namespace

/// Returns true if the global `access`, of `vectorCount` instructions, should
/// use a buffer resource. That needs a second path for large strides, whose
/// compile time only a loop or a long sequence of stores justifies.
static bool shouldUseBuffer(const Access &access, size_t vectorCount) {
  constexpr size_t kMinStoreCount = 4;
  auto isLoadInLoop = [](const Access &other) {
    return !other.isWrite && other.getOp()->getParentOfType<scf::ForOp>();
  };
  if (!access.isWrite)
    return isLoadInLoop(access);
  // LLVM's alias analysis does not order accesses through different resources.
  return vectorCount >= kMinStoreCount &&
         llvm::none_of(
             findAccesses(access.getOp()->getParentOfType<func::FuncOp>(),
                          access.getView()),
             [&](const Access &other) {
               return other.getOp() != access.getOp() &&
                      (other.isWrite || isLoadInLoop(other));
             });
}

/// Returns the dimensions along which the loop around the load `access` moves
/// it. If only the whole tile is checked along those, the lanes' offsets are
/// loop-invariant, but each of the `vectorCount` may take a register.
static SmallVector<unsigned> findUniformDims(const Access &access,
                                             size_t vectorCount) {
  constexpr size_t kMaxVectorCount = 8;
  auto loop = access.getOp()->getParentOfType<scf::ForOp>();
  SmallVector<unsigned> dims;
  if (access.isWrite || vectorCount > kMaxVectorCount)
    return dims;
  for (auto [dim, coordinate] : llvm::enumerate(access.origin))
    if (dependsOn(coordinate, loop.getInductionVar()))
      dims.push_back(dim);
  return dims;
}

static AccessPlan planAccess(Operation *op, const Target &target) {
  Access access = getAccesses(op).front();
  ViewType view = access.getType();
  const Layout &registers = *getLayout(getAccessedTileType(op));
  int64_t bytes = view.getElementBytes();
  AccessPlan plan;
  VectorAccess vector;
  if (view.isShared()) {
    // A masked coordinate is a multiple of whatever divides its mask.
    Coord maxOrigin;
    for (unsigned dim : {0, 1}) {
      auto masked = access.origin[dim].getDefiningOp<arith::AndIOp>();
      plan.isDynamic[dim] = !getConstantIntValue(access.origin[dim]);
      maxOrigin[dim] = *getConstantIntValue(masked ? Value(masked.getRhs())
                                                   : access.origin[dim]);
      plan.origin[dim] = masked ? 0 : maxOrigin[dim];
    }
    vector = planVectorAccess(registers, view.getLayout(), maxOrigin, bytes);
  } else if (view.isAligned()) {
    vector.dim = view.getContiguousTileDim().value_or(1);
    vector.length = std::gcd(registers.getThreadVectorWidth(vector.dim),
                             getAlignedVectorWidth(access));
  }
  plan.vectors = groupIntoVectors(registers, vector.dim, vector.length);
  plan.alignment = vector.length * bytes;
  plan.usesBuffer = target.bufferFlags != 0 && view.isGlobal() &&
                    shouldUseBuffer(access, plan.vectors.size());
  if (plan.usesBuffer) {
    plan.uniformDims = findUniformDims(access, plan.vectors.size());
    plan.isViewWritten =
        isWrittenIn(op->getParentOfType<func::FuncOp>(), access.getView());
  }
  plan.type = getAccessType(op->getContext(), plan.alignment);
  return plan;
}

/// Returns the address of the shared view of `op` plus the dynamic part of its
/// origin.
template <typename OpT>
static Value getSharedBase(ThreadBuilder &b, OpT op, Operands<OpT> in,
                           const AccessPlan &plan) {
  ViewType view = op.getView().getType();
  Value base = in.getView().front();
  for (unsigned dim : {0, 1})
    if (plan.isDynamic[dim])
      base = b.addBytes(
          base,
          b.apply<arith::MulIOp>(in.getOrigin()[dim].front(),
                                 view.getLayout().getModes(dim).front().stride *
                                     view.getElementBytes()));
  return base;
}

static Values loadGlobal(ThreadBuilder &b, LoadOp op, Operands<LoadOp> in,
                         const AccessPlan &plan, ValueRange zeros = {}) {
  GlobalAddresses addresses(b, op.getView().getType(), in.getView(),
                            in.getOrigin(), *getLayout(op.getType()));
  Values loaded;
  for (auto [index, vector] : llvm::enumerate(plan.vectors)) {
    Value pointer = addresses.getAddress(vector.element);
    loaded.push_back(GlobalAccess(b, pointer, plan.alignment,
                                  addresses.isInBounds(vector.element))
                         .load(zeros.empty() ? Value() : zeros[index]));
  }
  return loaded;
}

/// Returns the results of `buildFallback` if `buffer` cannot access the
/// tile, and otherwise those of `buildDefault`.
static Values
guardBufferAccess(ThreadBuilder &b, Operation *op, const BufferAccesses &buffer,
                  TypeRange resultTypes, function_ref<Values()> buildDefault,
                  function_ref<Values(ThreadBuilder &)> buildFallback) {
  if (matchPattern(buffer.getFallbackCondition(), m_Zero()))
    return buildDefault();
  Value needsFallback = LLVM::ExpectOp::create(
      b, buffer.getFallbackCondition(), arith::ConstantIntOp::create(b, 0, 1));
  auto branch = scf::IfOp::create(b, resultTypes, needsFallback,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, buildDefault());
  b.setInsertionPointToStart(branch.thenBlock());
  // LLVM would keep these addresses in registers throughout a loop.
  KernelState opaque = b.kernel;
  opaque.lane = b.emitOptimizationBarrier(opaque.lane);
  opaque.warp = b.emitOptimizationBarrier(opaque.warp);
  ThreadBuilder fallbackBuilder(op, opaque);
  fallbackBuilder.restoreInsertionPoint(b.saveInsertionPoint());
  fallbackBuilder.setListener(b.getListener());
  scf::YieldOp::create(fallbackBuilder, buildFallback(fallbackBuilder));
  return branch.getResults();
}

/// Like `loadGlobal`, with no branch. Lanes that are out of bounds read the
/// start of the view, which must not be empty, and select `zeros`.
static Values loadGlobalWithoutBranches(ThreadBuilder &b, LoadOp op,
                                        Operands<LoadOp> in,
                                        const AccessPlan &plan,
                                        ValueRange zeros) {
  GlobalAddresses addresses(b, op.getView().getType(), in.getView(),
                            in.getOrigin(), *getLayout(op.getType()));
  Value start = LLVM::IntToPtrOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), kGlobalSpace),
      in.getView().front());
  Values loaded;
  for (auto [vector, zero] : llvm::zip_equal(plan.vectors, zeros)) {
    Value inBounds = addresses.isInBounds(vector.element);
    Value pointer = LLVM::SelectOp::create(
        b, inBounds, addresses.getAddress(vector.element), start);
    Value bits = LLVM::LoadOp::create(b, plan.type, pointer, plan.alignment);
    loaded.push_back(LLVM::SelectOp::create(b, inBounds, bits, zero));
  }
  return loaded;
}

static Values loadBuffer(ThreadBuilder &b, LoadOp op, Operands<LoadOp> in,
                         const AccessPlan &plan) {
  BufferAccesses buffer(b, op.getView().getType(), in.getView(), in.getOrigin(),
                        *getLayout(op.getType()), plan.uniformDims);
  Values loaded;
  for (const RegisterVector &vector : plan.vectors)
    loaded.push_back(buffer.load(plan.type, vector.element));
  // Using the buffer's zeros keeps its loads out of the other branch.
  return guardBufferAccess(
      b, op, buffer, ValueRange(loaded).getTypes(), [&] { return loaded; },
      [&](ThreadBuilder &nested) {
        // LLVM's time is the product of the branches and the live values.
        constexpr size_t kMaxBranchCount = 32;
        return loaded.size() > kMaxBranchCount && !plan.isViewWritten
                   ? loadGlobalWithoutBranches(nested, op, in, plan, loaded)
                   : loadGlobal(nested, op, in, plan, loaded);
      });
}

static Values lowerLoad(ThreadBuilder &b, LoadOp op, Operands<LoadOp> in,
                        const AccessPlan &plan) {
  ViewType view = op.getView().getType();
  const Layout &layout = *getLayout(op.getType());
  Values loaded;
  if (view.isShared()) {
    SharedAddresses addresses(b, view, getSharedBase(b, op, in, plan), layout);
    for (const RegisterVector &vector : plan.vectors)
      loaded.push_back(LLVM::LoadOp::create(
          b, plan.type, addresses.getAddress(plan.origin + vector.element),
          plan.alignment));
  } else {
    loaded = plan.usesBuffer ? loadBuffer(b, op, in, plan)
                             : loadGlobal(b, op, in, plan);
  }
  Values registers(layout.getExtent(Axis::Register));
  for (auto [vector, bits] : llvm::zip_equal(plan.vectors, loaded))
    scatter(b.unpack(bits, view.getElementType()), vector.registers, registers);
  return registers;
}

static Value packVector(ThreadBuilder &b, Operands<StoreOp> in,
                        const AccessPlan &plan, const RegisterVector &vector) {
  return b.pack(gather(in.getValue(), vector.registers), plan.type);
}

static void storeGlobal(ThreadBuilder &b, StoreOp op, Operands<StoreOp> in,
                        const AccessPlan &plan) {
  GlobalAddresses addresses(b, op.getView().getType(), in.getView(),
                            in.getOrigin(),
                            *getLayout(op.getValue().getType()));
  for (const RegisterVector &vector : plan.vectors) {
    Value pointer = addresses.getAddress(vector.element);
    GlobalAccess(b, pointer, plan.alignment,
                 addresses.isInBounds(vector.element))
        .store(gather(in.getValue(), vector.registers));
  }
}

static void storeBuffer(ThreadBuilder &b, StoreOp op, Operands<StoreOp> in,
                        const AccessPlan &plan) {
  BufferAccesses buffer(b, op.getView().getType(), in.getView(), in.getOrigin(),
                        *getLayout(op.getValue().getType()));
  guardBufferAccess(
      b, op, buffer, {},
      [&] {
        for (const RegisterVector &vector : plan.vectors)
          buffer.store(packVector(b, in, plan, vector), vector.element);
        return Values();
      },
      [&](ThreadBuilder &nested) {
        storeGlobal(nested, op, in, plan);
        return Values();
      });
}

static void lowerStore(ThreadBuilder &b, StoreOp op, Operands<StoreOp> in,
                       const AccessPlan &plan) {
  ViewType view = op.getView().getType();
  const Layout &layout = *getLayout(op.getValue().getType());
  b.createIf(b.isFirstReplica(layout), [&] {
    if (view.isGlobal())
      return (plan.usesBuffer ? storeBuffer : storeGlobal)(b, op, in, plan);
    SharedAddresses addresses(b, view, getSharedBase(b, op, in, plan), layout);
    for (const RegisterVector &vector : plan.vectors) {
      Value pointer = addresses.getAddress(plan.origin + vector.element);
      LLVM::StoreOp::create(b, packVector(b, in, plan, vector), pointer,
                            plan.alignment);
    }
  });
}

void tilecore::addMemoryLowerings(Lowerings &lowerings, func::FuncOp kernel,
                                  const Target &target) {
  // Planning looks at loops, so it comes before any of them is converted.
  auto plans = std::make_shared<AccessPlans>();
  kernel.walk([&](Operation *op) {
    if (isa<LoadOp, StoreOp>(op) &&
        !getAccesses(op).front().getType().isTmem() &&
        !planMatrixAccess(op, target))
      plans->try_emplace(op, planAccess(op, target));
  });
  lowerings.add<LoadOp>(
      [plans](ThreadBuilder &b, LoadOp op, Operands<LoadOp> in) {
        return lowerLoad(b, op, in, plans->at(op));
      });
  lowerings.add<StoreOp>(
      [plans](ThreadBuilder &b, StoreOp op, Operands<StoreOp> in) {
        lowerStore(b, op, in, plans->at(op));
        return Values();
      });
  lowerings.legality.addDynamicallyLegalOp<LoadOp, StoreOp>(
      [plans](Operation *op) { return !plans->contains(op); });
}
