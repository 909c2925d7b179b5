tilecore_tool(kernel-layout TileCoreDialect)
target_sources(kernel-layout PRIVATE SvgRenderer.cpp)
