//===- Mma.cpp - mma.sync, wgmma and tcgen05.mma --------------------------===//

#include "Lowerings.h"

#include "tilecore/Dialect/ScaleOffset.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tilecore;
using namespace tilecore::nvvm;

StringRef nvvm::getPtxName(Format format) {
  constexpr std::array<StringLiteral, 12> kNames{"f16",  "bf16", "tf32", "f32",
                                                 "e4m3", "e5m2", "e2m3", "e3m2",
                                                 "e2m1", "u8",   "s8",   "s32"};
  return kNames[static_cast<size_t>(format)];
}

/// `nvvm.mma.sync` of MLIR 22 has no translation for fp8 operands.
static Values lowerFp8MmaSync(ThreadBuilder &b, TiledMmaOp op,
                              Operands<TiledMmaOp> in) {
  StringAttr intrinsic =
      b.getStringAttr("llvm.nvvm.mma.m16n8k32.row.col.f32." +
                      getPtxName(op.getOperandFormat(0)) + "." +
                      getPtxName(op.getOperandFormat(1)) + ".f32");
  return lowerTiledMma(
      op, in, in.getAcc(), [&](ValueRange lhs, ValueRange rhs, ValueRange c) {
        Values operands = b.packWords(lhs);
        llvm::append_range(operands, b.packWords(rhs));
        llvm::append_range(operands, c);
        return b.unpackStruct(
            LLVM::CallIntrinsicOp::create(b, b.getStructOrType(c.getTypes()),
                                          intrinsic, operands)
                .getResult(0));
      });
}

static Values lowerMmaSync(ThreadBuilder &b, TiledMmaOp op,
                           Operands<TiledMmaOp> in) {
  const Atom &atom = *op.getTiling().atom;
  Format format = op.getOperandFormat(0);
  if (isFp8(format))
    return lowerFp8MmaSync(b, op, in);
  NVVM::MMATypes type = *NVVM::symbolizeMMATypes(getPtxName(format));
  auto packOperand = [&](ValueRange scalars) {
    Values words = b.packWords(scalars);
    if (format == Format::F16)
      for (Value &word : words)
        word = b.pack(word, VectorType::get(2, b.getF16Type()));
    return words;
  };
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (format == Format::S8)
    overflow = NVVM::MMAIntOverflow::wrapped;
  return lowerTiledMma(
      op, in, in.getAcc(), [&](ValueRange lhs, ValueRange rhs, ValueRange c) {
        Values first = packOperand(lhs), second = packOperand(rhs);
        return b.unpackStruct(NVVM::MmaOp::create(
            b, b.getStructOrType(c.getTypes()), first, second, c,
            ArrayRef{atom.getM(), atom.getN(), atom.getK()}, std::nullopt,
            overflow, std::array{type, type},
            std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
      });
}

//===----------------------------------------------------------------------===//
// Descriptors
//===----------------------------------------------------------------------===//

/// Calls `build` before the outermost enclosing loop. For loop-invariant values
/// inside a loop, ptxas may compute each descriptor in non-uniform registers.
static Value buildOutsideLoops(ThreadBuilder &b, function_ref<Value()> build) {
  OpBuilder::InsertionGuard guard(b);
  for (Operation *op = b.getBlock()->getParentOp(); op; op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op))
      b.setInsertionPoint(op);
  return build();
}

static Value getAddressField(ThreadBuilder &b, Value pointer) {
  auto toInteger = [&](Value address) {
    return LLVM::PtrToIntOp::create(b, b.getI32Type(), address);
  };
  Value first = buildOutsideLoops(b, [&] {
    Value base = toInteger(b.kernel.sharedBase);
    return b.apply<arith::ShRUIOp>(b.apply<arith::AndIOp>(base, 0x3FFFF), 4);
  });
  Value offset = b.apply<arith::SubIOp>(toInteger(pointer),
                                        toInteger(b.kernel.sharedBase));
  return b.apply<arith::AddIOp>(b.apply<arith::ShRUIOp>(offset, 4), first);
}

/// A descriptor value is only its address field. The other fields are constant.
static Values lowerDescriptor(ThreadBuilder &b, DescriptorOp,
                              Operands<DescriptorOp> in) {
  return {getAddressField(b, in.getView().front())};
}

/// Returns the 64-bit descriptor of the operand slice that starts at `corner`.
static Value encodeDescriptor(ThreadBuilder &b, const SharedDescriptor &fields,
                              ViewType view, Value address, Coord corner) {
  uint64_t bits = b.kernel.target.mmaUnit == MmaUnit::TensorMemory
                      ? fields.encodeForUmma()
                      : fields.encodeForWgmma();
  int64_t offset = view.getLayout().locateElement(corner)[Axis::Offset] *
                   view.getElementBytes();
  // Adding in 32 bits tells ptxas that the upper half never changes.
  Value low =
      b.apply<arith::AddIOp>(address, int64_t(bits & 0xFFFFFFFF) + offset / 16);
  return b.pack({low, b.createI32(int32_t(bits >> 32))}, b.getI64Type());
}

static Value encodeDescriptor(ThreadBuilder &b, DescriptorType type,
                              Value address, Coord corner) {
  return encodeDescriptor(b, type.getFields(), type.getView(), address, corner);
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

/// Emits the assembly `text` with `tied` as read-write operands from index 0,
/// and returns their new values. `others` start at index `2 * tied.size()`.
static Values emitTiedAsm(ThreadBuilder &b, const Twine &text, ValueRange tied,
                          ValueRange others = {}) {
  auto getConstraint = [](Value value) {
    return value.getType().isF32()         ? "f"
           : value.getType().isInteger(64) ? "l"
                                           : "r";
  };
  SmallVector<std::string> constraints;
  for (Value value : tied)
    constraints.push_back(std::string("=") + getConstraint(value));
  for (size_t index : llvm::seq(tied.size()))
    constraints.push_back(std::to_string(index));
  for (Value value : others)
    constraints.emplace_back(getConstraint(value));
  constraints.emplace_back("~{memory}");
  Values operands = tied;
  llvm::append_range(operands, others);
  return b.emitInlineAsm(text, llvm::join(constraints, ","), operands,
                         tied.getTypes());
}

std::string nvvm::formatOperandList(size_t first, size_t count) {
  auto names =
      llvm::map_range(llvm::seq(first, first + count),
                      [](size_t index) { return "$" + std::to_string(index); });
  return "{" + llvm::join(llvm::to_vector(names), ", ") + "}";
}

/// Returns true if `acc` is zero and is used directly by a wgmma, which can
/// then overwrite its registers instead of accumulating.
static bool isOverwritten(Value acc) {
  auto pending = acc.getDefiningOp<PendingOp>();
  auto scalars =
      pending ? pending.getTile().getDefiningOp<UnrealizedConversionCastOp>()
              : nullptr;
  return scalars && isa<WgmmaOp>(*acc.user_begin()) &&
         llvm::all_of(scalars.getInputs(), [](Value v) {
           return matchPattern(v, m_AnyZeroFloat()) ||
                  matchPattern(v, m_Zero());
         });
}

/// Emits a loop that never repeats. ptxas 13.0 moves no instruction across it.
static void emitSchedulingBarrier(ThreadBuilder &b) {
  b.emitInlineAsm("{\n\t.reg .pred none;\n\t.reg .b32 "
                  "lanes;\nagain:\n\tactivemask.b32 lanes;\n"
                  "\tsetp.eq.b32 none, lanes, 0;\n\t@none bra again;\n\t}",
                  "~{memory}", {});
}

/// Returns the closest await before `pending`, if it completes an overwritten
/// accumulator of the same type, whose registers `pending` can reuse.
static AwaitOp findReusableAccumulator(PendingOp pending) {
  for (Operation *op = pending; op; op = op->getPrevNode())
    if (auto await = dyn_cast<AwaitOp>(op)) {
      auto source = await.getPending().getDefiningOp<WgmmaOp>();
      bool isReusable = source && source.getType() == pending.getType() &&
                        isOverwritten(source.getAcc());
      return isReusable ? await : AwaitOp();
    }
  return {};
}

/// Forces the f32 arithmetic between `first` and `end` to complete at `b`.
static void pinArithmetic(ThreadBuilder &b, Operation *first, Operation *end) {
  Values results;
  for (Operation *op = first; op != end; op = op->getNextNode())
    if (isa<arith::AddFOp, math::FmaOp>(op) && op->getResultTypes()[0].isF32())
      results.push_back(op->getResult(0));
  b.emitInlineAsm("",
                  llvm::join(SmallVector<StringRef>(results.size(), "f"), ","),
                  results);
  emitSchedulingBarrier(b);
}

/// Keeps the instructions that compute the accumulator before the wgmma fence.
static Values lowerPending(ThreadBuilder &b, PendingOp op,
                           Operands<PendingOp> in) {
  // ptxas would start this accumulator while the previous one is live, and
  // spill.
  if (AwaitOp last = findReusableAccumulator(op); last && isOverwritten(op))
    pinArithmetic(b, last, op);
  if (isOverwritten(op))
    return Values(in.getTile().size(),
                  LLVM::UndefOp::create(b, in.getTile().front().getType()));
  return emitTiedAsm(b, "", in.getTile());
}

/// Returns true if the threads process another result, or compute exponentials,
/// while the awaited wgmma runs.
static bool overlapsWork(AwaitOp await) {
  auto source = await.getPending().getDefiningOp<WgmmaOp>();
  return source && std::any_of(source->getIterator(), await->getIterator(),
                               llvm::IsaPred<AwaitOp, math::Exp2Op>);
}

static Values lowerAwait(ThreadBuilder &b, AwaitOp op, Operands<AwaitOp> in) {
  // ptxas would hoist the wait above that work. With four warpgroups, the wait
  // latency is hidden without a scheduling barrier.
  if (overlapsWork(op) && b.warpRange.warps < 4 * kWarpsPerGroup)
    emitSchedulingBarrier(b);
  return emitTiedAsm(b,
                     "wgmma.wait_group.sync.aligned " +
                         Twine(getLaterWgmmas(op).size()) + ";",
                     in.getPending());
}

/// Offsets the descriptor `address` to this warpgroup's slice along M or N.
/// There are `sliceCount` slices of `sliceExtent`, each used by
/// `groupsPerSlice` consecutive warpgroups.
static Value offsetToWarpgroupSlice(ThreadBuilder &b, DescriptorType type,
                                    Value address, int64_t sliceExtent,
                                    int64_t groupsPerSlice,
                                    int64_t sliceCount) {
  ViewType view = type.getView();
  return b.apply<arith::AddIOp>(
      address, buildOutsideLoops(b, [&] {
        Value group = b.apply<arith::RemUIOp>(
            b.apply<arith::DivUIOp>(b.getRelativeWarpIndex(),
                                    groupsPerSlice * kWarpsPerGroup),
            sliceCount);
        Value offset =
            b.getAxisOffset(view.getLayout(), 1 - type.getKDim(), Axis::Offset,
                            b.apply<arith::MulIOp>(group, sliceExtent));
        return b.apply<arith::DivUIOp>(offset, 16 / view.getElementBytes());
      }));
}

/// Upstream's op takes A only by descriptor, so this is inline assembly.
static Values lowerWgmma(ThreadBuilder &b, WgmmaOp op, Operands<WgmmaOp> in) {
  using Tiling = WarpgroupTiling;
  auto [m, n, k] = op.getShape();
  Tiling tiling = *Tiling::choose({m, n}, b.warpRange.warps);
  auto aType = dyn_cast<DescriptorType>(op.getA().getType());
  DescriptorType bType = op.getB().getType();

  Values lhs =
      aType ? Values{offsetToWarpgroupSlice(b, aType, in.getA().front(),
                                            Tiling::kM, 1, tiling.groups[0])}
            : emitTiedAsm(b, "", b.packWords(in.getA()));
  // Otherwise LLVM keeps the descriptor of every K step of a loop-invariant A
  // live.
  if (aType)
    lhs = emitTiedAsm(b, "", lhs);
  Value rhs = offsetToWarpgroupSlice(b, bType, in.getB().front(), tiling.n,
                                     tiling.groups[0], tiling.groups[1]);

  size_t size = tiling.n / 2;
  int64_t instructionK = op.getInstructionK();
  Format format = op.getOperandFormat(0);
  // Float formats take sign immediates, and 16-bit ones also transpose flags.
  std::string immediates = format == Format::S8 ? "" : ", 1, 1";
  for (DescriptorType type : {aType, bType})
    if (type && type.getView().getElementBytes() == 2)
      immediates += type.getFields().kMajor ? ", 0" : ", 1";

  Values acc = in.getAcc(), operands;
  std::string text;
  auto appendInstruction = [&](int64_t step, int64_t repeat) {
    size_t firstInputIndex = 2 * acc.size() + operands.size();
    if (aType)
      operands.push_back(
          encodeDescriptor(b, aType, lhs.front(),
                           {repeat * tiling.groups[0] * Tiling::kM, step}));
    else
      llvm::append_range(
          operands,
          ValueRange(lhs).slice((repeat * k + step) / instructionK * 4, 4));
    operands.push_back(encodeDescriptor(b, bType, rhs, {step, 0}));
    text += llvm::formatv(
        "{0}wgmma.mma_async.sync.aligned.m64n{1}k{2}.{3}.{4}.{5} {6}, {7}, "
        "${8}, {9}{10};",
        text.empty() ? "" : "\n\t", tiling.n, instructionK,
        format == Format::S8 ? "s32" : "f32", getPtxName(format),
        getPtxName(op.getOperandFormat(1)),
        formatOperandList(repeat * size, size),
        aType ? "$" + std::to_string(firstInputIndex)
              : formatOperandList(firstInputIndex, 4),
        firstInputIndex + (aType ? 1 : 4),
        int(step != 0 || !isOverwritten(op.getAcc())), immediates);
  };

  NVVM::WgmmaFenceAlignedOp::create(b);
  // LLVM would compute all descriptors before the first wgmma.
  constexpr int64_t kMaxHoistedSteps = 16, kStepsPerGroup = 4;
  bool ordersDescriptors = aType && k > kMaxHoistedSteps * instructionK;
  // LLVM's compile time grows with the tied operands of each statement, so a
  // group of steps shares one.
  int64_t groupK = ordersDescriptors ? kStepsPerGroup * instructionK : k;
  for (int64_t first = 0; first < k; first += groupK) {
    if (ordersDescriptors) {
      lhs = emitTiedAsm(b, "", lhs);
      rhs = emitTiedAsm(b, "", rhs).front();
    }
    for (int64_t step = first; step < std::min(first + groupK, k);
         step += instructionK)
      for (int64_t repeat : llvm::seq(tiling.repeats))
        appendInstruction(step, repeat);
    acc = emitTiedAsm(b, std::exchange(text, {}), acc,
                      std::exchange(operands, {}));
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  return acc;
}

//===----------------------------------------------------------------------===//
// tcgen05.mma
//===----------------------------------------------------------------------===//

static Value getTmemOperand(ThreadBuilder &b, ViewType view, Value base,
                            Coord corner) {
  Position cell = view.getLayout().locateElement(corner);
  int64_t column = cell[Axis::TmemColumn] * view.getElementBytes() / 4;
  return getTmemPointer(
      b, b.apply<arith::AddIOp>(base, cell[Axis::TmemLane] << 16 | column));
}

static NVVM::Tcgen05MMAKind getKind(UmmaInstruction::Kind kind) {
  using enum NVVM::Tcgen05MMAKind;
  return std::array{F16, TF32, F8F6F4, I8}[static_cast<size_t>(kind)];
}

static void lowerUmma(ThreadBuilder &b, UmmaOp op, Operands<UmmaOp> in) {
  UmmaInstruction fields = op.getEffectiveInstruction().getFields();
  MmaShape shape = op.getShape();
  Values bases{in.getA().front(), in.getB().front()};
  auto getOperand = [&](unsigned index, int64_t mnIndex, int64_t k) {
    Coord corner = Coord::along(
        index, mnIndex, op.getOperandFormat(index) == Format::E2M1 ? k / 2 : k);
    Type type = op.getMultiplicand(index).get().getType();
    if (auto descriptor = dyn_cast<DescriptorType>(type))
      return encodeDescriptor(b, descriptor, bases[index], corner);
    return getTmemOperand(b, getViewType(type), bases[index], corner);
  };
  auto issue = [&](int64_t m, int64_t n, int64_t k) {
    Value lhs = getOperand(0, m, k), rhs = getOperand(1, n, k);
    Value acc =
        getTmemOperand(b, op.getAcc().getType(), in.getAcc().front(), {m, n});
    Value accumulate = k == 0 ? in.getAccumulate().front()
                              : arith::ConstantIntOp::create(b, 1, 1);
    auto discard = NVVM::Tcgen05MMACollectorOp::DISCARD;
    if (!op.getAScale()) {
      NVVM::Tcgen05MMAOp::create(
          b, getKind(fields.kind), getCtaGroup(b), discard, /*aShift=*/false,
          acc, lhs, rhs, b.createI32(int32_t(fields.encode())), accumulate,
          /*scaleInputD=*/Value(), /*disableOutputLane=*/Value());
      return;
    }
    // The address selects four scales, and the descriptor the first one to use.
    int64_t block = shape.k / op.getAScale().getType().getShape()[1];
    fields.a.scaleId = fields.b.scaleId = k / block % kScaleAtomColumns;
    Value aScales = getTmemOperand(b, op.getAScale().getType(),
                                   in.getAScale().front(), {m, k / block});
    Value bScales =
        getTmemOperand(b, op.getBScale().getType(), in.getBScale().front(),
                       {getFirstScaleRow(op), k / block});
    using Kind = NVVM::MMABlockScaleKind;
    using Block = NVVM::Tcgen05MMABlockScale;
    NVVM::Tcgen05MMABlockScaleOp::create(
        b,
        fields.kind == UmmaInstruction::Kind::MxF8F6F4 ? Kind::MXF8F6F4
        : block == 32                                  ? Kind::MXF4
                                                       : Kind::MXF4NVF4,
        getCtaGroup(b), block == 32 ? Block::BLOCK32 : Block::BLOCK16, discard,
        acc, lhs, rhs, b.createI32(int32_t(fields.encode())), accumulate,
        aScales, bScales);
  };
  buildOnMmaIssuer(b, [&] {
    // Otherwise LLVM keeps each K step's address of a reused operand live.
    for (Value &base : bases)
      base = emitTiedAsm(b, "", base).front();
    for (int64_t k = 0; k < shape.k; k += op.getInstructionK())
      for (int64_t m = 0; m < shape.m; m += fields.m)
        for (int64_t n = 0; n < shape.n; n += fields.n)
          issue(m, n, k);
  });
}

static void lowerCopyScales(ThreadBuilder &b, CopyScalesOp op,
                            Operands<CopyScalesOp> in) {
  ViewType from = op.getSource().getType(), to = op.getDestination().getType();
  // An atom is 32 rows of 16 bytes, replicated to each quarter of the lanes.
  SharedDescriptor atom{.strideBytes = 128};
  buildOnMmaIssuer(b, [&] {
    Value address = getAddressField(b, in.getSource().front());
    for (int64_t row = 0; row < from.getShape()[0]; row += kScaleAtomRows) {
      for (int64_t scale = 0; scale < from.getShape()[1];
           scale += kScaleAtomColumns) {
        Value columns =
            getTmemOperand(b, to, in.getDestination().front(), {row, scale});
        Value source = encodeDescriptor(b, atom, from, address, {row, scale});
        NVVM::Tcgen05CpOp::create(
            b, NVVM::Tcgen05CpShape::SHAPE_32x128b, getCtaGroup(b),
            NVVM::Tcgen05CpMulticast::WARPX4, NVVM::Tcgen05CpSrcFormatAttr(),
            columns, source);
      }
    }
  });
}

void nvvm::addMmaLowerings(Lowerings &lowerings) {
  lowerings.add<TiledMmaOp>(lowerMmaSync);
  lowerings.add<DescriptorOp>(lowerDescriptor);
  lowerings.add<PendingOp>(lowerPending);
  lowerings.add<AwaitOp>(lowerAwait);
  lowerings.add<WgmmaOp>(lowerWgmma);
  lowerings.add<UmmaOp>(lowerUmma);
  lowerings.add<CopyScalesOp>(lowerCopyScales);
}
