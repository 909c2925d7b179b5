//===- Pipeline.cpp - The order of the passes -----------------------------===//

#include "Pipeline.h"
#include "QuietOptions.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"
#include "tilecore/Conversion/Passes.h"
#include "tilecore/Dialect/TileDialect.h"
#include "tilecore/Frontend/Passes.h"
#include "tilecore/Transforms/Passes.h"

using namespace mlir;
using namespace tilecore;

namespace {
struct LowerOptions : QuietPipelineOptions<LowerOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The GPU, such as sm_100a")};
  ListOption<int64_t> tile{
      *this, "tile", llvm::cl::desc("M,N,K of the tile for linalg matmuls")};
  Option<int64_t> split{*this, "split",
                        llvm::cl::desc("The split-K count of linalg matmuls")};
  ListOption<unsigned> aligned{
      *this, "aligned",
      llvm::cl::desc("The arrays that every call aligns to 16 bytes")};
  ListOption<int64_t> sizes{
      *this, "sizes",
      llvm::cl::desc("The dimensions and integers of a call, for remarks")};
  ListOption<int64_t> attentionTile{
      *this, "attention-tile",
      llvm::cl::desc("The query and key extents of an attention tile")};
  Option<bool> fuseProducers{
      *this, "fuse-producers",
      llvm::cl::desc("Compute elementwise operands of a matmul in its launch"),
      llvm::cl::init(true)};
  Option<int64_t> warps{*this, "warps",
                        llvm::cl::desc("The number of compute warps")};
  Option<int64_t> stages{*this, "stages",
                         llvm::cl::desc("The stage count of operand rings")};
  Option<int64_t> cluster{*this, "cluster",
                          llvm::cl::desc("The number of blocks in a cluster")};
  Option<int64_t> group{
      *this, "group", llvm::cl::desc("The tile rows of a rasterization group")};
  Option<std::string> pair{
      *this, "pair", llvm::cl::desc("Whether a CTA pair executes each MMA")};
  Option<std::string> launchControl{
      *this, "launch-control",
      llvm::cl::desc("Whether to schedule tiles with cluster launch control")};
  Option<int64_t> replicas{*this, "replicas",
                           llvm::cl::desc("The copies of the compute role")};
  Option<int64_t> slices{*this, "slices",
                         llvm::cl::desc("The slices of each tile's rows")};
  Option<std::string> scheduler{*this, "scheduler",
                                llvm::cl::desc("How blocks get their tiles")};
  Option<bool> fastAccumulation{
      *this, "fast-accumulation",
      llvm::cl::desc("Disable two-level accumulation of fp8 matmuls")};
  Option<bool> printPlan{
      *this, "print-plan",
      llvm::cl::desc("Emit a remark with each launch's memory plan")};
};
} // namespace

static void addCleanupPasses(OpPassManager &passes) {
  // These drop the first of two roundings. A pattern's name depends on
  // whether clang or GCC built MLIR.
  SmallVector<std::string> inexactPatterns;
  for (StringRef scope : {"(anonymous namespace)::", "{anonymous}::"})
    for (StringRef pattern : {"TruncFSIToFPToSIToFP", "TruncFUIToFPToUIToFP"})
      inexactPatterns.push_back((scope + pattern).str());
  passes.addPass(createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal),
      inexactPatterns));
  passes.addPass(createCSEPass());
}

/// Adds the passes that choose the launches, their guards and the workspace.
static void addDispatchPasses(OpPassManager &passes,
                              const LowerOptions &options) {
  passes.addPass(createSetTarget({options.target}));
  passes.addPass(createReportIdleLaunches({llvm::to_vector(options.sizes)}));
  passes.addPass(createPrepareLinalg());
  passes.addPass(createExpandComplex());
  passes.addPass(createExpandDerivatives());
  passes.addPass(createRecognizeAttention());
  passes.addPass(createExpandLinalg(
      {llvm::to_vector(options.tile), options.split,
       llvm::to_vector(options.attentionTile), options.fuseProducers,
       options.fastAccumulation, options.cluster}));
  passes.addPass(createExpandSort());
  passes.addPass(createEnforceLimits());
  passes.addPass(createExpandSoftmax());
  passes.addPass(createLegalizeMma({options.fastAccumulation}));
  passes.addPass(createPadMmas());
  passes.addPass(createChooseSchedule(
      {"launch", options.warps, options.stages, options.cluster, options.group,
       options.pair, options.launchControl, options.replicas, options.slices,
       options.scheduler}));
  // The option `warps` may not divide the shapes.
  passes.addPass(createPadMmas());
  passes.addPass(createCheck());
  passes.addPass(createMergeIterations());
  passes.addPass(createExpandStreamK());
  passes.addPass(createAlignViews({llvm::to_vector(options.aligned)}));
  passes.addPass(createPlanWorkspace());
  addCleanupPasses(passes);
}

/// Adds the passes that lower each launch independently of the others.
static void addLaunchPasses(OpPassManager &passes,
                            const LowerOptions &options) {
  passes.addPass(createSliceRows());
  passes.addPass(createStageOperands());
  passes.addPass(createSelectMma());
  passes.addPass(createPairMmas());
  passes.addPass(createChooseSchedule({.scope = "ops"}));
  passes.addPass(createStageStores());
  passes.addPass(createPipelineLoops());
  passes.addPass(createInterleaveSlices());
  passes.addPass(createAliasRings());
  passes.addPass(createChooseSchedule({.scope = "roles"}));
  passes.addPass(createAssignRoles());
  addCleanupPasses(passes);
  passes.addPass(createAssignLayouts());
  passes.addPass(createLowerConversions());
  passes.addPass(createSizeRings());
  passes.addPass(createPipelineLoops());
  passes.addPass(createCheck());

  passes.addPass(createInsertSyncs());
  passes.addPass(createLowerTileLoops());
  passes.addPass(createLowerRings());
  passes.addPass(createSkipRescales());
  passes.addPass(createAllocate({options.printPlan}));
  passes.addPass(createOutlineKernels());
  addCleanupPasses(passes);

  passes.addPass(createDistribute());
  passes.addPass(createConvertTileToNVVM());
  passes.addPass(createConvertTileToROCDL());
}

void tilecore::registerDialects(DialectRegistry &registry) {
  registry
      .insert<TileDialect, arith::ArithDialect, cf::ControlFlowDialect,
              complex::ComplexDialect, func::FuncDialect, linalg::LinalgDialect,
              math::MathDialect, memref::MemRefDialect, affine::AffineDialect,
              scf::SCFDialect, tensor::TensorDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
}

void tilecore::registerPasses() {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  registerCanonicalizerPass();
  registerCSEPass();
  registerFrontendPasses();
  registerTransformPasses();
  registerConversionPasses();
  static PassPipelineRegistration<LowerOptions> pipeline(
      "tile-lower", "Lowers any level to NVVM or ROCDL",
      [](OpPassManager &passes, const LowerOptions &options) {
        addDispatchPasses(passes, options);
        addLaunchPasses(passes, options);
      });
}

OwningOpRef<ModuleOp> tilecore::extractEntry(func::FuncOp entry) {
  auto module = entry->getParentOfType<ModuleOp>();
  OwningOpRef<ModuleOp> extracted = ModuleOp::create(module.getLoc());
  (*extracted)->setDiscardableAttrs(module->getDiscardableAttrDictionary());
  extracted->push_back(entry->clone());
  // The loop also visits the callees that it appends.
  for (Operation &user : *extracted->getBody()) {
    user.walk([&](Operation *op) {
      FlatSymbolRefAttr name;
      if (auto global = dyn_cast<memref::GetGlobalOp>(op))
        name = global.getNameAttr();
      if (auto call = dyn_cast<func::CallOp>(op))
        name = call.getCalleeAttr();
      Operation *symbol = name ? module.lookupSymbol(name) : nullptr;
      if (!symbol || extracted->lookupSymbol(name))
        return;
      extracted->push_back(symbol = symbol->clone());
      SymbolTable::setSymbolVisibility(symbol,
                                       SymbolTable::Visibility::Private);
    });
  }
  return extracted;
}

/// Verifies `entry` and its callees, as a module built in memory has not been
/// verified by the parser. The rest of the module belongs to the host program,
/// and may be large or incomplete.
static LogicalResult verifyEntry(func::FuncOp entry) {
  SymbolTableCollection symbols;
  llvm::SetVector<func::FuncOp> functions;
  functions.insert(entry);
  auto verifyUse = [&](SymbolUserOpInterface user) -> WalkResult {
    if (failed(user.verifySymbolUses(symbols)))
      return failure();
    if (auto call = dyn_cast<func::CallOp>(*user))
      functions.insert(symbols.lookupNearestSymbolFrom<func::FuncOp>(
          call, call.getCalleeAttr()));
    return success();
  };
  for (size_t i = 0; i < functions.size(); ++i)
    if (func::FuncOp function = functions[i];
        failed(verify(function)) || function.walk(verifyUse).wasInterrupted())
      return failure();
  return success();
}

/// Runs the passes that `addPasses` adds on `module`.
static LogicalResult
runPasses(ModuleOp module, const CompileOptions &options,
          function_ref<void(OpPassManager &, const LowerOptions &)> addPasses) {
  LowerOptions parsed;
  std::string errorMessage;
  llvm::raw_string_ostream errorStream(errorMessage);
  if (failed(parsed.parseFromString(options.pipelineOptions, errorStream)))
    return emitError(UnknownLoc::get(module.getContext()))
           << "cannot parse the options '" << options.pipelineOptions
           << "'; expected tile=M,N,K, split=, attention-tile=Q,K, aligned=, "
              "sizes=, fuse-producers=, warps=, stages=, "
              "cluster=, group=, pair=, launch-control=, replicas=, "
              "slices=, fast-accumulation= and print-plan=";
  if (!options.target.empty())
    parsed.target = options.target;
  PassManager passes(module.getContext());
  // `tile-check` validates the input. Verifying the output of every pass finds
  // only bugs of the compiler, so it is left to the tests.
  const char *verifyPasses = std::getenv("TILECORE_VERIFY_PASSES");
  passes.enableVerifier(verifyPasses && StringRef(verifyPasses) == "1");
  addPasses(passes, parsed);
  return passes.run(module);
}

OwningOpRef<ModuleOp> tilecore::formVariants(ModuleOp module,
                                             const CompileOptions &options) {
  FailureOr<func::FuncOp> entry = findEntry(module, options.entry);
  if (failed(entry) || failed(verifyEntry(*entry)))
    return nullptr;
  OwningOpRef<ModuleOp> copy = extractEntry(*entry);
  if (failed(runPasses(*copy, options, addDispatchPasses)))
    return nullptr;
  return copy;
}

LogicalResult tilecore::lowerLaunches(ModuleOp module,
                                      const CompileOptions &options) {
  return runPasses(
      module, options, [&](OpPassManager &passes, const LowerOptions &parsed) {
        addLaunchPasses(passes, parsed);
        if (options.lineInfo)
          passes.addNestedPass<ModuleOp>(LLVM::createDIScopeForLLVMFuncOpPass(
              {LLVM::DIEmissionKind::DebugDirectivesOnly}));
      });
}

OwningOpRef<ModuleOp> tilecore::lower(ModuleOp module,
                                      const CompileOptions &options) {
  OwningOpRef<ModuleOp> lowered = formVariants(module, options);
  if (!lowered || failed(lowerLaunches(*lowered, options)))
    return nullptr;
  return lowered;
}
