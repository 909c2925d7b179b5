tilecore_library(CAPIRuntime Runtime.cpp)
target_link_libraries(TileCoreCAPIRuntime PRIVATE TileCoreRuntime)

add_library(tilecore_runtime SHARED $<TARGET_OBJECTS:TileCoreCAPIRuntime>)
target_link_libraries(tilecore_runtime PRIVATE TileCoreRuntime)
tilecore_link_standalone(tilecore_runtime)
# The C++ classes stay out of the library's interface.
target_link_options(tilecore_runtime PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Runtime.map)
set_target_properties(tilecore_runtime PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})

tilecore_library(CAPI MLIR Compiler.cpp)
target_link_libraries(TileCoreCAPI PUBLIC TileCoreCAPIRuntime
                                   PRIVATE TileCoreCompiler TileCoreSimulator)
