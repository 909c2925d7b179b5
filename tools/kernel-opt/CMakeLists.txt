tilecore_tool(kernel-opt TileCoreCompiler)
