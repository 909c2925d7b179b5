tilecore_unittest(Compiler MLIR HostTest.cpp LINK TileCoreCAPI TileCoreCompiler)
