// Prints what CuTe says of tcgen05's descriptors and layouts. record.py compiles it for the host.
#include <cute/tensor.hpp>

#include <cute/atom/copy_traits_sm100.hpp>
#include <cute/atom/mma_traits_sm100.hpp>

#include <cstdio>

using namespace cute;
using UMMA::Major;

template <class A, class B, int N, Major MajorA = Major::K, Major MajorB = Major::K>
void instruction(const char* types) {
  std::printf("instruction %s %d %d %d %u\n", types, N, int(MajorA), int(MajorB),
              uint32_t(UMMA::make_instr_desc<A, B, float, 128, N, MajorA, MajorB>()));
}

template <class A, class B, class Scale, int N>
void scaledInstruction(const char* types) {
  std::printf("scaled %s %d %u\n", types, N,
              uint32_t(UMMA::make_instr_desc_block_scaled<A, B, float, Scale, 128, N, Major::K, Major::K>()));
}

/// A 128 x 64 tile of halves, in tlc's order of atoms: the descriptor of its first 16 along K, and the byte at
/// which each of some elements (mn, k) lies.
template <Major major, class Atom>
void operand(int swizzleBytes) {
  using Order = conditional_t<major == Major::K, Step<_1, _2>, Step<_2, _1>>;
  alignas(1024) static half_t memory[128 * 64];
  Tensor tile = make_tensor(make_smem_ptr(memory), tile_to_shape(Atom{}, Shape<_128, _64>{}, Order{}));
  Tensor first = local_tile(tile, Shape<_128, _16>{}, make_coord(_0{}, _0{}));
  std::printf("\noperand %d %d %llu", int(major), swizzleBytes,
              static_cast<unsigned long long>(uint64_t(UMMA::make_umma_desc<major>(first))));
  for (int i = 0; i < 24; ++i)
    std::printf(" %d %d %d", i * 37 % 128, i * 7 % 16, int(2 * (&tile(i * 37 % 128, i * 7 % 16) - memory)));
  std::printf("\n");
}

/// The lane and the column of each of a thread's registers.
template <class Load>
void shape(int bits, int words) {
  using Traits = Copy_Traits<Load>;
  std::printf("shape %d %d", bits, words);
  for (int thread = 0; thread < 32; ++thread)
    for (int word = 0; word < words; ++word) {
      const int cell = typename Traits::ValID{}(typename Traits::DstLayout{}(thread, 32 * word)) / 32;
      std::printf(" %d %d", cell >> 16, cell & 0xffff);
    }
  std::printf("\n");
}

int main() {
  instruction<half_t, half_t, 256>("f16 f16");
  instruction<half_t, half_t, 48, Major::MN>("f16 f16");
  instruction<bfloat16_t, bfloat16_t, 128, Major::K, Major::MN>("bf16 bf16");
  instruction<tfloat32_t, tfloat32_t, 64>("f32 f32");
  instruction<float_e4m3_t, float_e5m2_t, 16>("e4m3 e5m2");
  instruction<float_e5m2_t, float_e4m3_t, 224>("e5m2 e4m3");
  scaledInstruction<float_e4m3_t, float_e5m2_t, float_ue8m0_t, 128>("e4m3 e5m2 e8m0");
  scaledInstruction<float_e2m1_t, float_e2m1_t, float_ue8m0_t, 256>("u8 u8 e8m0");
  scaledInstruction<float_e2m1_t, float_e2m1_t, float_ue4m3_t, 128>("u8 u8 e4m3");
  operand<Major::K, UMMA::Layout_K_INTER_Atom<half_t>>(0);
  operand<Major::K, UMMA::Layout_K_SW32_Atom<half_t>>(32);
  operand<Major::K, UMMA::Layout_K_SW64_Atom<half_t>>(64);
  operand<Major::K, UMMA::Layout_K_SW128_Atom<half_t>>(128);
  operand<Major::MN, UMMA::Layout_MN_INTER_Atom<half_t>>(0);
  operand<Major::MN, UMMA::Layout_MN_SW32_Atom<half_t>>(32);
  operand<Major::MN, UMMA::Layout_MN_SW64_Atom<half_t>>(64);
  operand<Major::MN, UMMA::Layout_MN_SW128_Atom<half_t>>(128);
  shape<SM100_TMEM_LOAD_32dp32b4x>(32, 4);
  shape<SM100_TMEM_LOAD_16dp128b2x>(128, 4);
  shape<SM100_TMEM_LOAD_16dp256b2x>(256, 8);
}
