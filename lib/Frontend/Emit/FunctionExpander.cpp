//===- FunctionExpander.cpp - Expansion of one function -------------------===//

#include "FunctionExpander.h"

#include "../Attention/AttentionBackward.h"
#include "../Import/UnsupportedOps.h"
#include "../Matmul/ScaledMatmul.h"
#include "tilecore/Transforms/Assertions.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace tilecore;

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

/// Runs `build` in a detached block and then splices it in, so that host ops
/// created meanwhile precede it.
void FunctionExpander::buildDetached(Location location,
                                     function_ref<void(TileBuilder &)> build) {
  OwningOpRef<ModuleOp> detached = ModuleOp::create(location);
  TileBuilder b(location, detached->getBodyRegion());
  build(b);
  host.b.getBlock()->getOperations().splice(
      host.b.getInsertionPoint(), detached->getBody()->getOperations());
}

TensorSlice FunctionExpander::getFullSlice(Value tensor) const {
  size_t rank = cast<ShapedType>(tensor.getType()).getRank();
  return {tensor, Polynomials(rank), SmallVector<int64_t>(rank, 1)};
}

/// Returns what the `tensor.insert_slice` or the scatter that defines `tensor`
/// writes.
TensorSlice FunctionExpander::getUpdatedSlice(Value tensor) const {
  TensorSlice slice = getFullSlice(tensor);
  slice.tensor = tensor.getDefiningOp()->getOperand(0);
  auto insert = tensor.getDefiningOp<tensor::InsertSliceOp>();
  if (!insert) {
    size_t windowRank = sizes.getShape(slice.tensor).size() - 1;
    std::fill(slice.strides.begin(), slice.strides.end() - windowRank, 0);
    slice.consumer = tensor.getDefiningOp();
    return slice;
  }
  slice.strides = llvm::to_vector(insert.getStaticStrides());
  for (auto [dim, offset] : llvm::enumerate(insert.getMixedOffsets()))
    slice.offsets[dim] = sizes.get(offset);
  for (unsigned dim : insert.getDroppedDims().set_bits())
    slice.strides[dim] = 0;
  return slice;
}

/// Returns the slices that `tensor.concat`, `tensor.insert_slice` or scatter
/// ops assemble `tensor` from, in write order. Returns none for other ops.
SmallVector<TensorSlice> FunctionExpander::getSlices(Value tensor) const {
  SmallVector<TensorSlice> slices;
  if (auto concat = tensor.getDefiningOp<tensor::ConcatOp>()) {
    TensorSlice next = getFullSlice(tensor);
    for (Value input : concat.getInputs()) {
      next.tensor = input;
      slices.push_back(next);
      Polynomial &offset = next.offsets[concat.getDim()];
      offset = offset + sizes.getShape(input)[concat.getDim()];
    }
    return slices;
  }
  Value dest = tensor;
  for (; getUpdatedTensor(dest) && (dest == tensor || !isMaterialized(dest));
       dest = getUpdatedTensor(dest))
    slices.push_back(getUpdatedSlice(dest));
  if (dest != tensor && !dest.getDefiningOp<tensor::EmptyOp>())
    slices.push_back(getFullSlice(dest));
  std::ranges::reverse(slices);
  return slices;
}

void FunctionExpander::buildLaunch(const TensorSlice &slice,
                                   const Buffer &buffer, bool isCopy,
                                   Value concat) {
  LaunchPlan launchPlan(
      slice.tensor, sizes, *this,
      [&](const Polynomials &index) {
        return StridedAccess{buffer, slice.mapIndex(index)};
      },
      isCopy, slice.consumer);
  Location location =
      slice.consumer ? slice.consumer->getLoc() : slice.tensor.getLoc();
  host.b.setLoc(location);
  SmallVector<PendingWrite, 1> writes;
  for (const LaunchOutput &output : launchPlan.outputs) {
    bool isStrided = launchPlan.hasContraction() ||
                     (!launchPlan.consumer.isScatter() &&
                      output.access.hasView(launchPlan.loops));
    writes.push_back(isStrided
                         ? host.startWrite(output.access, launchPlan.loops)
                         : PendingWrite());
  }
  if (host.hasFailed)
    return;
  buildDetached(location, [&](TileBuilder &b) {
    LaunchBuilder(launchPlan,
                  llvm::map_to_vector(writes, std::mem_fn(&PendingWrite::view)),
                  host, *this, b)
        .build(options.target, options.tile);
    for (LaunchOp launch : b.getBlock()->getOps<LaunchOp>())
      mergeableLaunches[launch] = writes[0].isPacked ? Value() : concat;
  });
  for (const PendingWrite &write : writes)
    host.finishWrite(write);
}

/// Returns true if `concat` joins two non-empty tensors of one static shape.
static bool isPair(tensor::ConcatOp concat) {
  auto type = cast<ShapedType>(concat.getOperand(0).getType());
  return concat->getNumOperands() == 2 && type.hasStaticShape() &&
         type.getNumElements() != 0 && concat.getOperand(1).getType() == type;
}

void FunctionExpander::computeInto(Value tensor, const Buffer &buffer) {
  if (tm_tensor::OpView op(tensor.getDefiningOp()); op && !op.isScatter()) {
    TensorSlice slice = getFullSlice(op->getOperand(0));
    slice.consumer = op.getOperation();
    return buildLaunch(slice, buffer, /*isCopy=*/true);
  }
  SmallVector<TensorSlice> slices = getSlices(tensor);
  // One launch computes both halves of a rotation from the same products.
  auto concat = tensor.getDefiningOp<tensor::ConcatOp>();
  if (slices.empty() ||
      (concat && isPair(concat) && plan.matvecResults.contains(tensor)))
    return buildLaunch(getFullSlice(tensor), buffer, /*isCopy=*/false);
  for (const TensorSlice &slice : slices)
    buildLaunch(slice, buffer, /*isCopy=*/true, concat ? tensor : Value());
}

void FunctionExpander::buildDeviceAssertion(cf::AssertOp op) {
  host.b.setLoc(op.getLoc());
  buildDetached(op.getLoc(), [&](TileBuilder &b) {
    Value one = b.createI32(1);
    b.createTiledLaunch({one, one}, {1, 1}, [&](ValueRange) {
      ExprValue condition(b, getScalarInLaunch(op.getArg(), b));
      assertNoViolation(b, equals(condition, 0), op.getMsg());
    });
  });
}

/// If a pending function result only rearranges `tensor`, returns the view of
/// that result into which `tensor` can be written directly.
std::optional<PendingWrite> FunctionExpander::tryWriteIntoResult(Value tensor) {
  Polynomials shape = sizes.getShape(tensor);
  for (auto *result = pendingResults.begin(); result != pendingResults.end();
       ++result) {
    if (result->first == tensor) {
      PendingWrite write{result->second.view};
      pendingResults.erase(result);
      return write;
    }
    IndexAnalysis analysis = makeAnalysis();
    Element element{result->first, analysis.makeIndex(result->second.sizes)};
    Value expr;
    analysis.repeatUntilStable(
        [&] { expr = analysis.traceDefinition(element); });
    const Leaf *leaf = analysis.getLeaf(expr);
    if (!leaf || leaf->element.tensor != tensor ||
        multiplyAll(shape) != multiplyAll(result->second.sizes))
      continue;
    StridedAccess access{result->second, analysis.resolve(element.index)};
    SmallVector<Loop> loops;
    size_t axisCount = 0;
    bool isPermutation = true;
    for (auto [coordinate, size] :
         llvm::zip_equal(leaf->element.index, shape)) {
      const Loop &loop =
          loops.emplace_back(analysis, analysis.getAxes(coordinate));
      axisCount += loop.axes.size();
      isPermutation &= loop.linearIndex == coordinate && loop.size == size &&
                       access.getMergeability(loop) != StridedAccess::Never;
    }
    if (!isPermutation ||
        axisCount != analysis.getAxes(leaf->element.index).size() ||
        axisCount != analysis.getAxes(access.index).size() ||
        loops.back().axes.empty() || !access.isContiguousInAny(loops.back()))
      continue;
    buffers.insert(*result);
    pendingResults.erase(result);
    return host.startWrite(access, loops);
  }
  return std::nullopt;
}

static bool isReshaped(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<tensor::ReshapeOp>(user) ||
           (isa<tensor::CastOp>(user) && isReshaped(user->getResult(0)));
  });
}

PendingWrite FunctionExpander::allocateAttentionResult(OpResult tensor) {
  Polynomials shape = sizes.getShape(tensor);
  if (std::optional<PendingWrite> write = tryWriteIntoResult(tensor)) {
    buffers[tensor] = host.wrapView(write->view, shape);
    return *write;
  }
  // In [batch, query, head, head_dim] order, the output projection reads
  // contiguous rows, unless it reads a reshape of the result.
  bool isOut =
      shape.size() == 4 && tensor.getResultNumber() < 3 && !isReshaped(tensor);
  if (isOut)
    std::swap(shape[1], shape[2]);
  Buffer buffer = host.allocate(getElementTypeOrSelf(tensor), shape);
  if (isOut) {
    std::swap(buffer.sizes[1], buffer.sizes[2]);
    std::swap(buffer.strides[1], buffer.strides[2]);
    buffer.view = host.b.permute(buffer.view, {0, 2, 1, 3});
  }
  buffers[tensor] = buffer;
  return {buffer.view};
}

void FunctionExpander::expandAttentionOp(Operation *op) {
  SmallVector<PendingWrite, 2> writes;
  buildDetached(op->getLoc(), [&](TileBuilder &b) {
    auto backward = dyn_cast<AttentionBackwardOp>(op);
    SmallVector<Value> placeholders =
        backward ? expandAttentionBackward(backward, b, *this, options.target,
                                           options.attentionTile)
                 : expandAttention(cast<AttentionOp>(op), b, *this,
                                   options.target, options.attentionTile);
    for (auto [tensor, placeholder] :
         llvm::zip_equal(op->getResults(), placeholders)) {
      host.b.setLoc(op->getLoc());
      writes.push_back(allocateAttentionResult(tensor));
      placeholder.replaceAllUsesWith(host.castView(
          writes.back().view, cast<ViewType>(placeholder.getType())));
    }
  });
  for (const PendingWrite &write : writes)
    host.finishWrite(write);
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Buffer FunctionExpander::allocate(Value tensor) {
  host.b.setLoc(tensor.getLoc());
  return host.allocate(getElementTypeOrSelf(tensor), sizes.getShape(tensor));
}

Buffer FunctionExpander::getBuffer(Value tensor) {
  if (auto it = buffers.find(tensor); it != buffers.end())
    return it->second;
  Operation *op = tensor.getDefiningOp();
  if (isa<AttentionOp, AttentionBackwardOp>(op)) {
    expandAttentionOp(op);
    return buffers.at(tensor);
  }
  Buffer buffer;
  auto *result = llvm::find_if(
      pendingResults, [&](const auto &entry) { return entry.first == tensor; });
  if (inPlaceUpdates.contains(tensor)) {
    buffer = getBuffer(getUpdatedTensor(tensor));
    buildLaunch(getUpdatedSlice(tensor), buffer, /*isCopy=*/true);
  } else if (ElementsAttr data; matchPattern(op, m_Constant(&data)) &&
                                !isa<SplatElementsAttr>(data)) {
    host.b.setLoc(op->getLoc());
    buffer = host.makeConstant(data);
  } else if (result != pendingResults.end() &&
             plan.materialized.contains(tensor)) {
    buffer = result->second;
    pendingResults.erase(result);
    computeInto(tensor, buffer);
  } else if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                 tensor::ReshapeOp>(op)) {
    // A dense buffer can be viewed in any shape.
    Value source = op->getOperand(0);
    if (isMaterialized(source))
      buffer = getBuffer(source);
    if (!buffer.view || buffer.isCallerOwned ||
        buffer.strides != getDenseStrides(buffer.sizes))
      buildLaunch(getFullSlice(source), buffer = allocate(source),
                  /*isCopy=*/true);
    buffer.sizes = sizes.getShape(tensor);
    buffer.strides = getDenseStrides(buffer.sizes);
    buffer.matchesView = false;
  } else {
    computeInto(tensor, buffer = allocate(tensor));
  }
  return buffers[tensor] = buffer;
}

Value FunctionExpander::getView(Value tensor) {
  if (Value cached = views.lookup(tensor))
    return cached;
  IndexAnalysis analysis = makeAnalysis();
  Element element{tensor, analysis.makeIndex(sizes.getShape(tensor))};
  Value expr;
  analysis.repeatUntilStable([&] { expr = analysis.trace(element); });
  if (auto byte = expr.getDefiningOp<arith::ExtUIOp>();
      byte && byte.getType() == getStorageType(byte.getIn().getType()))
    expr = byte.getIn();
  SmallVector<Loop> loops;
  for (const Polynomial &coordinate : element.index)
    loops.emplace_back(analysis, analysis.getAxes(coordinate));

  std::optional<StridedAccess> access;
  if (analysis.isLeaf(expr, Leaf::Read)) {
    const Element &source = analysis.getLeaf(expr)->element;
    access = {getBuffer(source.tensor), source.index};
  }
  if (!access || !access->isContiguousInAny(loops) ||
      llvm::any_of(loops, [&](const Loop &loop) {
        return access->getMergeability(loop) == StridedAccess::Never ||
               (!loop.axes.empty() && !access->dependsOnLoop(loop));
      }))
    access = {getBuffer(tensor), analysis.resolve(element.index)};
  host.b.setLoc(tensor.getLoc());
  return views[tensor] = host.getView(*access, loops);
}

Value FunctionExpander::traceWithoutReductions(IndexAnalysis &analysis,
                                               function_ref<Value()> trace) {
  Value expr;
  analysis.repeatUntilStable([&] { expr = trace(); });
  for (Value subexpr : IndexAnalysis::getSubexpressions(expr))
    if (analysis.isReductionLeaf(subexpr))
      getBuffer(analysis.getLeaf(subexpr)->element.tensor);
  analysis.repeatUntilStable([&] { expr = trace(); });
  return expr;
}

Value FunctionExpander::getScalarInLaunch(Value scalar, TileBuilder &b) {
  IndexAnalysis analysis = makeAnalysis();
  Value expr = traceWithoutReductions(
      analysis, [&] { return analysis.traceScalar(scalar); });
  return TileEmitter(analysis, host, *this, b).emit(expr);
}

//===----------------------------------------------------------------------===//
// The function
//===----------------------------------------------------------------------===//

LogicalResult FunctionExpander::checkSizes() {
  for (Operation &op : *oldBody)
    if (std::optional<UnsupportedOp> error = findUnsupportedSize(&op, sizes))
      return error->emit();
  for (OpOperand &result : oldBody->getTerminator()->getOpOperands())
    if (Value argument = getWrittenArgument(result);
        argument && sizes.getShape(argument) != sizes.getShape(result.get()))
      return result.getOwner()->emitOpError("operand #")
             << result.getOperandNumber()
             << " must have the same sizes as argument #"
             << cast<BlockArgument>(argument).getArgNumber()
             << ", which it overwrites, but its dynamic sizes may differ";
  return success();
}

void FunctionExpander::addArguments(Block *body) {
  for (BlockArgument argument : oldBody->getArguments()) {
    Type type = argument.getType();
    bool isTensor = isa<TensorType>(type);
    Value newArgument =
        body->addArgument(isTensor         ? HostBuilder::getViewType(type)
                          : type.isIndex() ? getSignatureType(type)
                                           : type,
                          argument.getLoc());
    host.setArgument(argument, newArgument);
    if (isTensor)
      buffers[argument] = host.wrapView(newArgument, sizes.getShape(argument));
  }
}

LogicalResult FunctionExpander::run() {
  if (failed(checkSizes()))
    return failure();
  Block *body = host.b.createBlock(oldBody);
  addArguments(body);
  for (const SizeCheck &sizeCheck : sizes.getChecks())
    host.assertSizeCheck(sizeCheck);
  for (Operation &op : *oldBody)
    if (auto matmul = dyn_cast<ScaledMatmulLike>(op))
      assertScaledMatmulShapes(host.b, matmul, [&](Value tensor) {
        return llvm::map_to_vector(sizes.getShape(tensor), [&](auto &size) {
          return host.getSize(size);
        });
      });

  Operation *terminator = oldBody->getTerminator();
  SmallVector<Value> results;
  SmallVector<std::pair<Value, Value>> updates;
  for (OpOperand &result : terminator->getOpOperands()) {
    Value tensor = result.get();
    host.b.setLoc(tensor.getLoc());
    if (Value argument = getWrittenArgument(result)) {
      if (tryUpdateInPlace(tensor, argument))
        continue;
      updates.emplace_back(tensor, argument);
      if (tensor.hasOneUse() && !tm_tensor::OpView(tensor.getDefiningOp()))
        plan.materialized.erase(tensor);
      continue;
    }
    pendingResults.emplace_back(
        tensor, host.makeResult(tensor.getType(), sizes.getShape(tensor)));
    results.push_back(pendingResults.back().second.view);
  }

  for (Operation &op : *oldBody) {
    if (auto assertion = dyn_cast<cf::AssertOp>(op);
        assertion && !sizes.isHostComputable(sizes.get(assertion.getArg())))
      buildDeviceAssertion(assertion);
    for (Value tensor : op.getResults())
      if (plan.materialized.contains(tensor) ||
          (isa<AttentionOp, AttentionBackwardOp>(op) &&
           plan.live.contains(tensor)))
        getBuffer(tensor);
  }
  for (auto &[tensor, buffer] : std::exchange(pendingResults, {}))
    buildLaunch(getFullSlice(tensor), buffer, /*isCopy=*/true);
  writeArguments(updates);

  func::ReturnOp::create(host.b, terminator->getLoc(), results);
  function.removeResAttrsAttr();
  function.setType(host.b.getFunctionType(body->getArgumentTypes(),
                                          ValueRange(results).getTypes()));
  if (!host.hasFailed)
    mergeLaunches(*body, mergeableLaunches, options.target);
  oldBody->erase();
  eraseDeadOps(function);
  return failure(host.hasFailed);
}
