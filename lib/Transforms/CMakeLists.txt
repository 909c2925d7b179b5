tilecore_library(Transforms MLIR
  AlignViews.cpp
  Allocate.cpp
  AssignLayouts.cpp
  AssignRoles.cpp
  Check.cpp
  CheckRings.cpp
  ChooseSchedule.cpp
  Contraction.cpp
  ExpandLinalg.cpp
  InsertSyncs.cpp
  LowerConversions.cpp
  LowerRings.cpp
  LowerTileLoops.cpp
  OutlineKernels.cpp
  PipelineLoops.cpp
  SelectMma.cpp
  SetTarget.cpp
  SizeRings.cpp
  StageOperands.cpp
  StageStores.cpp
  Support.cpp
  TileBuilder.cpp
  TileChoice.cpp
  LINK TileCoreAnalysis)
