// The tile dialect with its types, attributes and memory-access interface.
#ifndef TLC_TILE_BASE
#define TLC_TILE_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let summary = "What a group of threads does with tiles";
  let description = [{
    A program declares its parameters and runs kernels. Inside a kernel, statements run in order for the whole
    block. Scalars use `arith` and `math`, with `index` as the 64-bit type of sizes and subscripts; control flow
    uses `scf`, and loops carry no values: variables are buffers of rank 0.

    A loop takes three optional attributes: `tile.stages`, the most iterations whose loads may be in flight,
    `tile.unroll`, and its opposite `tile.rolled`.
  }];
  let cppNamespace = "::tlc::tile";
  let dependentDialects = ["mlir::arith::ArithDialect", "mlir::math::MathDialect", "mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let extraClassDeclaration = "void registerTypesAndAttributes();";
}

// Cases are written in lower case in the IR, and in the given case in C++.
class Tile_Enum<string name, list<string> cases>
    : I32EnumAttr<name, name, !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i, !tolower(cases[i])>)> {
  let cppNamespace = "::tlc::tile";
}

def Tile_Space : Tile_Enum<"Space", ["Global", "Shared", "Fragment", "Local", "Tmem"]>;
def Tile_TensorKind : Tile_Enum<"TensorKind", ["Argument", "Output", "Scratch"]>;
def Tile_WarpPolicy : Tile_Enum<"WarpPolicy", ["Square", "FullRow", "FullCol"]>;
def Tile_Reduction : Tile_Enum<"Reduction", ["Sum", "Max", "Min", "AbsSum", "AbsMax", "And", "Or", "Xor"]>;
def Tile_AtomicKind : Tile_Enum<"AtomicKind",
    ["Add", "Max", "Min", "AndBits", "OrBits", "XorBits", "Exchange", "Cas", "Load"]>;
def Tile_ShuffleKind : Tile_Enum<"ShuffleKind", ["From", "Up", "Down", "Xor"]>;
def Tile_MemoryOrder : Tile_Enum<"MemoryOrder", ["Relaxed", "Acquire", "Release", "AcqRel", "SeqCst"]>;
def Tile_CopyKind : Tile_Enum<"CopyKind", ["Bulk", "Async", "Matrix"]>;
def Tile_Queue : Tile_Enum<"Queue", ["Gemm", "BulkStore", "AsyncCopy"]>;

def Tile_Buffer : TypeDef<Tile_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "a mutable array in one memory space";
  let description = [{
    `!tile.buffer<128x64xf16, shared>`. A `fragment` is spread over the block's registers; each thread has its
    own copy of a `local`. `tmem` is tensor memory, which only products and copies reach. Only `global` buffers have dynamic sizes. Unsigned elements are spelt `ui8`; their
    values, like all scalars, are signless.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape, "mlir::Type":$elementType, "Space":$space);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int getRank() const { return static_cast<int>(getShape().size()); }
    int64_t getElementCount() const { return mlir::ShapedType::getNumElements(getShape()); }
    /// The type of a loaded element.
    mlir::Type getScalarType() const;
    /// The bits an element takes in memory; a bool takes 8.
    int getElementBits() const;
  }];
}

def Tile_Ring : TypeDef<Tile_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "the hand-off of buffer slots from a producer to a consumer";
}

def Tile_Mbarriers : TypeDef<Tile_Dialect, "Mbarriers"> {
  let mnemonic = "mbarriers";
  let summary = "barriers in shared memory, which count arrivals and bytes through phases";
}

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "how elements are spread over threads and registers";
  let description = [{
    `#tile.layout<registers [2: d1*1, 2: d0*8], threads [4: d1*2, 8: d0*1, 4: replicas]>` lists digits, least
    significant first: an extent, then the dimension and stride that the digit steps along.
  }];
  let parameters = (ins AttrParameter<"::tlc::tile::Layout", "", "const ::tlc::tile::Layout&">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Tile_AccessInterface : OpInterface<"AccessInterface"> {
  let cppNamespace = "::tlc::tile";
  let description = [{
    How an op touches buffers. Scheduling, waits, barriers, fences and the manifest find their hazards from
    this.
  }];
  let methods = [
    InterfaceMethod<"Appends the op's own accesses, not those of its regions.", "void", "getAccesses",
                    (ins "llvm::SmallVectorImpl<::tlc::tile::Access>&":$accesses)>
  ];
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

class Tile_AccessOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat([DeclareOpInterfaceMethods<Tile_AccessInterface>], traits)>;

#endif
