//===- BackwardLoop.h - One tile of the gradients of attention ------------===//
//
// A block owns a tile of queries or of keys, the outer axis, and recomputes its
// scores with the other, inner axis in a loop. The rows of a score tile are
// along the outer axis, so each gradient accumulates in one block, with
// probabilities or their gradients as the A operand.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_FRONTEND_ATTENTION_BACKWARDLOOP_H
#define TILECORE_FRONTEND_ATTENTION_BACKWARDLOOP_H

#include "Kernel.h"

namespace tilecore {

enum ScoreAxis : uint8_t { kQueryAxis, kKeyAxis };
template <typename T>
using PerAxis = std::array<T, 2>;

/// The shape of a launch's score tiles.
struct BackwardTiling {
  ScoreAxis outer;
  /// `m` is along the outer axis, and `n` along the inner one.
  TileConfig config;
  /// The blocks that divide the columns of an outer tile's gradient. Each
  /// computes all the scores.
  int64_t sliceCount = 1;

  ScoreAxis getInner() const {
    return outer == kQueryAxis ? kKeyAxis : kQueryAxis;
  }
  int64_t getExtent(ScoreAxis axis) const {
    return axis == outer ? config.m : config.n;
  }
  /// Returns the columns of a block's gradient of `tensor`.
  int64_t getSliceWidth(mlir::Value tensor) const;
};

/// The views that the loops read. In all of them, the rows from the end of a
/// sequence to the end of its last tile are zeros.
struct BackwardInputs {
  mlir::Value q, k, v, outGradient;
  /// [batch, head, `Statistic`, query].
  mlir::Value statistics;
  /// If `mayHaveLargeLse`, 1 for each tile of `statistics` with a row that
  /// needs a shift; and 1 for each batch and key head with such a tile.
  mlir::Value hasLargeLse, hasShifts;
  /// [batch, head, query block, key block]: 1 if the block-sparse mask lists
  /// the pair. The first two dimensions may have size 1.
  mlir::Value listedBlocks;
};

/// The queries or the keys of one sequence.
struct SequenceRows {
  ExprValue length;
  /// The first row in the op's operands and results, and in `BackwardInputs`.
  ExprValue firstRow, firstInputRow;
};

/// The tile that a block owns.
struct OuterTile {
  /// The batch index for the views, and for the modifiers.
  ExprValue batch, sequence;
  /// The head of q or of k.
  ExprValue head;
  /// The first index within the sequence.
  ExprValue first;
  PerAxis<SequenceRows> rows;
  ExprValue slice;
};

/// For each outer tile, the steps in which a `mask_mod` or a block-sparse mask
/// leaves a score unmasked.
struct StepList {
  /// Entry 0 is the count. The others are twice a step, plus 1 if it is
  /// partially masked.
  mlir::Value table;
  /// The coordinates of the list in `table`.
  llvm::SmallVector<ExprValue, 4> coordinates;
};

/// The indices along dimension 2 of `BackwardInputs::statistics`.
enum Statistic : uint8_t {
  /// The base-2 log-sum-exp of the shifted scores, negated; or -inf for a row
  /// without keys.
  kNegatedLse,
  /// The row's sum of probabilities times their gradients.
  kDelta,
  /// What is subtracted from the scores, before `Scores::factor`: their maximum
  /// if the log-sum-exp is large, and otherwise 0.
  kShift,
  /// With sinks, the base-2 logarithm of the sink's probability.
  kSinkExponent
};
using StatisticColumns = llvm::SmallVector<std::pair<Statistic, ExprValue>>;

/// Returns true if the MMAs that accumulate gradients run in the next step.
bool delaysMmas(AttentionOp op, const Target &target);
/// The ring slots that the operands of the scores and of the probabilities'
/// gradients then need, so that no MMA waits for a load.
inline constexpr int64_t kScoreOperandSlots = 3, kValueOperandSlots = 2;

/// Returns false if a soft cap keeps the scores of `op` small.
bool mayHaveLargeLse(AttentionOp op);
/// Returns where `negatedLse` is too large for its rounding to be negligible.
ExprValue isLargeLse(ExprValue negatedLse);
/// Returns the column count of a tile of `tensor`: its padded head dimension.
int64_t getTileWidth(mlir::Value tensor);

/// Builds the loop of one outer tile.
class BackwardLoop {
public:
  BackwardLoop(TileBuilder &b, const AttentionProblem &problem,
               const BackwardInputs &inputs, const Target &target,
               const BackwardTiling &tiling, const OuterTile &tile,
               const StepList &steps);

  /// Writes the step list.
  void buildStepList();
  /// Returns the statistics that change if the rows of a tile of queries that
  /// have a large log-sum-exp are shifted.
  StatisticColumns buildShiftedStatistics();
  /// Returns the gradient of q.
  ExprValue buildQueryGradient();
  /// Returns the gradients of k and of v. One that is not requested is null.
  std::pair<ExprValue, ExprValue> buildKeyGradients(bool needsK, bool needsV);

  /// Receives a read of the `score_mod`, and its gradient for each score.
  using ReadVisitor = llvm::function_ref<void(GatherOp, ExprValue)>;
  /// Builds a loop that visits each read of one of `views`.
  void buildReadGradients(llvm::ArrayRef<mlir::Value> views,
                          ReadVisitor visitRead);

private:
  /// The scores of one iteration.
  struct Step {
    /// The head of q, and the first index along the inner axis.
    ExprValue head, first;
    /// Whether a `mask_mod` or a block-sparse mask may mask a score.
    ExprValue isPartiallyListed;
  };
  /// The intermediate values of one iteration.
  struct Scores {
    /// The tiles along the inner axis: q and the output's gradient, or k and v.
    mlir::Value scoreOperand, valueOperand;
    ExprValue negatedLse, delta;
    /// The softmax takes `masked * factor`.
    ExprValue masked;
    double factor = 1;
    /// The soft cap's tanh, and the argument and result of the `score_mod`.
    ExprValue tanh, unmodified, modified;
    llvm::SmallVector<mlir::Operation *> modifierOps;
    ExprValue probabilities, probabilityGradients, isKept;
  };

  // BackwardMasks.cpp
  ExprValue getIndices(const Step &step, ScoreAxis axis);
  std::pair<ExprValue, ExprValue> getInnerRange(ExprValue outerIndex);
  void countSteps();
  Step locateStep(ExprValue index);
  Step readStep(ExprValue iteration, ExprValue count);
  ExprValue readStepList(ExprValue index);
  ExprValue isListed(const Step &step);
  ExprValue applyMasks(ExprValue scores, const Step &step);

  // BackwardLoop.cpp
  mlir::Value loadRows(mlir::Value view, ScoreAxis axis, ExprValue head,
                       ExprValue first);
  ExprValue loadStatistic(Statistic index, ExprValue head, ExprValue first);
  void loadStatistics(Scores &scores, ExprValue head, ExprValue first);
  mlir::Value getTensor(mlir::Value view);
  mlir::Value transposeOperand(mlir::Value rows);
  ExprValue multiplyRows(mlir::Value lhs, mlir::Value rhs, int64_t order);
  ExprValue accumulate(mlir::Value lhs, mlir::Value rows, mlir::Value acc,
                       int64_t order, int64_t slotCount);
  ExprValue truncate(ExprValue tile);
  ExprValue applyDropout(ExprValue tile, const Scores &scores);
  ExprValue modifyScores(ExprValue products, const Step &step, Scores &scores);
  ExprValue shiftScores(ExprValue scores, const Step &step);
  void computeProbabilityGradients(Scores &scores);
  Scores computeProbabilities(const Step &step, bool needsGradients);
  ExprValue computeModifiedGradients(Scores &scores);
  ExprValue computeScoreGradients(Scores &scores);
  mlir::Value createAccumulator(mlir::Value tensor);
  mlir::ValueRange buildLoop(
      llvm::SmallVector<mlir::Value> accumulators, bool needsGradients,
      llvm::function_ref<void(Scores &, llvm::MutableArrayRef<mlir::Value>)>
          buildStep);

  TileBuilder &b;
  const AttentionProblem &problem;
  const BackwardInputs &inputs;
  const Target &target;
  const BackwardTiling &tiling;
  const OuterTile &tile;
  const StepList &steps;
  AttentionOp op;
  ScoreAxis outer, inner;
  Coord shape;
  ExprValue groupSize;
  /// Each head's steps visit the inner tiles up to `endTile`.
  ExprValue endTile, stepsPerHead, stepCount;
  /// `1 / stepsPerHead`, as an i64 with 31 fraction bits.
  ExprValue stepReciprocal;
  /// The operands and statistics along the outer axis.
  Scores outerValues;
  /// Whether a row of the key head has a shift. Null if none is applied.
  ExprValue hasShifts;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_BACKWARDLOOP_H
