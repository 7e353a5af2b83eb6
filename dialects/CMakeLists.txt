set(dialect_outputs
  Dialect.h.inc -gen-dialect-decls        Dialect.cpp.inc -gen-dialect-defs
  Types.h.inc -gen-typedef-decls          Types.cpp.inc -gen-typedef-defs
  Ops.h.inc -gen-op-decls                 Ops.cpp.inc -gen-op-defs)
set(interface_outputs Interfaces.h.inc -gen-op-interface-decls Interfaces.cpp.inc -gen-op-interface-defs)

tlc_tablegen(tlc_tile_base_tablegen tile/Base.td ${interface_outputs})
tlc_tablegen(tlc_tile_tablegen tile/Tile.td ${dialect_outputs}
  Enums.h.inc -gen-enum-decls             Enums.cpp.inc -gen-enum-defs
  Attributes.h.inc -gen-attrdef-decls     Attributes.cpp.inc -gen-attrdef-defs)
tlc_tablegen(tlc_simt_tablegen simt/Simt.td ${dialect_outputs} ${interface_outputs})

tlc_component(tlc_dialects USES_MLIR
  simt/Simt.cpp
  target/Amd.cpp
  target/Nvidia.cpp
  target/Target.cpp
  tile/Access.cpp
  tile/Layout.cpp
  tile/Ops.cpp
  tile/Partials.cpp tile/Scalars.cpp
  tile/SharedLayout.cpp
  tile/Tile.cpp
  tile/Types.cpp)
add_dependencies(tlc_dialects tlc_tile_base_tablegen tlc_tile_tablegen tlc_simt_tablegen)
