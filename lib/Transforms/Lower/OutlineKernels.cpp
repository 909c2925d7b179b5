//===- OutlineKernels.cpp - From launches to functions --------------------===//

#include "tilecore/Analysis/WrittenViews.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Transforms/Passes.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringExtras.h"

namespace tilecore {
#define GEN_PASS_DEF_OUTLINEKERNELS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Replaces the global views of TMA ops with tensor maps that the host encodes.
static void introduceTensorMaps(LaunchOp launch) {
  DenseMap<std::tuple<Value, Attribute, int64_t, Packing>, Value> maps;
  launch.walk([&](Operation *op) {
    if (!isa<TmaLoadOp, TmaGatherOp, TmaStoreOp>(op))
      return;
    SmallVector<Access, 3> accesses = getAccesses(op);
    const Access &global = accesses[1];
    auto store = dyn_cast<TmaStoreOp>(op);
    int64_t partitionCount =
        store ? store.getPartitionCount(getWarpRange(op).warps) : 1;
    if (auto load = dyn_cast<TmaLoadOp>(op))
      partitionCount = load.getPartitionCount(launch.getClusterSize());
    TmaPlan plan =
        *planTma(global.getType(), accesses[0].getType(), partitionCount);
    if (isa<TmaGatherOp>(op))
      plan.box[0] = 1;
    SmallVector<int64_t> box(global.getType().getRank(), 1);
    for (auto [to, from] :
         llvm::zip(llvm::reverse(box), llvm::reverse(plan.box)))
      to = from;
    if (plan.packing == TmaPlan::Packing::ScaleAtoms)
      box = {plan.box[0] / kScaleAtomRows, plan.box[1] / kScaleAtomColumns,
             kScaleAtomBytes};
    auto packing = accesses[0].getType().getElementType().isTF32()
                       ? Packing::Tf32
                       : static_cast<Packing>(plan.packing);
    if (store && store.getAdd() && global.getType().getElementType().isFloat())
      packing = Packing::Float;
    TileBuilder b(op->getLoc(), launch);
    Value &map = maps[{global.getView(), b.getDenseI64ArrayAttr(box),
                       plan.swizzleBytes, packing}];
    if (!map)
      map = TensorMapOp::create(
          b, TensorMapType::get(b.getContext(), global.getType()),
          global.getView(), box, plan.swizzleBytes, packing);
    global.operand->set(map);
  });
}

/// Returns a stride of the host's `view`, as a constant if it is known.
static Value getStride(TileBuilder &host, Value view, unsigned dim) {
  if (dim == getViewType(view.getType()).getContiguousDim())
    return arith::ConstantIntOp::create(host, 1, 64);
  if (auto aligned = view.getDefiningOp<AssumeAlignedOp>())
    return getStride(host, aligned.getView(), dim);
  if (auto reinterpret = view.getDefiningOp<ReinterpretOp>();
      reinterpret && matchPattern(reinterpret.getStrides()[dim], m_Constant()))
    return reinterpret.getStrides()[dim];
  return StrideOp::create(host, view, dim);
}

/// Moves the body of `launch` into `kernel`, and returns the kernel arguments.
static SmallVector<Value> moveBody(LaunchOp launch, func::FuncOp kernel) {
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(launch.getRegion(), captured);
  TileBuilder host(launch), b(launch);
  Block *body = b.createBlock(&kernel.getBody());
  SmallVector<Value> parameters;
  auto addParameter = [&](Value value) -> Value {
    if (matchPattern(value, m_Constant()))
      return b.clone(*value.getDefiningOp())->getResult(0);
    parameters.push_back(value);
    return body->addArgument(value.getType(), launch.getLoc());
  };

  for (Value value : captured) {
    Value deviceValue;
    if (auto view = dyn_cast<ViewType>(value.getType())) {
      Value address = addParameter(AddressOp::create(host, value));
      auto sizes = llvm::map_to_vector(host.getSizes(value), addParameter);
      SmallVector<Value> strides;
      for (unsigned dim : llvm::seq(view.getRank()))
        strides.push_back(addParameter(getStride(host, value, dim)));
      deviceValue = MakeViewOp::create(b, view, address, sizes, strides);
    } else if (value.getType().isInteger(1)) {
      // Kernel parameters must be a whole number of bytes.
      deviceValue = b.createOrFold<arith::TruncIOp>(
          value.getType(), addParameter(host.createOrFold<arith::ExtUIOp>(
                               b.getI32Type(), value)));
    } else if (value.getType().isInteger(32) &&
               isMultipleOf(value, kVectorBytes)) {
      // Keeps accesses at this coordinate provably aligned.
      deviceValue = b.apply<arith::AndIOp>(addParameter(value), -kVectorBytes);
    } else {
      deviceValue = addParameter(value);
    }
    replaceAllUsesInRegionWith(value, deviceValue, launch.getRegion());
  }
  body->getOperations().splice(body->end(), launch.getBody()->getOperations());
  b.setInsertionPointToEnd(body);
  func::ReturnOp::create(b);
  kernel.setType(b.getFunctionType(body->getArgumentTypes(), {}));
  return parameters;
}

/// Returns a name that is valid in PTX and ELF for any function name.
static std::string getKernelName(LaunchOp launch, size_t index) {
  std::string name = "tile_";
  if (auto function = launch->getParentOfType<func::FuncOp>())
    for (char c : function.getName().take_front(64))
      name += llvm::isAlnum(c) ? c : '_';
  return name + "_" + std::to_string(index);
}

/// Replaces the characters of file names that a PTX string cannot contain.
static void sanitizeFileNames(ModuleOp kernels) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](FileLineColRange location) -> Attribute {
    std::string name = location.getFilename().str();
    std::ranges::replace_if(
        name, [](uint8_t c) { return c < ' ' || c == '"' || c == '\\'; }, '_');
    return FileLineColRange::get(StringAttr::get(location.getContext(), name),
                                 location.getStartLine(),
                                 location.getStartColumn());
  });
  replacer.recursivelyReplaceElementsIn(kernels, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);
}

/// A failed assertion reports its location, so merged kernels must agree on it.
static SmallVector<Location> getAssertionLocations(func::FuncOp kernel) {
  return llvm::map_to_vector(collectOps<cf::AssertOp>(kernel),
                             [](cf::AssertOp op) { return op.getLoc(); });
}

static LogicalResult outlineLaunch(LaunchOp launch, ModuleOp kernels) {
  TileDialect::KernelAttrHelper resources(launch.getContext());
  if (!resources.isAttrPresent(launch) || !launch.getBlocks())
    return launch.emitOpError(
        "requires tile-lower-tile-loops and tile-allocate to run first");
  llvm::SetVector<Value> written = findWrittenGlobalViews(launch);
  introduceTensorMaps(launch);

  TileBuilder b(launch.getLoc(), kernels.getBody(), kernels.getBody()->end());
  auto kernel = func::FuncOp::create(
      b, getKernelName(launch, llvm::range_size(kernels.getOps())),
      b.getFunctionType({}, {}));
  resources.setAttr(kernel, resources.getAttr(launch));
  if (BoolAttr isAllowed = launch.getScheduleOrEmpty().getDependentLaunch();
      isAllowed && !isAllowed.getValue())
    kernel->setAttr(kNoDependentLaunchAttrName, b.getUnitAttr());
  SmallVector<Value> parameters = moveBody(launch, kernel);
  for (auto other : kernels.getOps<func::FuncOp>()) {
    if (other != kernel &&
        resources.getAttr(other) == resources.getAttr(kernel) &&
        OperationEquivalence::isRegionEquivalentTo(
            &other.getBody(), &kernel.getBody(),
            OperationEquivalence::IgnoreLocations) &&
        getAssertionLocations(other) == getAssertionLocations(kernel)) {
      std::exchange(kernel, other).erase();
      break;
    }
  }

  b.setInsertionPoint(launch);
  CallOp::create(b,
                 SymbolRefAttr::get(kernels.getSymNameAttr(),
                                    FlatSymbolRefAttr::get(kernel)),
                 resources.getAttr(launch),
                 launch.isPersistent() && !launch.usesLaunchControl(),
                 launch.getBlocks(), parameters, written.getArrayRef());
  launch.erase();
  return success();
}

namespace {
struct OutlineKernelsPass
    : tilecore::impl::OutlineKernelsBase<OutlineKernelsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (Operation *existing = module.lookupSymbol(kKernelModuleName)) {
      existing->emitOpError("is named @")
          << kKernelModuleName
          << ", which is reserved for the module of kernels; rename it";
      return signalPassFailure();
    }
    SmallVector<LaunchOp> launches = collectOps<LaunchOp>(module);
    OpBuilder b = OpBuilder::atBlockEnd(module.getBody());
    auto kernels = ModuleOp::create(b, module.getLoc(), kKernelModuleName);
    for (LaunchOp launch : launches)
      if (failed(outlineLaunch(launch, kernels)))
        return signalPassFailure();
    sanitizeFileNames(kernels);
  }
};
} // namespace
