// TileLang's and TVM's names that need no code of their own.
#include "compiler/frontend/tilelang/TileLang.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <numbers>

namespace tlc::frontend::tilelang {
namespace {

/// `names` has spaces between them. "T." stands for the language, "tir." for TVM's module of that name, and
/// "tilelang." for any module of TileLang's.
struct Row {
  llvm::StringLiteral names, meaning;
};

/// Other names for what exists.
constexpr Row kAliases[] = {
    {"T.Serial", "T.serial"},
    {"T.Unroll T.Vectorized", "T.unroll"},
    {"T.parallel", "T.Parallel"},
    {"T.cdiv", "T.ceildiv"},
    {"tilelang.cdiv triton.cdiv", "tlc.cdiv"},
    {"tilelang.next_power_of_2 triton.next_power_of_2", "tlc.next_power_of_2"},
    {"tilelang.jit tilelang.compile", "tlc.jit"},
    {"T.Var T.SizeVar tir.var", "T.dynamic"},
    {"T.decl_buffer", "T.Tensor"},
    {"numpy.sqrt", "math.sqrt"},
    {"numpy.exp", "math.exp"},
    {"numpy.log", "math.log"},
    {"numpy.log2", "math.log2"},
    {"numpy.ceil", "math.ceil"},
    {"numpy.floor", "math.floor"},
    {"numpy.prod", "math.prod"},
    {"tilelang.autotune", "tlc.autotune"},
    {"tilelang.DataType T.get_tvm_dtype tilelang.map_torch_type", "T.dtype"},
    {"T.gemm_v1 T.gemm_v2", "T.gemm"},
    {"T.inline", "T.macro"},
    {"T.ClusterKernel", "T.Kernel"},
    {"T.broadcast", "T.Broadcast"},
    {"T.ramp", "T.Ramp"},
    {"T.lds32", "T.ldg32"},
    {"T.lds64", "T.ldg64"},
    {"T.lds128", "T.ldg128"},
    {"T.sts32", "T.stg32"},
    {"T.sts64", "T.stg64"},
    {"T.sts128", "T.stg128"},
    {"<number>.equal", "operator.eq"},
    {"collections.OrderedDict", "dict"},
    {"T.Assert", "T.device_assert"},
    {"T.IntImm T.FloatImm", "T.Cast"},
    {"T.Min", "T.min"},
    {"T.Max", "T.max"},
    {"T.Add", "operator.add"},
    {"T.Sub", "operator.sub"},
    {"T.Mul", "operator.mul"},
    {"T.div", "T.Div"},
    {"T.Mod", "T.truncmod"},
    {"T.FloorDiv tir.indexdiv", "T.floordiv"},
    {"T.FloorMod tir.indexmod", "T.floormod"},
    {"T.EQ", "operator.eq"},
    {"T.NE", "operator.ne"},
    {"T.LT", "operator.lt"},
    {"T.LE", "operator.le"},
    {"T.GT", "operator.gt"},
    {"T.GE", "operator.ge"},
    {"T.bitwise_and", "operator.and_"},
    {"T.bitwise_or", "operator.or_"},
    {"T.bitwise_xor", "operator.xor"},
    {"tir.all", "T.And"},
    {"tir.any", "T.Or"},
    {"T.fabs", "T.abs"},
    {"T.nearbyint", "T.round"},
    {"T.power T.pow_of_int", "T.pow"},
    {"T.__exp10", "T.exp10"},
    {"T.__log10", "T.log10"},
    {"T.__tan", "T.tan"},
    {"T.fma", "T.ieee_fmaf"},
};

/// Other keywords for parameters, as `theirs=ours`.
constexpr Row kKeywords[] = {
    {"T.reduce T.reduce_sum T.reduce_max T.reduce_min T.reduce_abssum T.reduce_absmax T.reduce_bitand "
     "T.reduce_bitor T.reduce_bitxor",
     "buffer=src out=dst"},
    {"T.reduce", "reduce_type=combine"},
    {"T.gemm_sp", "A_sparse=A_values"},
    {"T.im2col T.c2d_im2col", "img=image col=tile nhw_step=row_step c_step=column_step"},
    {"T.ceildiv", "lhs=a rhs=b"},
    {"tlc.next_power_of_2", "x=n"},
    {"T.pow T.shift_left T.shift_right", "x=a y=b"},
    {"T.device_assert", "message=msg"},
    {"T.Kernel", "cluster_dims=cluster"},
    {"T.make_tensor_from_addr", "addr=ptr"},
};

/// Keywords that only steer TileLang's passes. They are never evaluated.
constexpr Row kHints[] = {
    {"T.Parallel", "coalesced_width prefer_async loop_layout annotations"},
    {"T.serial T.Persistent", "annotations"},
    {"T.unroll T.vectorized", "annotations explicit unroll_factor"},
    {"T.Pipelined", "annotations order stage group sync"},
    {"T.copy", "coalesced_width disable_tma use_tma prefer_async prefer_instruction annotations "
               "eviction_policy loop_layout"},
    {"T.reduce T.reduce_sum T.reduce_max T.reduce_min T.reduce_abssum T.reduce_absmax T.reduce_bitand "
     "T.reduce_bitor T.reduce_bitxor",
     "batch annotations"},
    {"T.cumsum T.cummax T.fill T.clear T.transpose T.im2col T.c2d_im2col", "annotations"},
    {"T.Tensor T.Buffer T.StridedTensor", "scope align offset_factor"},
    {"T.Kernel", "name"},
    {"T.gemm", "mbar"},
    {"T.if_then_else T.min T.max T.abs T.pow T.exp T.exp2 T.log T.log2 T.sqrt T.rsqrt T.tanh T.sigmoid "
     "T.floor T.ceil T.round T.floordiv T.floormod T.truncdiv T.truncmod T.shift_left T.shift_right",
     "dtype"},
    {"T.print", "warp_group_id warp_id"},
    {"T.device_assert", "no_stack_info"},
    {"T.prim_func", "private check_well_formed"},
};

/// Calls that only steer TileLang's passes. Their arguments are never evaluated.
constexpr llvm::StringLiteral kIgnored =
    "T.warpgroup_arrive T.warpgroup_commit_batch T.warpgroup_fence_operand T.tma_store_arrive "
    "T.tma_store_wait T.ptx_fence_barrier_init T.pdl_sync T.pdl_trigger T.no_set_max_nreg "
    "T.disable_warp_group_reg_alloc T.annotate_producer_reg_dealloc T.annotate_consumer_reg_alloc "
    "T.annotate_l2_hit_ratio T.annotate_min_blocks_per_sm T.annotate_restrict_buffers "
    "T.annotate_host_mapped_buffers T.annotate_ws_schedule T.annotate_ws_pipeline_depth T.func_attr "
    "T.func_name T.reads T.writes T.block_attr T.sblock_attr T.prefetch_l1 T.prefetchu_l1 T.prefetch_l2 "
    "tilelang.disable_cache tilelang.enable_cache tilelang.set_log_level tilelang.mark tilelang.payload "
    "tilelang.range_push tilelang.range_pop tilelang.range_start tilelang.range_end";

/// These give their first argument back.
constexpr llvm::StringLiteral kTransparent =
    "T.evaluate T.likely T.bind T.StringImm T.tvm_thread_invariant T.meta_var T.meta_class tir.convert "
    "tilelang.simplify_prim_func tilelang.apply_simplify <str>.as_torch <function>.with_attr";

/// What the files under `words/` define, by file.
constexpr Row kWritten[] = {
    {"T.Select T.And T.Or T.Not T.any_of T.all_of T.bitwise_not T.Div tir.const T.align_up "
     "T.index_to_coordinates T.BufferLoad T.buffer_store T.__ldg T.__ffs T.clamp_symmetric "
     "T.get_thread_bindings T.get_block_bindings T.get_thread_extent T.get_block_extent "
     "T.PersistentTileScheduler T.GemmWarpPolicy.from_warp_partition T.__fns T.call_intrin "
     "T.tvm_storage_sync T.launch_thread <buffer>.vload <buffer>.vstore <buffer>.access_ptr "
     "<buffer>.get_flattened_buffer T.is_float4 T.is_float4_e2m1fn <str>.is_float4 <str>.is_float4_e2m1fn "
     "textwrap.dedent tilelang.get_buffer_elems tilelang.is_global tilelang.is_shared tilelang.is_fragment "
     "tilelang.is_local tilelang.get_e_factor",
     "helpers"},
    {"T.get_cluster_size T.get_cluster_id T.get_cluster_ids T.get_cluster_extent T.get_cluster_extents "
     "T.block_rank_in_cluster",
     "clusters"},
    {"T.Broadcast T.Ramp T.Shuffle T.extract_lane T.add2 T.sub2 T.mul2 T.max2 T.min2 T.abs2 T.fma2 T.ldg32 "
     "T.ldg64 T.ldg128 T.ldg256 T.stg32 T.stg64 T.stg128 T.stg256",
     "vectors"},
    {"torch.finfo torch.iinfo numpy.finfo numpy.iinfo torch.cuda.is_available torch.cuda.current_device "
     "torch.cuda.device_count torch.cuda.get_device_name torch.cuda.get_device_capability "
     "torch.cuda.get_device_properties torch.cuda.is_bf16_supported tilelang.get_cuda_device_properties "
     "tilelang.get_device_name tilelang.get_num_sms tilelang.get_shared_memory_per_block "
     "tilelang.get_max_dynamic_shared_memory tilelang.get_max_dynamic_shared_size_bytes "
     "tilelang.get_registers_per_block tilelang.get_target_compute_version tilelang.parse_compute_version "
     "tilelang.check_hip_availability tilelang.check_cuda_availability tilelang.determine_target "
     "tilelang.target_is_cuda tilelang.target_is_hip tilelang.target_is_cdna tilelang.target_is_rdna "
     "tilelang.target_is_gfx950 tilelang.target_is_ampere tilelang.target_is_hopper "
     "tilelang.target_get_warp_size tilelang.target_has_bulk_copy tilelang.target_has_async_copy "
     "tilelang.is_hopper tilelang.have_tma tilelang.have_pdl tilelang.have_bf16 tilelang.have_fp8 "
     "tilelang.determine_fp8_type tilelang.determine_torch_fp8_type",
     "device"},
};

/// Strings. The dtypes that tlc lacks can be named and compared, though no buffer can hold them.
constexpr Row kConstants[] = {
    {"T.short torch.short", "int16"},
    {"torch.int numpy.int32", "int32"},
    {"T.long T.ptr T.Ptr torch.long numpy.int64", "int64"},
    {"torch.half numpy.float16", "float16"},
    {"torch.float numpy.float32", "float32"},
    {"T.double torch.double numpy.float64", "float64"},
    {"T.boolean", "bool"},
    {"T.handle", "handle"},
    {"T.void", "void"},
    {"T.float4_e2m1fnx2 torch.float4_e2m1fn_x2", "float4_e2m1fnx2"},
    {"T.WSID", "tl.ws_op_id"},
};

/// What tlc leaves out on purpose. These are parts of names.
constexpr Row kAdvice[] = {
    {"IntrinEmitter .ptx_mma .ptx_ldmatrix .ptx_wgmma .tvm_mfma .mma_store .mma_fill",
     "write the product as T.gemm or T.gemm_sp, which choose the matrix instructions and load their "
     "operands"},
    {".carver.", "list the configurations to try in @tlc.autotune, or pass the tile sizes as parameters"},
    {"os.", "make the setting a parameter or a constant of the module, which -D can set"},
    {"_blockscaled _block_scale",
     "write T.gemm_scaled, which takes the scales as plain matrices and lays them out itself"},
    {"tcgen05 _tmem DescriptorParams",
     "write T.gemm into a fragment, which tlc keeps in tensor memory where the target has that"},
    {".BaseTileScheduler", "write a class of your own, whose state is T.alloc_var"},
    {"_descriptor .alloc_wgmma_desc .wgmma_mma .tvm_mma_sync .tvm_bmma_sync _matrix_sync .tvm_fill_fragment "
     ".get_ldmatrix_offset",
     "T.gemm and T.copy choose the instructions, and make their descriptors"},
    {".tma_load .tma_gather4 .tma_scatter4 .ptx_cp_async_bulk",
     "write T.tma_copy for a box, or T.copy for each row"},
    {".create_barriers .create_list_of_mbarrier .get_mbarrier .ptx_init_barrier .ptx_arrive_barrier "
     ".ptx_wait_barrier .ptx_cp_async_barrier",
     "take mbarriers from T.alloc_barrier, and use T.barrier_arrive, T.cp_async_barrier_noinc and "
     "T.barrier_wait"},
    {".clc_",
     "let tlc make the kernel persistent, or draw tiles from a counter with T.atomic_add(return_prev=True)"},
    {"language.WS", "write the roles under 'with T.ws(i):', or leave them to tlc"},
    {".CUDASourceCodeKernel",
     "give the device functions to T.import_source, and call them with T.call_extern"},
    {".KernelLaunchFrame", "ask T.get_thread_binding, T.get_thread_extent and their kin"},
    {"language.While language.Let language.let language.ret language.axis language.init language.env_thread",
     "write Python's own 'while', assignment, 'return' or 'for'"},
    {".call_packed .call_cpacked .tvm_call_ .tvm_stack_ .tvm_struct_ .anylist_ .TVMBackend .call_llvm_",
     "tlc has no TVM runtime; call the kernel from Python or C++, and call C from it with T.call_extern"},
    {".match_buffer", "annotate the parameter as a T.Tensor"},
};

std::vector<std::string> pathsOf(llvm::StringRef names) {
  std::vector<std::string> paths;
  for (llvm::StringRef name : llvm::split(names, ' '))
    paths.push_back(name.consume_front("T.") ? Library::kLanguage + name.str() : name.str());
  return paths;
}

void addTables(Library& library) {
  for (const auto& [names, file] : kWritten)
    library.addWritten(file.str(), llvm::join(pathsOf(names), " "));
  for (const std::string& path : pathsOf(kIgnored))
    library.add("", path, "~", [](Call& call) {
      remarkIgnored(call.context, call.name());
      return Value();
    });
  for (const std::string& path : pathsOf(kTransparent))
    library.add("", path, "value ~", [](Call& call) { return call["value"]; });
  for (const auto& [names, text] : kConstants)
    for (const std::string& path : pathsOf(names))
      library.addConstant(path, text.str());
  for (const std::string module : {"numpy.", "torch."})
    for (const auto& [name, number] : {std::pair{"pi", std::numbers::pi},
                                       {"e", std::numbers::e},
                                       {"inf", HUGE_VAL},
                                       {"nan", std::nan("")}})
      library.addConstant(module + name, number);
  for (const auto& [names, keywords] : kHints)
    for (const std::string& path : pathsOf(names))
      for (const llvm::StringRef keyword : llvm::split(keywords, ' '))
        library.addHint(path, keyword.str());
  for (const auto& [names, pairs] : kKeywords)
    for (const std::string& path : pathsOf(names))
      for (const llvm::StringRef pair : llvm::split(pairs, ' '))
        library.addKeyword(path, pair.split('=').second, pair.split('=').first.str());
  for (const auto& [names, meaning] : kAliases)
    for (const std::string& path : pathsOf(names))
      library.addAlias(path, pathsOf(meaning).front());
}

} // namespace

void addVocabulary(Library& library) {
  // Each family of words has a line here, before the tables that may name its words.
  addAddresses(library);
  addAnnotations(library);
  addAtomics(library);
  addBlockReductions(library);
  addClusters(library);
  addCopiesByHand(library);
  addDevice(library);
  addGridBarrier(library);
  addGroups(library);
  addMbarriers(library);
  addRandomStreams(library);
  addReducers(library);
  addScalars(library);
  addStatements(library);
  addUserC(library);
  addVectors(library);
  addViews(library);
  addWarps(library);

  addTables(library);
}

std::optional<Value> findElsewhere(Context& context, llvm::StringRef path) {
  if (path == "torch.version.hip" || path == "torch.version.cuda") {
    const bool isAmd = llvm::StringRef(context.options.target).starts_with("gfx");
    return isAmd != path.ends_with("hip") ? Value() : context.string(isAmd ? "6.0" : "12.0");
  }
  const auto [module, name] = path.rsplit('.');
  const auto under = [&](llvm::StringRef home) {
    return Library::get().findExactly(context, (home + name).str());
  };
  const auto isIn = [&](llvm::StringRef part) { return llvm::is_contained(llvm::split(module, '.'), part); };
  if (!module.starts_with("tlc") && !module.starts_with("tvm"))
    return std::nullopt;
  if (isVectorType(name))
    return context.string(name.str());
  if (module.ends_with(".Op") && name == "get") // An op is known by its name.
    return Library::get().findBuiltin("tir.convert");
  // `isinstance` knows these by their names, and as annotations they mean nothing.
  if (llvm::is_contained({"PrimExpr", "PrimFunc", "Any", "AnyDType", "Ref", "SharedBuffer", "LocalBuffer"},
                         name))
    return context.make(Namespace{path.str()});
  const bool isTvm = isIn("tvm") && !isIn("script");
  std::optional<Value> found;
  if (isTvm)
    found = under("tir.");
  if (!found && (isIn("language") || isIn("dtypes") || isIn("tir") || isIn("tirx")))
    found = under(Library::kLanguage);
  return found || module == "tlc.language" ? found : under("tilelang.");
}

std::string adviceOn(llvm::StringRef path) {
  for (const auto& [parts, advice] : kAdvice)
    for (const llvm::StringRef part : llvm::split(parts, ' '))
      if (part.ends_with('.') && !part.starts_with('.') ? path.starts_with(part) : path.contains(part))
        return "; " + advice.str();
  return "";
}

void remarkIgnored(Context& context, const std::string& what) {
  context.remark(fmt::format("{} only steers TileLang, and is ignored", what));
}

} // namespace tlc::frontend::tilelang
