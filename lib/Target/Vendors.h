//===- Vendors.h - Per-vendor MMA table rows and targets ------------------===//

#ifndef TILECORE_TARGET_VENDORS_H
#define TILECORE_TARGET_VENDORS_H

#include "tilecore/Target/Target.h"
#include "tilecore/Target/TileConfigs.h"

namespace tilecore {

void addNvidiaAtoms(llvm::SmallVectorImpl<Atom> &atoms);
void addNvidiaTargets(llvm::SmallVectorImpl<Target> &targets);
void addAmdAtoms(llvm::SmallVectorImpl<Atom> &atoms);
void addAmdTargets(llvm::SmallVectorImpl<Target> &targets);

/// The published size and rates of a Radeon.
struct RdnaCard {
  int64_t workgroupProcessors = 0, megahertz = 0;
  /// The global memory bandwidth, in bytes per nanosecond.
  int64_t bandwidth = 0;
};
TileConfigTables makeRdna3TileConfigs(const RdnaCard &card);
TileConfigTables makeRdna4TileConfigs(const RdnaCard &card);

/// Returns a synchronous warp-wide atom with the fragment layouts `a`, `b` and
/// `c`, which determine its shape.
Atom makeWarpAtom(llvm::StringRef name, const Layout &a, const Layout &b,
                  const Layout &c, int64_t operandBytes,
                  llvm::ArrayRef<Atom::Form> forms);

/// Returns the rows of the MMA table called `names`, which must exist.
llvm::SmallVector<const Atom *>
lookupAtoms(llvm::ArrayRef<llvm::StringRef> names);

/// Returns the result of `Make`, which is computed once.
template <TileConfigTables (*Make)()>
const TileConfigTables *getStaticTables() {
  static const TileConfigTables tables = Make();
  return &tables;
}

} // namespace tilecore

#endif // TILECORE_TARGET_VENDORS_H
