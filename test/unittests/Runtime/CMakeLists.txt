tilecore_unittest(Runtime
  DataTypeTest.cpp
  FunctionTest.cpp
  ManifestTest.cpp
  OverlapTest.cpp
  LINK TileCoreRuntime TileCoreLLVM)
