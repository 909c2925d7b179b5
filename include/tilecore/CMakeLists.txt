# Generates `output` from the TableGen file `source`.
macro(tilecore_generate source output)
  set(LLVM_TARGET_DEFINITIONS ${source})
  mlir_tablegen(${output} ${ARGN})
endmacro()

foreach(directory Dialect Frontend Transforms Conversion)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${directory})
endforeach()
tilecore_generate(Dialect/TileDialect.td Dialect/TileDialect.h.inc -gen-dialect-decls)
tilecore_generate(Dialect/TileDialect.td Dialect/TileDialect.cpp.inc -gen-dialect-defs)
tilecore_generate(Dialect/Attributes.td Dialect/Enums.h.inc -gen-enum-decls)
tilecore_generate(Dialect/Attributes.td Dialect/Enums.cpp.inc -gen-enum-defs)
tilecore_generate(Dialect/Attributes.td Dialect/Attributes.h.inc -gen-attrdef-decls)
tilecore_generate(Dialect/Attributes.td Dialect/Attributes.cpp.inc -gen-attrdef-defs)
tilecore_generate(Dialect/Types.td Dialect/Types.h.inc -gen-typedef-decls)
tilecore_generate(Dialect/Types.td Dialect/Types.cpp.inc -gen-typedef-defs)
tilecore_generate(Dialect/Interfaces.td Dialect/Interfaces.h.inc -gen-op-interface-decls)
tilecore_generate(Dialect/Interfaces.td Dialect/Interfaces.cpp.inc -gen-op-interface-defs)
# Few files use the attention ops, which therefore have a header of their own.
set(attention_ops "tile.attention")
tilecore_generate(Dialect/Ops.td Dialect/Ops.h.inc -gen-op-decls
  -op-exclude-regex=${attention_ops})
tilecore_generate(Dialect/Ops.td Dialect/Ops.cpp.inc -gen-op-defs
  -op-exclude-regex=${attention_ops})
tilecore_generate(Dialect/Ops.td Dialect/AttentionOps.h.inc -gen-op-decls
  -op-include-regex=${attention_ops})
tilecore_generate(Dialect/Ops.td Dialect/AttentionOps.cpp.inc -gen-op-defs
  -op-include-regex=${attention_ops})
tilecore_generate(Frontend/Passes.td Frontend/Passes.h.inc -gen-pass-decls -name Frontend)
tilecore_generate(Transforms/Passes.td Transforms/Passes.h.inc -gen-pass-decls -name Transform)
tilecore_generate(Conversion/Passes.td Conversion/Passes.h.inc -gen-pass-decls -name Conversion)
add_public_tablegen_target(TileCoreGenerated)
