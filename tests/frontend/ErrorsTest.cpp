// The text and place of the errors of tlc's own language.
#include "tests/frontend/Errors.h"

#include "compiler/frontend/Limits.h"

namespace tlc::frontend {

TEST_P(Error, HasItsTextAndPlace) {
  std::string source = GetParam().source;
  std::string place = "-";
  if (const std::size_t mark = source.find('$'); mark != std::string::npos) {
    const llvm::StringRef before = llvm::StringRef(source).take_front(mark);
    place = std::to_string(before.count('\n') + 1) + ":" + std::to_string(mark - before.rfind('\n'));
    source.erase(mark, 1);
  }
  EXPECT_THAT(compile(source, GetParam().options).error,
              testing::StartsWith(place + ": " + GetParam().message));
}

namespace {

Case sparse(const std::string& metadata, const std::string& arguments, const std::string& message) {
  return withTiles("e = T.alloc_shared(" + metadata + ")\n$T.gemm_sp(" + arguments + ")", message);
}

/// A valid kernel with roles, in which `before` becomes `after`.
Case byHand(const std::string& before, const std::string& after, const std::string& message) {
  std::string body = R"(r = T.alloc_ring(s, slots=2)
with T.producer():
  with T.produce(r):
    T.copy(A[0, 0], s)
with T.consumer():
  T.ring_wait(r)
  T.gemm_async(s, s, f, transpose_B=True)
  T.gemm_wait(0)
  T.ring_release(r))";
  return withTiles(body.replace(body.find(before), before.size(), after), message);
}

Case withClasses(const std::string& body, const std::string& message) {
  return inKernel(R"(import dataclasses, enum
class E(enum.Enum): A = 1
@dataclasses.dataclass
class D: x: int
class P:
  size = property(lambda self: 1)
  def __eq__(self, other): return True
  def __bool__(self): return self
)" + body,
                  message);
}

/// Completes the function of `inFunction`.
const std::string kEnd = "\n  with T.Kernel(1): pass\n";

std::string repeated(const std::string& text, std::int64_t count) {
  std::string result;
  while (count-- > 0)
    result += text;
  return result;
}

const std::vector<Case> kSyntax{
    inKernel("for i in T.Parallel(8)$\n  X[i] = 1", "expected ':', but found the end of the line"),
    inKernel("if x:\n$X[0] = 1", "expected an indented block, but found 'X'"),
    inKernel("y = 1 +$", "expected an expression, but found the end of the line"),
    inKernel("y = max(1 $2)", "expected ',' or ')', but found '2'"),
    inKernel("y = 1\n  $y = 2", "unexpected indentation"),
    {kernelWith("y = 1") + "y = 2\n    $y = 3\n", "unexpected indentation"},
    inKernel("if x:\n    y = 1\n  $y = 2", "this line's indentation matches no enclosing block"),
    inKernel("y = $(1, 2", "this '(' is never closed"),
    inKernel("y = 1$)", "this ')' closes nothing"),
    inKernel("y = (1$]", "this ']' does not match the '(' on line 5"),
    inKernel("y = $'a", "this string is never closed"),
    inKernel("y = $f'{x!rr}'", "a field of this f-string lacks its '}'"),
    inKernel("y = $12ab", "'12ab' is not a number"),
    inKernel("y = $\x01", "unexpected byte 0x01"),
    inKernel("y$\xFF = 1", "this is not UTF-8 text"),
    inKernel("y = $“a”", "the character U+201C may stand only in a string or a comment"),
    inKernel("$x + 1 = 2", "cannot assign to this expression"),
    inKernel("$A.shape = 2", "cannot assign to an attribute of the tensor 'A'"),
    inKernel("def g(a, $a): pass", "there are two parameters named 'a'"),
    inKernel("$match x:\n  case [a, b]: pass",
             "'match' with patterns other than constants and '_' is not part of the tile language"),
    inKernel("y = $1j", "a complex number is not part of the tile language"),
    inKernel("y = $340282366920938463463374607431768211456",
             "an integer of more than 128 bits is not part of the tile language"),
    inKernel("@abs $x\ndef g(): pass", "expected the end of the line, but found 'x'"),
    inKernel("def $(): pass", "expected a name, but found '('"),
    inKernel("@abs\n  $def g(): pass", "expected 'def', but found an indented line"),
    inKernel("y = $f'{x", "this string is never closed"),
    inKernel("with T.block() as $*y: pass", "cannot assign to this expression"),
    inKernel("$raise ValueError('odd') from None", "ValueError: odd"),
    inKernel("del $A.shape", "'del' takes a name, or an item of a list or dict"),
    inKernel("del $absent", "'absent' is not defined"),
    {"class P $P: pass\n" + repeated("class Q Q: pass\n", 20), "expected ':', but found 'P'"},
};

const std::vector<Case> kNames{
    inKernel("total = 1\nX[0] = $totl", "'totl' is not defined; did you mean 'total'?"),
    {"@$T.prim_func\ndef main(): pass", "'T' is not defined; add 'import tlc.language as T'"},
    inKernel("$T.aloc_shared(8, 'int')",
             "T.aloc_shared is not part of the tile language; did you mean 'alloc_shared'?"),
    inKernel("$A.shap", "the tensor 'A' has no attribute 'shap'; did you mean 'shape'?"),
    inKernel("import torch\n$torch.zeros(1)", "cannot call 'torch.zeros': no Python runs"),
    inKernel("y = 0\nfor i in T.serial(4):\n  $y += i",
             "'y' was named outside the run-time loop on line 6, so it cannot be rebound inside; to change "
             "it, make it a variable with 'y = T.alloc_var("),
    {"G = 1\n" + kernelWith("if x > 0:\n  $G = G + 1"),
     "'G' was named outside the run-time branch on line 6"},
    inKernel("if x > 0:\n  y = x\nX[0] = $y",
             "'y' was named inside the run-time branch on line 5, which has ended"),
    inKernel("if x > 0:\n  y = 1\nelse:\n  y = 2\nX[0] = $y",
             "'y' was named inside the run-time branch on line 5, which has ended"),
    inKernel("l = []\nif x > 0:\n  $l.append(1)",
             "a list or dict from outside the run-time branch on line 6 cannot be changed"),
    {kernelWith("y = x + 1") + "    with T.Kernel(1):\n        $X[y] = 0",
     "this uses a value from a kernel, loop or branch that has ended"},
    inKernel("$a, b = 1, 2, 3", "cannot unpack 3 values into 2 names"),
    inKernel("$*a, *b = 1, 2", "only one target can have a '*'"),
    inKernel("$nonlocal y", "'nonlocal' needs an enclosing function"),
};

const std::vector<Case> kCalls{
    inKernel("$x()", "a run-time integer cannot be called"),
    inKernel("$T.exp()", "T.exp needs the argument 'x'"),
    inKernel("$T.exp(1, 2)", "T.exp takes at most 1 positional argument"),
    inKernel("$T.exp(1, x=2)", "'x' of T.exp is given twice"),
    inKernel("$T.Pipelined(4, num_stage=2)",
             "T.Pipelined has no parameter 'num_stage'; did you mean 'num_stages'?"),
    inKernel("$T.Pipelined(4, depth=2)",
             "T.Pipelined has no parameter 'depth'; it takes start, stop, num_stages"),
    inKernel("$T.use_swizzle(4, enable='no')",
             "'enable' of T.use_swizzle must be True or False, not the string 'no'"),
    inKernel("$T.use_swizzle(4, order='z')",
             "'order' of T.use_swizzle must be one of row, column, col, not 'z'"),
    inKernel("$T.print(x, msg=1)", "'msg' of T.print must be a string, not the integer 1"),
    inKernel("g = lambda size: 0\n$g()", "lambda needs the argument 'size'"),
    inKernel("g = lambda size: 0\n$g(1, 2)", "lambda takes at most 1 positional argument"),
    inKernel("g = lambda size: 0\n$g(1, size=2)", "'size' of lambda is given twice"),
    inKernel("g = lambda size: 0\n$g(sise=2)", "lambda has no parameter 'sise'; did you mean 'size'?"),
    inKernel("$max(**{1: 2})", "'**' takes a dict whose keys are strings"),
    inKernel("$T.macro(1)", "T.macro decorates a function, not the integer 1"),
    inKernel("def g(): return 1 $// 0\ndef h(): g()\nh()", "division by zero <- 6:18 <- 7:9"),
    inKernel("$assert 1 > 2, f'{1} is small'", "assertion failed: 1 is small"),
    inKernel("$raise ValueError('no')", "ValueError: no"),
    inKernel("$raise", "'raise' needs an exception"),
};

const std::vector<Case> kClasses{
    inKernel("$class P(1): pass", "a class cannot derive from the integer 1"),
    inKernel("$class P(list): pass", "a class cannot derive from list"),
    inKernel("$class P(int): pass", "only an enum can derive from int or str"),
    withClasses("$P(1)", "P has no __init__, so it takes no arguments"),
    withClasses("$E()", "E takes the value of one of its members"),
    withClasses("$E(2)", "no member of E has the value 2"),
    withClasses("$E['B']", "E has no member 'B'"),
    withClasses("$object.__setattr__(E.A, 'name', 3)", "cannot assign to an attribute of an instance of E"),
    withClasses("$object.__setattr__(P, 'size', 3)", "cannot assign to an attribute of the class P"),
    withClasses("$P().size = 2", "'size' of P has no setter"),
    withClasses("[P()] $== [P()]", "P defines __eq__, which is not called for the items of a container"),
    withClasses("$if P(): pass", "__bool__ must give a number, not an instance of P"),
    withClasses("$D(1, 2)", "D takes at most 1 positional arguments"),
    withClasses("$D(1, x=2)", "'x' of D is given twice"),
    withClasses("$D.__init__(D)", "__init__ takes an instance, not the class D"),
    withClasses("$dataclasses.asdict(P())",
                "dataclasses.asdict takes a dataclass or a named tuple, not an instance of P"),
    withClasses("$dataclasses.dataclass(E)", "dataclass decorates a plain class, not the class E"),
    withClasses("$tlc._instance(E, 1)", "tlc._instance takes a class and a module"),
    inKernel("import collections\n$collections.namedtuple('P', [1])",
             "the name of a field is a string, not the integer 1"),
    inKernel("$super()", "super() must stand in a method"),
    inKernel("$type(A)", "type() has no answer for the tensor 'A'"),
    inKernel("class Box[Item]:\n  size = 4\n$Box.sise",
             "the class Box has no attribute 'sise'; did you mean 'size'?"),
};

const std::vector<Case> kValues{
    inKernel("1 $+ 'a'", "'+' cannot be applied to the integer 1 and the string 'a'"),
    inKernel("A $* 2",
             "'*' cannot be applied to the tensor 'A' and the integer 2; take the elements one by one"),
    inKernel("A $@ A", "'@' cannot be applied to the tensor 'A' and the tensor 'A'; use T.gemm"),
    inKernel("$~1.5", "'~' cannot be applied to the float 1.5"),
    inKernel("X[0] $& 1", "'&' takes integers, not a run-time float32 and the integer 1"),
    inKernel("x $% 0", "division by zero"),
    inKernel("x $<< -1", "a shift count cannot be negative"),
    inKernel("(-1) $** 0.5", "a negative number has no real power of 0.5"),
    inKernel("2 $** 200", "the result does not fit in the 128 bits of a compile-time integer"),
    inKernel("$I[0] = 2**64", "18446744073709551616 does not fit in 64 bits"),
    inKernel("1 $< 'a'", "cannot compare the integer 1 with the string 'a'"),
    inKernel("1 $in 'a'", "only a string can be in a string, not the integer 1"),
    inKernel("$(1, 2)[2]", "the index 2 is out of range for 2 items"),
    inKernel("for i in T.serial(2):\n  $(1, 2)[i]", "a tuple or list takes a compile-time index"),
    inKernel("$(1, 2)[::0]", "a slice's step cannot be 0"),
    inKernel("${'a': 1}['b']", "the dict has no key 'b'"),
    inKernel("${[]: 1}", "a list cannot be a key"),
    inKernel("$dict([(1, 2, 3)])", "an entry of a dict is a pair, not 3 items"),
    inKernel("$(1, 2)[0] = 1", "cannot assign to an item of a tuple"),
    inKernel("$len(3)", "expected a tuple, list, dict, string or range, but found the integer 3"),
    inKernel("$int('x')", "'x' is not an integer"),
    inKernel("$float('x')", "'x' is not a float"),
    inKernel("$int(math.inf)", "the float inf cannot be made an integer"),
    inKernel("$isinstance(1, 2)", "isinstance cannot test for the integer 2"),
    inKernel("$isinstance(1, len)", "isinstance cannot test for len, which is not a type"),
    inKernel("$zip((1,), (), strict=True)", "zip got iterables of different lengths"),
    inKernel("$min([])", "min needs at least one value"),
    inKernel("$[1].index(2)", "the integer 2 is not among the items"),
    inKernel("$''.join([1])", "join takes strings, not the integer 1"),
    inKernel("$'a'.split('')", "'sep' of str.split cannot be empty"),
    inKernel("$'{y}'.format()", "format has no value for the field {y}"),
    inKernel("$f'{1.5:d}'", "cannot write the float 1.5 in the format 'd'"),
    inKernel("'%d %d' $% 1", "this format needs more than 1 values"),
    inKernel("'%d' $% (1, 2)", "this format takes 1 values, not 2"),
    inKernel("$str(x)",
             "what is written into a string must be known at compile time, but this is a run-time integer"),
    inKernel("$str(tlc.nothing)", "cannot write 'tlc.nothing', which the tile language does not have"),
    inKernel("$math.exp(X[0])", "math.exp takes a compile-time number, not a run-time float32; use T.exp"),
    inKernel("$math.sqrt(-1)", "math.sqrt has no finite result for the integer -1"),
    inKernel("$math.isqrt(-1)", "'n' of math.isqrt must be at least 0, not -1"),
    inKernel("$T.exp(A)", "expected a number, but found the tensor 'A'; take its elements one by one"),
    inKernel("$T.truncdiv(1.5, x)", "a truncating division takes integers"),
    inKernel("$T.cast(x, 'flaot16')", "'flaot16' is not a dtype; did you mean 'float16'?"),
    inKernel("$T.cast(x, 4)", "expected a dtype such as T.float16, but found the integer 4"),
    inKernel("$T.infinity('int')", "int32 has no infinity"),
    inKernel("$T.reinterpret(X[0], 'half')",
             "T.reinterpret keeps the bits, but float32 has 32 and float16 has 16"),
    inKernel("1.5 $/ 0", "division by zero"),
    inKernel("0.0 $** -1", "division by zero"),
    inKernel("1 $<< -1", "a shift count cannot be negative"),
    inKernel("[0] $* x", "the number of repetitions must be known at compile time"),
    inKernel("${x: 1}", "a key must be known at compile time"),
    inKernel("(x, 1) $== (X[0], 1)", "what is compared here must be known at compile time"),
    inKernel("$round(X[0], 2)", "a number that is rounded to digits must be known at compile time"),
    inKernel("$next([1])", "next takes a generator, not a list"),
    inKernel("$next(iter([]))", "the generator has no further item"),
    inKernel("$X[2**63]", "9223372036854775808 does not fit in 64 bits"),
    inKernel("$T.popcount(X[0])", "T.popcount takes an integer, not a run-time float32"),
    inKernel("$A.data.size", "a buffer's data has no attribute 'size'"),
    inKernel("$X[0] = T.exp", "expected a number, but found a function"),
    inKernel("$T.slope(lambda v: T.reinterpret(v, T.int32), X[0])",
             "T.slope cannot follow the function's argument through 'bitcast'"),
    inKernel("$T.slope(lambda v: T.shfl_xor(v, 1), X[0])",
             "T.slope cannot follow the function's argument through 'shuffle'"),
    inKernel("$sorted([x, I[0]])", "what is compared here must be known at compile time"),
};

const std::vector<Case> kControl{
    inKernel("$if A: pass", "a condition cannot be the tensor 'A'"),
    inKernel("$A if x else X", "a run-time condition can choose only between numbers, not the tensor 'A'"),
    inKernel("$1 if x else (1, 2)", "a run-time condition cannot choose between the integer 1 and a tuple"),
    inKernel("[1 for _ in 'a' $if x]", "the condition of a comprehension must be known at compile time"),
    inKernel("$break", "'break' must stand in a loop"),
    inKernel("for i in T.Parallel(4):\n  $break", "'break' cannot leave T.Parallel"),
    inKernel("for i in (1, 2):\n  if x: $continue",
             "a run-time 'continue' cannot leave a loop that runs at compile time"),
    inKernel("$for i in range(4):\n  if x: break\nelse: pass",
             "the 'else' of a run-time loop with a 'break' is not part"),
    inKernel("n = 1\n$while n:\n  n = x",
             "the condition of a loop that started at compile time must be known"),
    inKernel("if x: $return 1", "cannot return a value from inside the run-time branch on line 5"),
    inKernel("for i in T.Parallel(4):\n  if i: $return", "cannot return from inside T.Parallel"),
    inKernel("def f():\n  if x: return\n  $return 1\nf()", "this function may already have returned nothing"),
    inKernel("y = x + 1\nif x:\n  y = x\nX[0] = $y", "'y' was named inside the run-time branch on line 6"),
    inKernel("y = x + 1\nfor i in T.serial(4):\n  if i: y = x\n  else: X[0] = $y",
             "'y' was named inside the run-time branch on line 7"),
    inKernel("y = x + 1\nwhile y < 3:\n  $y = 5", "'y' was named outside the run-time loop on line 6"),
    {"if 1: G = 1; $return\n" + kernelWith("G"), "'return' must stand in a function"},
    inKernel("$range(0, 4, 0)", "the step of range cannot be 0"),
    inKernel("$T.serial(8 / 2)", "a bound of T.serial must be an integer, not the float 4; divide with '//'"),
    inKernel("$T.Parallel()", "T.Parallel needs at least one extent"),
    inKernel("$T.Pipelined(4, num_stages=-1)", "'num_stages' of T.Pipelined must be at least 0, not -1"),
    inKernel("$T.Persistent((4,), 0, x)",
             "T.Persistent needs a domain of at least one dimension, and a wave"),
    inKernel("$T.get_thread_binding(3)", "'dim' of T.get_thread_binding must be 0, 1 or 2, not 3"),
    inKernel("with $A: pass",
             "'with' takes a T.Kernel, T.producer(), T.consumer(), T.role() or T.produce(ring), not"),
    inKernel("with $T.Kernel(1): pass", "a T.Kernel must stand in the kernel's function, outside any other"),
    inKernel("$T.Kernel(1, 1, 1, 1)", "a grid, and a block of threads, have 1 to 3 dimensions"),
    inKernel("$T.Kernel(1, threads=0)", "a block needs at least one thread"),
    inKernel("for i in T.Parallel(4):\n  $T.sync_threads()", "T.sync_threads cannot stand in T.Parallel"),
    inKernel("y = 1\nx > 0 and ($y := 2)", "'y' was named outside the run-time branch"),
    inKernel("y = X[0]\nif x > 0 and ($y := I[0]): pass", "'y' was named outside the run-time branch"),
    inKernel("with T.role():\n  if x: $return", "cannot return from inside the role on line 5"),
    inKernel("$T.Kernel(16, cluster=16)", "a cluster has 1 to 8 blocks"),
    inKernel("$T.Kernel(4, cluster=(2, 2))", "the cluster has more dimensions than the grid's 1"),
};

const std::vector<Case> kTiles{
    inKernel("$A[1, 2, 3] = 0", "the tensor 'A' has the shape (128, 128), so it takes 2 indices, not 3"),
    inKernel("$X[0.5]", "an index must be an integer, not the float 0.5"),
    inKernel("$X[0:8:2]", "a slice of a buffer cannot have a step"),
    inKernel("$X[8:6]", "this slice ends 2 before its start"),
    inKernel("$X[:] = 0", "cannot assign to a slice of the tensor 'X'; use T.copy or T.fill"),
    inKernel("$T.copy(1, X)", "'src' of T.copy must be a buffer or a part of one, not the integer 1"),
    inKernel("$T.alloc_shared(x, 'int')",
             "the shape of a shared, fragment or local buffer must be known at compile time"),
    inKernel("$T.alloc_shared(-1, 'int')", "a size cannot be negative, but this one is -1"),
    inKernel("$T.alloc_shared(0, 'int')",
             "every size of a shared, fragment or local buffer must be at least 1"),
    inKernel("for i in T.Parallel(4):\n  $T.alloc_shared(4, 'int')",
             "T.alloc_shared belongs to the whole block"),
    inKernel("$T.empty(4)", "T.empty must stand outside 'with T.Kernel(...)'"),
    inKernel("$T.reshape(X[0:4], 4)", "a view is of a whole buffer, not of a slice of the tensor 'X'"),
    inKernel("$T.view(X, 256, 'half')",
             "a view of (256,) float16 does not have the size of the tensor 'X', which is (256,) float32"),
    inKernel("$T.annotate_layout({A: 0})", "the layout of the tensor 'A' must be a T.Layout"),
    inKernel("$T.infinity(T.float8_e4m3fn)", "float8_e4m3fn has no infinity"),
    inKernel("q = T.alloc_shared(4, T.float8_e5m2)\n$T.atomic_add(q[0], 1)",
             "T.atomic_add takes floats of at least 16 bits"),
    sparse(
        "(16, 2), T.int16", "s, e, s, f, transpose_B=True",
        "the inner sizes of T.gemm_sp differ: the shared buffer 's' has 32 columns, which stand for 64, but"),
    sparse("(16, 2), T.half", "s[:, :16], e, s, f, transpose_B=True",
           "the metadata of T.gemm_sp is integers"),
    sparse("(16, 2), T.int32", "s[:, :16], e, s, f, transpose_B=True",
           "the shared buffer 'e' has the shape (16, 2), but 4 bits for each 4 of the 32 columns make (16, "
           "1) of int32"),
    sparse("(16, 1), T.int16", "s[:, :3], e, s[:, :6], f, transpose_B=True",
           "the shared buffer 's' holds two values of each group of four, so it cannot have 3 columns"),
    withTiles("$T.copy(A, s)", "the source, the tensor 'A', has the shape (128, 128) and the destination, "
                               "the shared buffer 's', has the shape (16, 32), which is too small"),
    withTiles("$T.copy(X[0], s)",
              "the shape (16, 32) of the shared buffer 's' has more dimensions than the tensor 'X'"),
    withTiles("$T.transpose(s, f)", "the transpose of the shared buffer 's' has the shape (32, 16), but the "
                                    "fragment 'f' has the shape (16, 16)"),
    withTiles("$T.gemm(s, s, f)", "the inner sizes of T.gemm differ: the shared buffer 's' has 32 columns, "
                                  "but the shared buffer 's' has 16 rows; did you mean transpose_B=True?"),
    withTiles("$T.gemm(s, s, f, True)",
              "the product has the shape (32, 32), but the fragment 'f' has the shape (16, 16)"),
    withTiles("$T.gemm(A, s, f)", "'A' of T.gemm must be a shared buffer or a fragment, not the tensor 'A'"),
    withTiles("$T.gemm(s[0, :], s, f)",
              "'A' of T.gemm must have 2 dimensions, but the shared buffer 's' gives the shape (32,)"),
    withTiles("$T.gemm(s[0:0, :], s, f)", "'A' of T.gemm is an empty slice"),
    withTiles("$T.gemm(f, f, f, wg_wait=2)", "'wg_wait' of T.gemm must be 0, or -1"),
    withTiles("for i in T.Parallel(4):\n  $T.gemm(f, f, f)",
              "T.gemm is done by the whole block, so it cannot stand in T.Parallel"),
    withTiles("$T.cumsum(s[T.get_thread_binding(), :])",
              "'src' of T.cumsum must be the same slice for all threads"),
    withTiles("$T.reduce_sum(s, f)", "T.reduce_sum of the shared buffer 's' gives the shape (16,), but the "
                                     "fragment 'f' has the shape (16, 16)"),
    withTiles("$T.reduce_sum(s, f, dim=2)",
              "'dim' of T.reduce_sum is 2, but the shared buffer 's' has the shape (16, 32)"),
    withTiles("$T.reduce_bitor(s, f)", "T.reduce_bitor takes integers, but the fragment 'f' holds float32"),
    withTiles("$T.atomic_add(f[0, 0], 1)",
              "T.atomic_add updates a tensor or a shared buffer, not the fragment 'f'"),
    withTiles("$T.atomic_add(s, 1, return_prev=True)", "'return_prev' needs one element, not a tile"),
    inKernel("b = T.alloc_shared(4, 'int8')\n$T.atomic_max(b[0], 1)",
             "T.atomic_max takes floats of at least 16 bits, and integers of 32 or 64 bits"),
    inKernel("$T.atomic_or(X[0], 1)", "T.atomic_or takes integers, but the tensor 'X' holds float32"),
    inKernel("$T.atomic_exchange(I, 1)", "T.atomic_exchange takes one element, not a tile"),
    withTiles("$T.topk(f, f[:, 0:2], s)", "'indices' of T.topk must have the shape of the values, (16, 2)"),
    withTiles("$T.scan((f, f), f, max)", "T.scan needs a result for each of its 2 sources, not 1"),
    inKernel("$T.Tensor(256, 'int32', X.data, strides=2)", "a view is row-major, so it takes no strides"),
    inKernel("$T.windows(T.view(X, (1, 16, 128), 'int4'), 3)", "T.windows cannot take the packed type int4"),
    inKernel("def own(v): return T.alloc_local(2, 'float')\n$T.custom_gradient(abs)(own)(X[0])",
             "a helper with a gradient rule cannot return a tile that each thread has for itself"),
    withTiles(
        "r = T.alloc_ring(s, slots=2)\nwith T.role():\n  with T.produce(r):\n    with $T.produce(r): pass",
        "one T.produce cannot stand in another"),
    withTiles("r = $T.alloc_ring(s, slots=2)\nwith T.role():\n  with T.produce(r): T.clear(s)",
              "no T.ring_wait takes a slot of this ring"),
    withTiles("u = T.alloc_shared(8, 'int')\nr, q = T.alloc_ring(s, slots=2), T.alloc_ring(u, slots=2)\nwith "
              "T.role():\n  with T.produce(r): $T.clear(u)",
              "'u' is in another ring, so this T.produce cannot write it"),
};

const std::vector<Case> kKernels{
    {"x = 1", "test.py has no kernel; a kernel is a top-level function marked"},
    inFunction("def a(): pass\n@tlc.jit\ndef b(): pass",
               "test.py has several kernels; choose one with --kernel: a, b"),
    inFunction("def gemm(): pass", "test.py has no kernel 'gem'; did you mean 'gemm'?", {.kernel = "gem"}),
    inFunction("def k(): pass\ndef $plain(): pass", "'plain' is not a kernel", {.kernel = "plain"}),
    {"import tlc\n@lambda f: 1\n@tlc.jit\ndef $k(): pass",
     "the decorators of k give the integer 1, not a function"},
    inFunction("def $k(): pass", "k has no 'with T.Kernel(...)' block"),
    inFunction("def $k():\n  @T.prim_func\n  def main(): pass", "k does not return its @T.prim_func"),
    inFunction("def $k():" + kEnd + "  return 1",
               "k can return only its arguments and what T.empty made, not the integer 1"),
    inFunction("def k(n):\n  T.empty($n)", "the parameter 'n' has no value; pass -D n=..."),
    inFunction("def k($n):" + kEnd, "the parameter 'n' needs an annotation"),
    inFunction("def k():\n  $Y: T.Tensor(4)", "'Y' is not a parameter of k; make an output with T.empty"),
    inFunction("def k(X: T.Tensor(4)):\n  $X: T.Tensor(4)",
               "the parameter 'X' must be annotated once, before T.Kernel"),
    inFunction("def $k(X, n: T.int32):\n  X: T.Tensor(n)" + kEnd,
               "the parameter 'n' must come before the tensors whose shapes use it"),
    inFunction("def k(X: T.Tensor(4)):\n  $X[0] = 1",
               "an access to the tensor 'X' must stand inside 'with T.Kernel(...)'"),
    inFunction("def k():\n  $T.alloc_var('int')", "T.alloc_var must stand inside 'with T.Kernel(...)'"),
    inFunction("def k():\n  $T.const('')", "T.const needs a name"),
    inFunction("def k():\n  $T.empty()", "T.empty needs the argument 'shape'"),
    inFunction("def k():\n  $T.empty(2**40, 2**40)",
               "a tensor of this shape is too large for 64-bit addresses"),
    inFunction("def k():\n  $T.Kernel(1, threads=T.dynamic('n'))",
               "the number of threads must be known at compile time, but 'n' is a T.dynamic size"),
    inFunction("def k(X: $T.StridedTensor((4, 4), (1,))): pass", "the shape (4, 4) needs 2 strides, not 1"),
    inFunction("def k(X: T.StridedTensor(4, 2)):\n  $T.reshape(X, (2, 2))",
               "the tensor 'X' has strides of its own"),
    inFunction("@tlc.jit(out_idx=1)\ndef $k(X: T.Tensor(4)):" + kEnd,
               "out_idx has 1, which is not the position of a tensor among the 1 parameters"),
    inFunction("def k(block=1):" + kEnd,
               "-D blok: k has no parameter, size or constant of that name; did you mean 'block'?",
               {.defines = {{"blok", "2"}}}),
    inFunction("def k(t=1):" + kEnd,
               "-D t=flaot32: the value is neither a Python literal nor a dtype; did you mean 'float32'?",
               {.defines = {{"t", "flaot32"}}}),
    inFunction("def k(t=1):" + kEnd, "-D t=1 2: expected ',' or ')', but found '2'",
               {.defines = {{"t", "1 2"}}}),
    inFunction("def k(t=1):" + kEnd, "-D t=: the value is neither a Python literal nor a dtype",
               {.defines = {{"t", ""}}}),
    inFunction("def k(t=1):" + kEnd, "-D t=-'a': '-' cannot be applied to the string 'a'",
               {.defines = {{"t", "-'a'"}}}),
    inFunction("def k(t=1):" + kEnd, "-D t=1)(2: expected the end of the expression, but found '('",
               {.defines = {{"t", "1)(2"}}}),
    inFunction("def k(t=1):" + kEnd, "-D t=lambda: 1)\n(2: the value is neither a Python literal nor a dtype",
               {.defines = {{"t", "lambda: 1)\n(2"}}}),
};

const std::string kRing = "T.alloc_ring(s, slots=2)";
const std::string kFill = "T.copy(A[0, 0], s)";

const std::vector<Case> kByHand{
    byHand(kRing, "$T.alloc_ring(s, slots=0)", "'slots' of T.alloc_ring must be at least 1"),
    byHand(kRing, "$T.alloc_ring(s, slots=2**40)", "this exceeds the slots limit of 64"),
    byHand(kRing, "$T.alloc_ring(slots=2)", "T.alloc_ring needs at least one shared buffer"),
    byHand(kRing, "$T.alloc_ring(f, slots=2)",
           "a ring holds whole buffers from T.alloc_shared, not the fragment 'f'"),
    byHand(kRing, "$T.alloc_ring(s[:8, :], slots=2)",
           "a ring holds whole buffers from T.alloc_shared, not a slice"),
    byHand(kRing, "$T.alloc_ring(s, s, slots=2)", "the shared buffer 's' is in a ring already"),
    byHand("r = ", "if x: r = $",
           "T.alloc_ring must stand directly in 'with T.Kernel(...)', not in the branch on line 7"),
    byHand("r = ", "$T.clear(f)\nr = ", "only allocations and arithmetic can stand outside a kernel's roles"),
    byHand("T.ring_release(r)", "T.ring_release(r)\n$T.clear(f)",
           "only allocations and arithmetic can stand outside"),
    byHand("T.gemm_wait(0)", "T.clear($T.reshape(s, 512))",
           "the shared buffer 's' is in a ring, so it cannot have a view"),
    byHand("r = ", "$T.alloc_ring(T.alloc_shared(8, 'int'), slots=1)\nr = ", "no T.produce fills this ring"),
    byHand("with T.consumer", "with $T.producer", "a kernel has only one T.producer"),
    byHand("T.consumer()", "T.consumer() as $c", "only T.Kernel gives 'as' something to name"),
    byHand("T.gemm_wait(0)", "with $T.producer(): pass",
           "T.producer must stand directly in 'with T.Kernel(...)', not in the role"),
    byHand("T.gemm_wait(0)", "with $T.produce(r): pass", "T.produce must stand inside 'with T.producer():'"),
    byHand("T.gemm_wait(0)", "$T.gemm_wait(-1)", "'pending' of T.gemm_wait must be from 0 to 7"),
    byHand("T.gemm_wait(0)", "$for k in T.Pipelined(4, num_stages=2): X[k] = 0",
           "in a role, a ring's slots take the place"),
    byHand("T.ring_wait(r)", "$T.ring_wait(s)", "T.ring_wait takes what T.alloc_ring made"),
    byHand("T.ring_wait(r)", "for i in T.Parallel(4): $T.ring_wait(r)",
           "T.ring_wait is done by the whole role"),
    byHand("T.ring_wait(r)", "if T.get_thread_binding() == 0: $T.ring_wait(r)",
           "T.ring_wait is done by the whole role"),
    byHand("T.ring_wait(r)", "$T.copy(s, A[0, 0])",
           "the shared buffer 's' is in a ring, so the consumer has a slot of it only after"),
    byHand(kFill, "$T.ring_wait(r)", "T.ring_wait must stand inside 'with T.consumer():'"),
    byHand(kFill, "$T.clear(s)", "T.produce can hold only a T.copy from a tensor"),
    byHand(kFill, "$if x: " + kFill, "T.produce can hold only a T.copy from a tensor"),
    byHand(kFill, kFill + "; $" + kFill,
           "a copy in T.produce must fill the whole of one of the ring's buffers"),
    byHand(kFill, "$T.copy(A[0, 0], s[:8, :])", "a copy in T.produce must fill the whole"),
    byHand(kFill, "$T.copy(T.reshape(X, (16, 16))[0, 0], s)",
           "a copy in T.produce cannot convert float32 to the float16 of"),
    byHand(kFill, kFill + "\n  $" + kFill,
           "the shared buffer 's' is in a ring, so the producer can only fill it"),
    byHand(kFill, kFill + "\n  with $T.produce(r): pass",
           "this T.produce does not fill the shared buffer 's'"),
    inKernel("with $T.consumer(): pass", "this role needs a 'with T.producer():' beside it"),
    inKernel("$T.gemm_wait(0)", "T.gemm_wait must stand inside 'with T.consumer():'"),
    inFunction("def k():\n  with T.Kernel(1, threads=1024):\n    with $T.consumer(): pass\n",
               "the kernel's threads are the consumer's, so they must be a multiple of 128 up to 896"),
};

const std::vector<Case> kLimits{
    {repeated("#", limits::kSourceSize + 1), "this exceeds the source size limit"},
    {repeated("1,", limits::kTokens / 2) + "$1", "this exceeds the source size limit of 1000000 tokens"},
    inKernel("y = " + repeated("(", 197) + "$" + repeated("(", 9001) + repeated(")", 9198),
             "this exceeds the nesting limit of 200 levels"),
    inKernel("l = [0]\nl[0] = l\n$str(l)", "this exceeds the nesting limit of 200 levels"),
    inKernel("def g(): $g()\ng()", "this exceeds the recursion limit of 100 calls"),
    inKernel("[0] $* 10**12", "this exceeds the list size limit"),
    inKernel("$list(range(10**12))", "this exceeds the list size limit"),
    inKernel("l = [0] * 90000\nwhile l: $l.copy()", "this exceeds the evaluation steps limit"),
    inKernel("$for i in T.unroll(10**9): X[i] = 0", "this exceeds the unrolled size limit"),
    inKernel("$T.Kernel(1, threads=(64, 32))", "this exceeds the threads limit of 1024"),
    inKernel("$T.alloc_shared((1,) * 17, 'int')", "this exceeds the rank limit of 16"),
    inKernel("$T.alloc_shared((2**40, 2**40), 'int')", "this exceeds the tile size limit"),
    inKernel("l, m = [0], [0]\nl[0], m[0] = l, m\nl $== m", "this exceeds the nesting limit of 200 levels"),
    inKernel("l = [int]\nl[0] = l\n$isinstance(1, l)", "this exceeds the nesting limit of 200 levels"),
    inFunction("def k():\n  t = ()\n  for i in range(300): t = (t,)\n  ${t: 1}",
               "this exceeds the nesting limit of 200 levels"),
    inFunction("def k():\n  class P: pass\n  for i in range(300):\n    $class P(P): pass",
               "this exceeds the nesting limit of 200 base classes"),
    inFunction("def $k(): return k", "this exceeds the recursion limit of 100 calls"),
    inKernel("for i in (0,) * 300:\n  $if X[0]: return", "this exceeds the nesting limit of 200 levels"),
    inFunction("def k():\n  $A" + repeated(".a", 3000), "this exceeds the nesting limit of 2000 levels"),
    inKernel("$T.Parallel(*(1,) * 17)", "this exceeds the rank limit of 16"),
    inKernel("class P:\n  size = [0] $* 10**12", "this exceeds the list size limit"),
};

INSTANTIATE_TEST_SUITE_P(Syntax, Error, testing::ValuesIn(kSyntax));
INSTANTIATE_TEST_SUITE_P(Names, Error, testing::ValuesIn(kNames));
INSTANTIATE_TEST_SUITE_P(Calls, Error, testing::ValuesIn(kCalls));
INSTANTIATE_TEST_SUITE_P(Classes, Error, testing::ValuesIn(kClasses));
INSTANTIATE_TEST_SUITE_P(Values, Error, testing::ValuesIn(kValues));
INSTANTIATE_TEST_SUITE_P(Control, Error, testing::ValuesIn(kControl));
INSTANTIATE_TEST_SUITE_P(Tiles, Error, testing::ValuesIn(kTiles));
INSTANTIATE_TEST_SUITE_P(Kernels, Error, testing::ValuesIn(kKernels));
INSTANTIATE_TEST_SUITE_P(ByHand, Error, testing::ValuesIn(kByHand));
INSTANTIATE_TEST_SUITE_P(Limits, Error, testing::ValuesIn(kLimits));

} // namespace
} // namespace tlc::frontend
