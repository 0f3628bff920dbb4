// Every instruction that the kernels use, one at a time. The kernel runs each on the same inputs,
// and the test compares the results with those recorded from the vendor's simulator.
#ifndef ET_TESTS_PROBES_H
#define ET_TESTS_PROBES_H

#include <stdint.h>

enum { PROBE_WORDS = 48 };

typedef struct probe_memory {
    uint32_t a[PROBE_WORDS], b[PROBE_WORDS], c[PROBE_WORDS];
    uint32_t tame[32][16]; // floats near 1, with an infinity and some zeros
    uint32_t spare[3][16]; // a line to reach through each level of cache
    uint32_t results[][PROBE_WORDS];
} probe_memory;

// Each finds its inputs in A, B and C, with C in D too, and leaves its result in D. STEPS holds
// 0, 4, 8 and so on, but in reverse. `source` is the address of A's words.
// clang-format off
#define VECTOR_PROBES(X)                                                                           \
    X("fadd.ps", v_add(D, A, B))                                                                   \
    X("fsub.ps", v_sub(D, A, B))                                                                   \
    X("fmul.ps", v_mul(D, A, B))                                                                   \
    X("fmin.ps", v_min(D, A, B))                                                                   \
    X("fmax.ps", v_max(D, A, B))                                                                   \
    X("fsgnj.ps", v_copy_sign(D, A, B))                                                            \
    X("fsgnjn.ps", v_opposite_sign(D, A, B))                                                       \
    X("fsgnjx.ps", v_multiply_signs(D, A, B))                                                      \
    X("fmadd.ps", v_mul_add(D, A, B, C))                                                           \
    X("fmsub.ps", v_mul_sub(D, A, B, C))                                                           \
    X("fnmsub.ps", v_sub_from(D, A, B, C))                                                         \
    X("~flog.ps", v_log2(D, A))                                                                    \
    X("~fexp.ps", v_exp2(D, A))                                                                    \
    X("~frcp.ps", v_reciprocal(D, A))                                                              \
    X("fround.ps/rne", v_round(D, A, TO_NEAREST))                                                  \
    X("fround.ps/rtz", v_round(D, A, TO_ZERO))                                                     \
    X("fround.ps/rdn", v_round(D, A, DOWNWARD))                                                    \
    X("fround.ps/rup", v_round(D, A, UPWARD))                                                      \
    X("fround.ps/rmm", v_round(D, A, HALVES_AWAY))                                                 \
    X("fcvt.pw.ps/rne", v_to_int(D, A, TO_NEAREST))                                                \
    X("fcvt.pw.ps/rtz", v_to_int(D, A, TO_ZERO))                                                   \
    X("fcvt.ps.pw", v_from_int(D, A))                                                              \
    X("fcvt.ps.f16", v_from_half(D, C))                                                            \
    X("fcvt.f16.ps", v_to_half(D, A))                                                              \
    X("fadd.pi", v_add_int(D, A, B))                                                               \
    X("fxor.pi", v_xor(D, A, B))                                                                   \
    X("for.pi", v_or(D, A, B))                                                                     \
    X("fand.pi", v_and(D, A, B))                                                                   \
    X("fmul.pi", v_mul_int(D, A, C))                                                               \
    X("fmin.pi", v_min_int(D, A, B))                                                               \
    X("fmaxu.pi", v_max_unsigned(D, A, B))                                                         \
    X("fltu.pi", v_below_unsigned(D, A, B))                                                        \
    X("fslli.pi", v_shift_left(D, A, 5))                                                           \
    X("fsrli.pi", v_shift_right(D, A, 19))                                                         \
    X("fsrai.pi", v_shift_right_signed(D, A, 28))                                                  \
    X("fpackreph.pi", v_pack_halves(D, C))                                                         \
    X("fswizz.ps", v_swizzle(D, A, 0x9c))                                                          \
    X("fmvs.x.ps/fbcx.ps", v_set_bits(D, v_lane(A, 5) >> 4))                                       \
    X("mov.m.x", in_lanes(0x6a), v_add_int(D, A, B))                                               \
    X("fltm.ps", in_lanes(0xf7), where_less(A, B), v_move(D, A))                                   \
    X("feqm.ps", in_lanes(0xfe), where_equal(A, B), v_move(D, A))                                  \
    X("fsetm.pi", in_lanes(0x7f), where_nonzero(A), v_move(D, B))                                  \
    X("fbc.ps", v_broadcast(D, (const char *)source + 12))                                         \
    X("flw.ps", in_lanes(0xdb), v_load(D, (const char *)source + 20))                              \
    X("fsw.ps", v_store(C, near), in_lanes(0x3d), v_store(A, near), everywhere(), v_load(D, near)) \
    X("fswl.ps/flwl.ps", v_store_via(VIA_L2, A, middle), fence(), v_load_via(VIA_L2, D, middle))   \
    X("fswg.ps/flwg.ps", v_store_via(VIA_L3, A, far), fence(), v_load_via(VIA_L3, D, far))         \
    X("fgh.ps", v_gather(VIA_L1, 2, D, STEPS, source + 2))                                         \
    X("fghl.ps", v_gather(VIA_L2, 2, D, STEPS, source + 2))                                        \
    X("fghg.ps", v_gather(VIA_L3, 2, D, STEPS, source + 2))                                        \
    X("fgw.ps", in_lanes(0xee), v_gather(VIA_L1, 4, D, STEPS, source))                             \
    X("fgwl.ps", v_gather(VIA_L2, 4, D, STEPS, source))                                            \
    X("fgwg.ps", v_gather(VIA_L3, 4, D, STEPS, source))                                            \
    X("fscw.ps", v_scatter(VIA_L1, 4, A, STEPS, (uint64_t)near), v_load(D, near))                  \
    X("fscwg.ps", in_lanes(0xb7), v_scatter(VIA_L3, 4, B, STEPS, far), everywhere(), fence(),      \
      v_load_via(VIA_L3, D, far))                                                                  \
    X("fschg.ps", v_scatter(VIA_L3, 2, C, STEPS, far + 2), fence(), v_load_via(VIA_L3, D, far))    \
    X("amoswapg.w/amoaddg.w", swap_globally(far, v_lane(A, 1)), add_globally(far, v_lane(B, 2)),   \
      v_set_bits(D, swap_globally(far, 0)))

// The same words as 64-bit operands.
#define INTEGER_PROBES(X)                                                                          \
    X("add", "%2") X("sub", "%2") X("sll", "%2") X("slt", "%2") X("sltu", "%2") X("xor", "%2")     \
    X("srl", "%2") X("sra", "%2") X("or", "%2") X("and", "%2") X("addw", "%2") X("subw", "%2")     \
    X("sllw", "%2") X("srlw", "%2") X("sraw", "%2") X("mul", "%2") X("mulh", "%2")                 \
    X("mulhu", "%2") X("div", "%2") X("divu", "%2") X("rem", "%2") X("remu", "%2") X("mulw", "%2") \
    X("divw", "%2") X("divuw", "%2") X("remw", "%2") X("remuw", "%2") X("addi", "-77")             \
    X("slti", "-77") X("sltiu", "-77") X("xori", "-77") X("ori", "77") X("andi", "-77")            \
    X("slli", "35") X("srli", "35") X("srai", "35") X("addiw", "-77") X("slliw", "9")              \
    X("srliw", "9") X("sraiw", "9")

// Three rows each of a product of 6 rows and depth 13, and of a second added to it.
#define TENSOR_PROBES(X) X("tensor/0", 0) X("tensor/1", 1) X("tensor+/0", 2) X("tensor+/1", 3)
// clang-format on

#endif
