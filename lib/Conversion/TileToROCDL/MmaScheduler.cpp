//===- MmaScheduler.cpp - Interleaving MMAs with memory instructions ------===//
//
// LLVM's schedulers either hoist all fragment loads, which spills beside a
// large accumulator, or issue each just before its MMA, which exposes its
// latency. Here fragment loads run ahead of the MMAs by a fixed number of
// registers. The MMAs that are then left after the last load are spread over
// the stores and global loads which follow. Ops only ever move later.
//
//===----------------------------------------------------------------------===//

#include "MmaScheduler.h"

#include "../TileToThreads/ThreadBuilder.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Transforms/RegionUtils.h"

#include <deque>
#include <map>

using namespace mlir;
using namespace tilecore;

/// The bytes per lane that are loaded ahead, beyond those which the order of
/// the MMAs keeps live.
static constexpr int64_t kLookaheadBytes = 64;

namespace {
/// A load from shared memory that only MMAs use.
struct FragmentLoad {
  /// The indices of its first and last MMA.
  size_t firstUse = 0, lastUse = 0;
  int64_t bytes = 0;
};

class MmaScheduler {
public:
  MmaScheduler(Block &block, const Target &target);
  void run();

private:
  enum class Unit : uint8_t { None, FragmentLoad, Mma, Transfer };

  void findFragmentLoads();
  bool isMma(Operation *op) const { return mmaIndices.contains(op); }
  void visit(ArrayRef<Operation *> remainingOps);
  void spreadMmas(ArrayRef<Operation *> remainingOps);

  void separateFromPrevious(Unit unit);
  void issue(Operation *op);
  void issueDefinition(Value value);
  void issueLoadsThatFit();
  void issueLoads();
  void issueMmas(size_t count);

  Block &block;
  DenseMap<Operation *, size_t> mmaIndices;
  DenseMap<Operation *, FragmentLoad> loads;
  /// For each MMA, the bytes of the loads of which it is the last use.
  SmallVector<int64_t> releasedBytes;
  int64_t liveBytes = 0, maxLiveBytes = 0;

  /// The op before which the deferred ops are issued.
  Operation *position = nullptr;
  DenseSet<Operation *> deferredOps;
  std::deque<Operation *> deferredMmas;
  /// Keyed by their first use.
  std::multimap<size_t, Operation *> deferredLoads;
  Unit previousUnit = Unit::None;
};
} // namespace

/// Returns true if `op` only regroups registers.
static bool isRepacking(Operation *op) {
  if (auto call = dyn_cast<LLVM::CallIntrinsicOp>(op))
    return call.getIntrin() == "llvm.amdgcn.perm";
  return isa<LLVM::InsertElementOp, LLVM::ExtractElementOp, LLVM::BitcastOp>(
      op);
}

/// Returns true if `op` is empty assembly that only uses its operands.
static bool isOpaqueUse(Operation *op) {
  auto assembly = dyn_cast<LLVM::InlineAsmOp>(op);
  return assembly && assembly.getAsmString().empty() &&
         op->getNumResults() == 0;
}

static bool isShared(Value pointer) {
  return cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace() ==
         kSharedSpace;
}

/// Returns true if `op` is a step of a copy from global to shared memory.
static bool isTransfer(Operation *op) {
  auto store = dyn_cast<LLVM::StoreOp>(op);
  return store ? isShared(store.getAddr()) : isa<ROCDL::RawPtrBufferLoadOp>(op);
}

/// Returns true if `op` is the wait with which a barrier starts.
static bool isBarrierWait(Operation *op) {
  auto assembly = dyn_cast<LLVM::InlineAsmOp>(op);
  return assembly && !assembly.getAsmString().empty();
}

/// Returns true if a load from shared memory must not move past `op`.
static bool ordersLoads(Operation *op) {
  return op
      ->walk([](Operation *nested) {
        return isa<LLVM::StoreOp>(nested) || isBarrierWait(nested)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Returns the users of `op`, looking through repacking ops.
static SmallVector<Operation *> findUsers(Operation *op) {
  llvm::SetVector<Operation *> users(llvm::from_range, op->getUsers());
  for (size_t i = 0; i < users.size(); ++i)
    if (isRepacking(users[i]))
      users.insert_range(users[i]->getUsers());
  return llvm::filter_to_vector(users, std::not_fn(isRepacking));
}

MmaScheduler::MmaScheduler(Block &block, const Target &target) : block(block) {
  DenseSet<StringRef> names;
  for (const Atom *atom : target.atoms)
    for (const Atom::Form &form : atom->forms)
      names.insert(form.op);
  for (Operation &op : block)
    if (names.contains(op.getName().getStringRef()))
      mmaIndices.try_emplace(&op, mmaIndices.size());
  findFragmentLoads();
}

void MmaScheduler::findFragmentLoads() {
  releasedBytes.resize(mmaIndices.size());
  SmallVector<int64_t> requiredBytes(mmaIndices.size());
  for (LLVM::LoadOp op : block.getOps<LLVM::LoadOp>()) {
    SmallVector<Operation *> users = findUsers(op);
    if (!isShared(op.getAddr()) || users.empty() ||
        !llvm::all_of(users, [&](Operation *user) { return isMma(user); }))
      continue;
    auto [firstUse, lastUse] = std::ranges::minmax(llvm::map_to_vector(
        users, [&](Operation *user) { return mmaIndices.at(user); }));
    auto bytes = int64_t(*op.getAlignment());
    loads[op] = {firstUse, lastUse, bytes};
    requiredBytes[firstUse] += bytes;
    releasedBytes[lastUse] += bytes;
  }
  int64_t bytes = 0;
  for (auto [required, released] :
       llvm::zip_equal(requiredBytes, releasedBytes)) {
    maxLiveBytes = std::max(maxLiveBytes, bytes + required + kLookaheadBytes);
    bytes += required - released;
  }
}

void MmaScheduler::separateFromPrevious(Unit unit) {
  if (std::exchange(previousUnit, unit) == unit)
    return;
  TileBuilder b(position);
  ROCDL::SchedBarrier::create(b, /*mask=*/0);
}

void MmaScheduler::issue(Operation *op) {
  for (Value operand : op->getOperands())
    issueDefinition(operand);
  // The opaque use of an operand's MMA may have issued `op` already.
  if (deferredOps.erase(op))
    op->moveBefore(position);
}

void MmaScheduler::issueDefinition(Value value) {
  Operation *op = value.getDefiningOp();
  while (op && deferredOps.contains(op)) {
    if (isRepacking(op))
      issue(op);
    else if (isMma(op))
      issueMmas(1);
    else
      issueLoads();
  }
}

/// Issues the loads that the next MMA needs, and those that fit besides.
void MmaScheduler::issueLoadsThatFit() {
  while (!deferredLoads.empty()) {
    auto [firstUse, op] = *deferredLoads.begin();
    int64_t bytes = loads.at(op).bytes;
    if (!deferredMmas.empty() && liveBytes + bytes > maxLiveBytes &&
        firstUse > mmaIndices.at(deferredMmas.front()))
      return;
    deferredLoads.erase(deferredLoads.begin());
    liveBytes += bytes;
    separateFromPrevious(Unit::FragmentLoad);
    issue(op);
  }
}

/// Issues all deferred loads, and as few MMAs as possible.
void MmaScheduler::issueLoads() {
  for (issueLoadsThatFit(); !deferredLoads.empty(); issueLoadsThatFit())
    issueMmas(1);
}

void MmaScheduler::issueMmas(size_t count) {
  for (; count != 0; --count) {
    issueLoadsThatFit();
    Operation *mma = deferredMmas.front();
    deferredMmas.pop_front();
    separateFromPrevious(Unit::Mma);
    issue(mma);
    liveBytes -= releasedBytes[mmaIndices.at(mma)];
    for (Operation *user : findUsers(mma))
      if (isOpaqueUse(user) && deferredOps.contains(user))
        issue(user);
  }
}

/// Issues the share of the deferred MMAs that precedes a transfer, which is the
/// first of `remainingOps`.
void MmaScheduler::spreadMmas(ArrayRef<Operation *> remainingOps) {
  if (deferredMmas.empty())
    return;
  auto transferCount = size_t(llvm::count_if(
      remainingOps.take_until([&](Operation *op) { return isMma(op); }),
      isTransfer));
  issueMmas(llvm::divideNearest(deferredMmas.size(), transferCount + 1));
  separateFromPrevious(Unit::Transfer);
}

/// Defers the first of `remainingOps`, or issues the deferred ops that must
/// precede it.
void MmaScheduler::visit(ArrayRef<Operation *> remainingOps) {
  Operation *op = position = remainingOps.front();
  if (isMma(op))
    deferredMmas.push_back(op);
  else if (loads.contains(op))
    deferredLoads.emplace(loads.at(op).firstUse, op);
  if (isMma(op) || loads.contains(op) || isRepacking(op) || isOpaqueUse(op)) {
    deferredOps.insert(op);
    return;
  }

  // Deferring MMAs past the computation of further operands, or past a loop,
  // would keep their operands live for longer.
  bool computesOperand =
      op->getNumOperands() != 0 && !deferredMmas.empty() &&
      llvm::any_of(findUsers(op), [&](Operation *user) { return isMma(user); });
  if (computesOperand || isa<scf::ForOp>(op) || op == &block.back())
    issueMmas(deferredMmas.size());
  if (ordersLoads(op))
    issueLoads();
  // These cover the latency of the last loads.
  if (isBarrierWait(op))
    issueMmas(deferredMmas.size() / 4);
  if (isTransfer(op))
    spreadMmas(remainingOps);
  op->walk([&](Operation *nested) {
    for (Value operand : nested->getOperands())
      issueDefinition(operand);
  });
}

void MmaScheduler::run() {
  if (loads.empty())
    return;
  auto ops = llvm::to_vector(llvm::make_pointer_range(block));
  for (size_t i : llvm::seq(ops.size()))
    visit(ArrayRef(ops).drop_front(i));
  for (Operation *op : ops)
    if (deferredOps.contains(op))
      issue(op);
}

void tilecore::scheduleMmas(Block &block, const Target &target) {
  MmaScheduler(block, target).run();
}
