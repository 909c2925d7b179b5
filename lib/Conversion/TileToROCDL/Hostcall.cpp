//===- Hostcall.cpp - printf through ROCm's hostcall buffer ---------------===//
//
// The runtime gives the kernel a buffer of packets, each with eight words for
// every lane. A wave pops a packet from the stack of free ones, fills it,
// pushes it on the stack of ready ones, rings the doorbell, and waits for the
// answer. A message takes as many packets as its words need.
//
//===----------------------------------------------------------------------===//

#include "../TileToThreads/Print.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace tilecore;
using enum LLVM::AtomicOrdering;

/// Byte offsets in the implicit arguments of code object version 5, in the
/// buffer, in a packet's header, and in the doorbell signal.
static constexpr int64_t kBufferArgument = 80;
static constexpr int64_t kHeaders = 0, kPayloads = 8, kDoorbell = 16,
                         kFreeStack = 24, kReadyStack = 32, kIndexMask = 40;
static constexpr int64_t kActiveLanes = 8, kService = 16, kIsPending = 20,
                         kHeaderBytes = 24;
static constexpr int64_t kSignalValue = 8, kMailbox = 16, kEventId = 24;

namespace {
/// Builds the hostcalls of the active lanes. The first of them manages packets.
class HostcallBuilder {
public:
  explicit HostcallBuilder(ThreadBuilder &b);

  /// Sends each lane's `words`, and returns the first word of its answer.
  Value exchangePacket(ValueRange words);

private:
  Value createI64(int64_t value) {
    return arith::ConstantIntOp::create(b, value, 64);
  }
  Value load(Type type, Value pointer, int64_t offset,
             LLVM::AtomicOrdering ordering = not_atomic) {
    return LLVM::LoadOp::create(b, type, b.addBytes(pointer, offset),
                                type == b.getI32Type() ? 4 : 8, false, false,
                                false, false, ordering);
  }
  void store(Value value, Value pointer, int64_t offset) {
    LLVM::StoreOp::create(b, value, b.addBytes(pointer, offset));
  }
  Value readFirstLane(Value value) {
    return ROCDL::ReadfirstlaneOp::create(b, value.getType(), value);
  }
  Value getEntry(int64_t array, Value id, int64_t entryBytes);
  Value computeOnLeader(Type type, function_ref<Value()> compute);
  Value repeatUntil(function_ref<std::pair<Value, Value>()> attempt);
  Value replaceTop(int64_t stack, function_ref<Value(Value)> getReplacement);
  void push(int64_t stack, Value id);
  void ringDoorbell();

  ThreadBuilder &b;
  Type pointerType;
  Value buffer, indexMask, isLeader;
};
} // namespace

HostcallBuilder::HostcallBuilder(ThreadBuilder &b)
    : b(b),
      pointerType(LLVM::LLVMPointerType::get(b.getContext(), kGlobalSpace)) {
  constexpr unsigned kConstantSpace = 4;
  Value arguments =
      LLVM::CallIntrinsicOp::create(
          b, LLVM::LLVMPointerType::get(b.getContext(), kConstantSpace),
          b.getStringAttr("llvm.amdgcn.implicitarg.ptr"), ValueRange())
          .getResult(0);
  buffer = load(pointerType, arguments, kBufferArgument);
  indexMask = load(b.getI64Type(), buffer, kIndexMask);
  isLeader = b.compare(arith::CmpIPredicate::eq, b.kernel.lane,
                       readFirstLane(b.kernel.lane));
}

/// Returns the address of the entry for the packet `id`. The id's upper bits
/// are a tag that changes with each reuse.
Value HostcallBuilder::getEntry(int64_t array, Value id, int64_t entryBytes) {
  return b.addBytes(load(pointerType, buffer, array),
                    b.apply<arith::MulIOp>(
                        b.apply<arith::AndIOp>(id, indexMask), entryBytes));
}

/// Returns the leader's result of `compute` in all active lanes.
Value HostcallBuilder::computeOnLeader(Type type,
                                       function_ref<Value()> compute) {
  auto branch = scf::IfOp::create(b, type, isLeader, /*withElseRegion=*/true);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, Value(LLVM::ZeroOp::create(b, type)));
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, compute());
  b.setInsertionPointAfter(branch);
  return readFirstLane(branch.getResult(0));
}

/// Repeats `attempt` until its first value is true, and returns its second.
Value HostcallBuilder::repeatUntil(
    function_ref<std::pair<Value, Value>()> attempt) {
  auto loop = scf::WhileOp::create(b, TypeRange(b.getI64Type()), ValueRange());
  b.createBlock(&loop.getBefore());
  auto [isDone, result] = attempt();
  scf::ConditionOp::create(b, b.apply<arith::XOrIOp>(isDone, -1), result);
  b.createBlock(&loop.getAfter(), {}, b.getI64Type(), b.getLoc());
  ROCDL::SSleepOp::create(b, 1);
  scf::YieldOp::create(b);
  b.setInsertionPointAfter(loop);
  return loop.getResult(0);
}

/// Atomically replaces the top of `stack`, and returns the previous one.
Value HostcallBuilder::replaceTop(int64_t stack,
                                  function_ref<Value(Value)> getReplacement) {
  return repeatUntil([&] {
    Value top = load(b.getI64Type(), buffer, stack, acquire);
    Value replacement = getReplacement(top);
    auto exchange = LLVM::AtomicCmpXchgOp::create(
        b, b.addBytes(buffer, stack), top, replacement, acq_rel, monotonic);
    return std::pair<Value, Value>(LLVM::ExtractValueOp::create(b, exchange, 1),
                                   top);
  });
}

void HostcallBuilder::push(int64_t stack, Value id) {
  replaceTop(stack, [&](Value top) {
    store(top, getEntry(kHeaders, id, kHeaderBytes), 0);
    return id;
  });
}

void HostcallBuilder::ringDoorbell() {
  constexpr int64_t kInterruptMessage = 1, kEventIdMask = 0xFFFFFF;
  Value signal = load(pointerType, buffer, kDoorbell);
  LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add,
                            b.addBytes(signal, kSignalValue), createI64(1),
                            release);
  Value mailbox = load(b.getI64Type(), signal, kMailbox);
  b.createIf(b.compare(arith::CmpIPredicate::ne, mailbox, createI64(0)), [&] {
    Value event = load(b.getI32Type(), signal, kEventId);
    LLVM::StoreOp::create(b, arith::ExtUIOp::create(b, b.getI64Type(), event),
                          LLVM::IntToPtrOp::create(b, pointerType, mailbox),
                          /*alignment=*/8, /*isVolatile=*/false,
                          /*isNonTemporal=*/false, /*isInvariantGroup=*/false,
                          release);
    LLVM::CallIntrinsicOp::create(
        b, b.getStringAttr("llvm.amdgcn.s.sendmsg"),
        ValueRange{b.createI32(kInterruptMessage),
                   readFirstLane(b.apply<arith::AndIOp>(event, kEventIdMask))});
  });
}

Value HostcallBuilder::exchangePacket(ValueRange words) {
  constexpr int64_t kPrintfService = 2, kLaneBytes = 64;
  Value id = computeOnLeader(b.getI64Type(), [&] {
    return replaceTop(kFreeStack, [&](Value top) {
      return load(b.getI64Type(), getEntry(kHeaders, top, kHeaderBytes), 0,
                  monotonic);
    });
  });
  Value header = getEntry(kHeaders, id, kHeaderBytes);
  Value payload = b.addBytes(getEntry(kPayloads, id, 64 * kLaneBytes),
                             b.apply<arith::MulIOp>(b.kernel.lane, kLaneBytes));
  for (auto [index, word] : llvm::enumerate(words))
    store(word, payload, 8 * int64_t(index));
  Value activeLanes =
      ROCDL::BallotOp::create(b, b.getIntegerType(b.kernel.target.warpSize),
                              arith::ConstantIntOp::create(b, 1, 1));
  if (activeLanes.getType() != b.getI64Type())
    activeLanes = arith::ExtUIOp::create(b, b.getI64Type(), activeLanes);
  b.createIf(isLeader, [&] {
    store(activeLanes, header, kActiveLanes);
    store(b.createI32(kPrintfService), header, kService);
    store(b.createI32(1), header, kIsPending);
    push(kReadyStack, id);
    ringDoorbell();
  });
  repeatUntil([&] {
    Value control = computeOnLeader(b.getI32Type(), [&] {
      return load(b.getI32Type(), header, kIsPending, acquire);
    });
    return std::pair(b.compare(arith::CmpIPredicate::eq,
                               b.apply<arith::AndIOp>(control, 1),
                               b.createI32(0)),
                     id);
  });
  Value answer = load(b.getI64Type(), payload, 0);
  b.createIf(isLeader, [&] {
    // The id 0 ends a stack.
    Value tagStep = b.apply<arith::AddIOp>(indexMask, 1);
    Value nextId = b.apply<arith::AddIOp>(id, tagStep);
    push(kFreeStack,
         b.select(b.compare(arith::CmpIPredicate::eq, nextId, createI64(0)),
                  tagStep, nextId));
  });
  return answer;
}

void tilecore::emitHostcallPrintf(ThreadBuilder &b, StringRef format,
                                  ValueRange arguments) {
  // The first word of a packet has these fields, and then the message's id.
  constexpr int64_t kBegin = 1, kEnd = 2, kLengthShift = 5, kMaxLength = 7;
  auto createI64 = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 64);
  };
  // The first word of a message selects stdout.
  Values message{createI64(0)};
  std::string text = format.str();
  text.resize(llvm::alignTo(text.size() + 1, 8));
  for (size_t offset = 0; offset < text.size(); offset += 8)
    message.push_back(
        createI64(int64_t(llvm::support::endian::read64le(&text[offset]))));
  llvm::append_range(message, arguments);

  HostcallBuilder hostcall(b);
  Value descriptor = createI64(kBegin);
  for (ArrayRef<Value> remaining = message; !remaining.empty();) {
    ArrayRef<Value> part = remaining.take_front(kMaxLength);
    remaining = remaining.drop_front(part.size());
    Values words{b.apply<arith::OrIOp>(
        b.apply<arith::AndIOp>(descriptor, ~(kMaxLength << kLengthShift)),
        std::ssize(part) << kLengthShift | (remaining.empty() ? kEnd : 0))};
    llvm::append_range(words, part);
    descriptor = hostcall.exchangePacket(words);
  }
}
