tilecore_library(Frontend MLIR
  Analysis/Axes.cpp
  Analysis/IndexAnalysis.cpp
  Analysis/Integers.cpp
  Analysis/Polynomial.cpp
  Analysis/ScalarExpressions.cpp
  Analysis/Sizes.cpp
  Analysis/Structure.cpp
  Attention/AttentionMatch.cpp
  Attention/CheckLaunches.cpp
  Attention/IndexChecks.cpp
  Attention/Kernel.cpp
  Attention/KeyTile.cpp
  Attention/Launches.cpp
  Attention/Modifiers.cpp
  Attention/RecognizeAttention.cpp
  Attention/ScoreRules.cpp
  Attention/Sequences.cpp
  Attention/SplitKv.cpp
  Attention/TableChecks.cpp
  Attention/Varlen.cpp
  Attention/WorkPlan.cpp
  Emit/ArgumentWrites.cpp
  Emit/Buffers.cpp
  Emit/ExpandLinalg.cpp
  Emit/FunctionExpander.cpp
  Emit/Launches.cpp
  Emit/TileEmitter.cpp
  Fusion/LaunchPlan.cpp
  Fusion/MaterializationPlan.cpp
  Import/MathPatterns.cpp
  Import/Memrefs.cpp
  Import/OutlineLinalg.cpp
  Import/PrepareLinalg.cpp
  Import/ReportIdleLaunches.cpp
  Import/UnsupportedOps.cpp
  Matmul/MatmulLaunches.cpp
  Matmul/ScaleChecks.cpp
  Matmul/ScaledMatmul.cpp
  Matmul/TileSelection.cpp
  LINK TileCoreTransforms)
# GCC 16 warns falsely about a TypeSwitch that returns a std::optional.
set_source_files_properties(Analysis/Sizes.cpp PROPERTIES COMPILE_OPTIONS
                            $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
