//===- ManifestBuilder.cpp - The host function as data --------------------===//
//
// Both branches of each `scf.if` are flattened into one list of expressions,
// and launches, workspace and requirements are guarded by their path condition.
//
//===----------------------------------------------------------------------===//

#include "ManifestBuilder.h"
#include "tilecore/Compiler/Stages.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "tilecore/Analysis/Accesses.h"
#include "tilecore/Analysis/Execution.h"
#include "tilecore/Analysis/WrittenViews.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tilecore;
using runtime::ExprId;

void ManifestBuilder::addRequirement(ExprId guard, ExprId condition,
                                     Operation *op, const Twine &message) {
  ExprId holds = select(guard, condition, getConstant(1));
  if (!requiredConditions.insert(holds).second)
    return;
  std::string prefix;
  if (auto line = op->getLoc()->findInstanceOf<FileLineColLoc>())
    prefix =
        (line.getFilename().getValue() + ":" + Twine(line.getLine()) + ": ")
            .str();
  manifest.requirements.push_back({holds, (prefix + message).str()});
}

/// Requires that `size` does not overflow, which would silently skip work.
void ManifestBuilder::requireNoOverflow(ExprId guard, ExprId size,
                                        Operation *op) {
  for (ExprId check : buildOverflowChecks(size))
    addRequirement(
        guard, check, op,
        "the integer arithmetic of a size or a tile count overflows");
}

ExprId ManifestBuilder::getSize(Value size, ExprId guard, Operation *op) {
  requireNoOverflow(guard, getSigned(size), op);
  return getExpr(size);
}

static runtime::DataType getDataType(Type element) {
  using runtime::DataType;
  if (isa<FloatType>(element))
    return TypeSwitch<Type, DataType>(element)
        .Case([](Float64Type) { return DataType::F64; })
        .Case([](Float16Type) { return DataType::F16; })
        .Case([](BFloat16Type) { return DataType::BF16; })
        .Case([](Float8E4M3FNType) { return DataType::E4M3; })
        .Case([](Float8E4M3FNUZType) { return DataType::E4M3Fnuz; })
        .Case([](Float8E5M2Type) { return DataType::E5M2; })
        .Case([](Float8E8M0FNUType) { return DataType::E8M0; })
        .Default(DataType::F32);
  if (element.isInteger(1))
    return DataType::Bool;
  return std::array{DataType::I8, DataType::I16, DataType::I32,
                    DataType::I64}[llvm::Log2_64(getElementBytes(element))];
}

FailureOr<runtime::Operand> ManifestBuilder::describeOperand(Value value) {
  auto view = dyn_cast<ViewType>(value.getType());
  Type element = view ? view.getElementType() : value.getType();
  if (element.isTF32())
    return emitError(value.getLoc(), "an array cannot hold tf32; pass f32, and "
                                     "round it with arith.truncf");
  runtime::Operand operand;
  operand.type = getDataType(element);
  if (view) {
    for (int64_t size : view.getShape())
      operand.shape.push_back(
          ShapedType::isDynamic(size) ? runtime::Operand::kDynamic : size);
    operand.contiguousDim = view.getContiguousDim();
    operand.alignment = view.getAlignment();
  }
  return operand;
}

HostValue ManifestBuilder::getOperandView(unsigned index, ViewType type) {
  HostValue view{add(Kind::Address, index)};
  for (unsigned dim : llvm::seq(type.getRank())) {
    view.sizes.push_back(add(Kind::Size, index, dim));
    view.strides.push_back(dim == type.getContiguousDim()
                               ? getConstant(1)
                               : add(Kind::Stride, index, dim));
  }
  return view;
}

ExprId ManifestBuilder::buildIsAligned(Value value, int64_t alignment) {
  auto type = cast<ViewType>(value.getType());
  HostValue view = values.at(value);
  ExprId bits = view.value, isInRange = getConstant(1);
  auto requireBelow = [&](ExprId expr, int64_t limit) {
    isInRange =
        add(Kind::And, isInRange, add(Kind::Less, getConstant(0), expr));
    isInRange =
        add(Kind::And, isInRange, add(Kind::Less, expr, getConstant(limit)));
  };
  for (unsigned dim : llvm::seq(type.getRank())) {
    ExprId step =
        dim == type.getContiguousDim() ? view.sizes[dim] : view.strides[dim];
    ExprId bytes = add(Kind::Mul, step, getConstant(type.getElementBytes()));
    bits = add(Kind::Or, bits, bytes);
    // The limits of cuTensorMapEncodeTiled.
    requireBelow(bytes, int64_t{1} << 40);
    requireBelow(view.sizes[dim], int64_t{1} << 32);
  }
  return add(Kind::And, isInRange,
             buildNot(add(Kind::And, bits, getConstant(alignment - 1))));
}

HostValue ManifestBuilder::evaluateAlloc(AllocOp alloc, ExprId guard) {
  ViewType type = alloc.getType();
  HostValue view;
  auto dynamicSize = alloc.getSizes().begin();
  for (int64_t size : type.getShape()) {
    view.sizes.push_back(ShapedType::isDynamic(size)
                             ? getSize(*dynamicSize++, guard, alloc)
                             : getConstant(size));
    if (ShapedType::isDynamic(size))
      addRequirement(guard, add(Kind::Less, getConstant(-1), view.sizes.back()),
                     alloc, "a size cannot be negative");
  }
  for (OpOperand &result : function.front().getTerminator()->getOpOperands()) {
    if (result.get() != alloc)
      continue;
    unsigned index = result.getOperandNumber();
    manifest.results[index].sizes.assign(view.sizes.begin(), view.sizes.end());
    HostValue resultView =
        getOperandView(function.getNumArguments() + index, type);
    // Sizes must not depend on a result, as other results' sizes may use them.
    resultView.sizes = view.sizes;
    return resultView;
  }
  view.strides.resize(type.getRank());
  ExprId elements = getConstant(1);
  for (int64_t dim : type.getDimsInnermostFirst())
    view.strides[dim] =
        std::exchange(elements, add(Kind::Mul, elements, view.sizes[dim]));
  if (auto address = workspaceAddresses.find(alloc->getAttr(kBufferIdAttrName));
      address != workspaceAddresses.end()) {
    view.value = address->second;
    return view;
  }
  ExprId bytes = add(Kind::Mul, elements, getConstant(type.getElementBytes()));
  view.value = add(Kind::Workspace, select(guard, bytes, getConstant(0)));
  if (Attribute id = alloc->getAttr(kBufferIdAttrName))
    workspaceAddresses[id] = view.value;
  return view;
}

HostValue ManifestBuilder::evaluateReinterpret(ReinterpretOp op, ExprId guard) {
  const HostValue &source = values.at(op.getView());
  ExprId bytes = add(Kind::Mul, getSigned(op.getOffset()),
                     getConstant(op.getType().getElementBytes()));
  HostValue view{add(Kind::Add, source.value, bytes), {}, {}, source.arguments};
  for (auto [size, stride] : llvm::zip_equal(op.getSizes(), op.getStrides())) {
    view.sizes.push_back(getSize(size, guard, op));
    view.strides.push_back(getSigned(stride));
    if (!isNonNegative(size))
      addRequirement(guard, add(Kind::Less, getConstant(-1), getExpr(size)), op,
                     "a size cannot be negative");
  }
  return view;
}

HostValue ManifestBuilder::addData(DataOp op) {
  auto [address, isNew] = dataAddresses.try_emplace(op.getValue());
  if (isNew)
    address->second = add(Kind::Data, std::ssize(manifest.data));
  HostValue view{address->second};
  ArrayRef<int64_t> shape = op.getType().getShape();
  int64_t elements = 1;
  for (int64_t size : llvm::reverse(shape)) {
    view.sizes.insert(view.sizes.begin(), getConstant(size));
    view.strides.insert(view.strides.begin(), getConstant(elements));
    elements *= size;
  }
  if (!isNew)
    return view;
  auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
  ArrayRef<char> raw =
      dense ? dense.getRawData()
            : cast<DenseResourceElementsAttr>(op.getValue()).getData();
  std::string &bytes = manifest.data.emplace_back();
  for (int64_t copies = dense && dense.isSplat() ? elements : 1; copies > 0;
       --copies)
    bytes.append(raw.begin(), raw.end());
  return view;
}

/// Returns true if `op` is a constant that outlining will move into kernels.
static bool isKernelConstant(Operation *op) {
  return matchPattern(op, m_Constant()) &&
         llvm::all_of(op->getUsers(), [](Operation *user) {
           return user->getParentOfType<LaunchOp>();
         });
}

std::optional<HostValue> ManifestBuilder::evaluateOp(Operation *op,
                                                     ExprId guard) {
  using Result = std::optional<HostValue>;
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](AllocOp alloc) { return evaluateAlloc(alloc, guard); })
      .Case(
          [&](ReinterpretOp view) { return evaluateReinterpret(view, guard); })
      .Case([&](DataOp data) { return addData(data); })
      .Case([&](DimOp dim) {
        return HostValue{values.at(dim.getView()).sizes[dim.getDim()]};
      })
      .Case([&](StrideOp dim) {
        return HostValue{values.at(dim.getView()).strides[dim.getDim()]};
      })
      .Case([&](AddressOp address) {
        return HostValue{getExpr(address.getView())};
      })
      .Case([&](MultiprocessorCountOp count) {
        return HostValue{add(Kind::MultiprocessorCount, count.getNominal())};
      })
      .Case([&](IsAlignedOp query) {
        return HostValue{
            buildIsAligned(query.getView(), int64_t(query.getBytes()))};
      })
      .Case<AssumeAlignedOp, TensorMapOp>(
          [&](auto alias) { return values.at(alias.getView()); })
      .Case([&](arith::SelectOp selectOp) {
        return mergeValues(getExpr(selectOp.getCondition()),
                           selectOp.getTrueValue(), selectOp.getFalseValue());
      })
      .Case([&](PermuteOp permute) {
        HostValue view = values.at(permute.getView());
        applyPermutationToVector(view.sizes, permute.getOrder());
        applyPermutationToVector(view.strides, permute.getOrder());
        return view;
      })
      .Default([&](Operation *) -> Result {
        auto operands = llvm::map_to_vector(
            op->getOperands(), [&](Value operand) { return getExpr(operand); });
        std::optional<ExprId> value = evaluateInteger(op, operands);
        if (!value && !isKernelConstant(op))
          value = evaluateFloat(op, operands);
        return value ? Result(HostValue{*value}) : Result();
      });
}

/// Returns the dynamic shared memory size of a launch. A block that finds no
/// free tensor memory waits in `tcgen05.alloc`, and keeps its tile from idle
/// multiprocessors. So each block requests enough shared memory that no more
/// become resident than the tensor memory holds.
static int64_t getLaunchSharedBytes(KernelAttr resources,
                                    const Target &target) {
  if (resources.getTmemColumns() == 0)
    return resources.getSharedBytes();
  int64_t maxBlockCount = target.tmemColumns / resources.getTmemColumns();
  return std::max(resources.getSharedBytes(),
                  target.sharedBytes / (maxBlockCount + 1) + 1);
}

void ManifestBuilder::addLaunch(CallOp call, ExprId guard) {
  KernelAttr resources = call.getNeeds();
  runtime::Launch launch{call.getKernel().getLeafReference().str(),
                         guard,
                         getExpr(call.getBlocks()),
                         call.getPersistent(),
                         uint32_t(resources.getWarps() * target->warpSize),
                         uint32_t(resources.getCluster()),
                         uint32_t(getLaunchSharedBytes(resources, *target))};
  launch.overlaps = target->hasDependentLaunch;
  requireNoOverflow(guard, launch.blocks, call);
  for (Value parameter : call.getParameters()) {
    auto map = parameter.getDefiningOp<TensorMapOp>();
    if (!map) {
      auto bytes = uint32_t(getElementBytes(parameter.getType()));
      launch.parameters.emplace_back(runtime::ScalarRecipe{
          truncate(getExpr(parameter), 8 * bytes), bytes});
      continue;
    }
    ViewType type = map.getView().getType();
    const HostValue &view = values.at(parameter);
    runtime::TensorMapRecipe recipe{uint32_t(type.getElementBytes()),
                                    view.value};
    recipe.swizzleBytes = map.getSwizzle();
    for (int64_t dim : type.getDimsInnermostFirst()) {
      recipe.sizes.push_back(view.sizes[dim]);
      recipe.box.push_back(map.getBox()[dim]);
      if (dim != type.getContiguousDim())
        recipe.strides.push_back(view.strides[dim]);
    }
    recipe.padsNibbles = map.getPacking() == Packing::SpreadFp4;
    recipe.roundsToTf32 = map.getPacking() == Packing::Tf32;
    if (map.getPacking() == Packing::Float)
      recipe.floatType = getDataType(type.getElementType());
    // A box is at most 256 elements long, so an atom moves as 16-bit ones.
    if (map.getPacking() == Packing::ScaleAtoms) {
      recipe.elementBytes = 2;
      recipe.box.front() /= 2;
      recipe.sizes.front() = getConstant(recipe.box.front());
      for (ExprId &stride : recipe.strides)
        stride = add(Kind::Div, stride, getConstant(2));
    }
    launch.parameters.emplace_back(std::move(recipe));
  }
  markWritten(call.getWritten());
  manifest.launches.push_back(std::move(launch));
}

void ManifestBuilder::addVariant(LaunchOp launch, ExprId guard) {
  markWritten(findWrittenGlobalViews(launch).getArrayRef());
  manifest.variantGuards.push_back(guard);
  variants.push_back(launch);
}

void ManifestBuilder::markWritten(ValueRange views) {
  for (Value view : views)
    for (unsigned argument : values.lookup(view).arguments)
      manifest.arguments[argument].written = true;
}

LogicalResult ManifestBuilder::visitBranch(scf::IfOp branch, ExprId guard) {
  ExprId condition = getExpr(branch.getCondition());
  if (failed(
          visitBlock(*branch.thenBlock(), add(Kind::And, guard, condition))) ||
      (branch.elseBlock() &&
       failed(visitBlock(*branch.elseBlock(),
                         add(Kind::And, guard, buildNot(condition))))))
    return failure();
  for (OpResult result : branch.getResults())
    values[result] = mergeValues(
        condition, branch.thenYield().getOperand(result.getResultNumber()),
        branch.elseYield().getOperand(result.getResultNumber()));
  return success();
}

HostValue ManifestBuilder::mergeValues(ExprId condition, Value trueValue,
                                       Value falseValue) {
  HostValue merged = values.at(trueValue);
  const HostValue &other = values.at(falseValue);
  merged.value = select(condition, merged.value, other.value);
  for (size_t dim : llvm::seq(merged.sizes.size())) {
    merged.sizes[dim] = select(condition, merged.sizes[dim], other.sizes[dim]);
    merged.strides[dim] =
        select(condition, merged.strides[dim], other.strides[dim]);
  }
  merged.arguments.append(other.arguments);
  return merged;
}

LogicalResult ManifestBuilder::visitBlock(Block &block, ExprId guard) {
  for (Operation &op : block.without_terminator()) {
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      if (failed(visitBranch(branch, guard)))
        return failure();
    } else if (auto call = dyn_cast<CallOp>(op)) {
      addLaunch(call, guard);
    } else if (auto launch = dyn_cast<LaunchOp>(op)) {
      addVariant(launch, guard);
    } else if (auto check = dyn_cast<cf::AssertOp>(op)) {
      addRequirement(guard, getExpr(check.getArg()), check, check.getMsg());
    } else if (std::optional<HostValue> value = evaluateOp(&op, guard)) {
      values[op.getResult(0)] = *value;
      auto view = dyn_cast<ViewType>(op.getResultTypes()[0]);
      if (view && view.getAlignment() != 1 &&
          isa<AllocOp, AssumeAlignedOp, ReinterpretOp>(op))
        addRequirement(
            guard, buildIsAligned(op.getResult(0), view.getAlignment()), &op,
            "the view must not be empty, and its address, strides and "
            "row size must be multiples of " +
                Twine(view.getAlignment()) + " bytes");
    } else if (!isKernelConstant(&op)) {
      return op.emitOpError("cannot run on the host, which has only "
                            "integer arithmetic and basic arithmetic of f32 "
                            "and f64; move it into the launch");
    }
  }
  return success();
}

LogicalResult ManifestBuilder::describeOperands() {
  manifest.name = function.getName();
  manifest.target = target->name;
  for (BlockArgument argument : function.getArguments()) {
    FailureOr<runtime::Operand> operand = describeOperand(argument);
    if (failed(operand))
      return failure();
    manifest.arguments.push_back(*operand);
  }
  Operation *terminator = function.front().getTerminator();
  for (Value result : terminator->getOperands()) {
    if (!result.getDefiningOp<AllocOp>() ||
        llvm::count(terminator->getOperands(), result) > 1)
      return terminator->emitOpError(
          "must return distinct results of 'tile.alloc'");
    FailureOr<runtime::Operand> operand = describeOperand(result);
    if (failed(operand))
      return failure();
    manifest.results.push_back(*operand);
    manifest.results.back().written = true;
  }
  return success();
}

void ManifestBuilder::bindArguments() {
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    auto view = dyn_cast<ViewType>(argument.getType());
    HostValue value =
        view ? getOperandView(index, view)
             : HostValue{addScalar(index,
                                   argument.getType().getIntOrFloatBitWidth())};
    value.arguments = {index};
    values[argument] = value;
    if (view && view.getAlignment() != 1)
      addRequirement(getConstant(1),
                     buildIsAligned(argument, view.getAlignment()), function,
                     "argument " + Twine(index) +
                         " is declared aligned, so it cannot be empty");
  }
}

LogicalResult ManifestBuilder::translate(ModuleOp module) {
  bool isVariant = !variants.empty();
  target = lookupTarget(module);
  FailureOr<func::FuncOp> entry = findEntry(module, "");
  if (!target || failed(entry))
    return failure();
  function = *entry;
  values.clear();
  variants.clear();
  manifest.variantGuards.clear();
  if (!isVariant && failed(describeOperands()))
    return failure();
  bindArguments();
  if (failed(visitBlock(function.front(), getConstant(1))))
    return failure();
  manifest.expressions = getExpressions();
  return success();
}

FailureOr<runtime::Manifest> tilecore::buildManifest(ModuleOp lowered) {
  ManifestBuilder builder;
  if (failed(builder.translate(lowered)))
    return failure();
  return builder.getManifest();
}
