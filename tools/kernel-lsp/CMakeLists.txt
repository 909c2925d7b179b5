tilecore_tool(kernel-lsp TileCoreCompiler)
