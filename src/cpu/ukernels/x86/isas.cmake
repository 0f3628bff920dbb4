# x86-64's instruction sets, slowest first.
sources_in(x86_kernels cpu/ukernels/x86)
set(avx2 -DRIG_WITH_AVX2 -mavx2 -mfma -mf16c)
add_isa(avx2 NEEDS avx2 fma f16c SOURCES ${x86_kernels} OPTIONS ${avx2})

check_c_source_compiles([[int main(void) { __asm__("{vex} vpdpbusd %ymm0, %ymm0, %ymm0"); }]]
                        ASSEMBLER_HAS_VNNI)
# They have AVX2's loops, which take the sanitizers most of a minute to compile.
if(ASSEMBLER_HAS_VNNI AND NOT RIG_SANITIZE)
    add_isa(avx512_vnni BASE avx2 NEEDS avx2 fma f16c avx512vl avx512_vnni SOURCES ${x86_kernels}
            OPTIONS ${avx2} -DRIG_WITH_VNNI -DRIG_WITH_EVEX)
    add_isa(avx_vnni BASE avx2 NEEDS avx2 fma f16c avx_vnni SOURCES ${x86_kernels}
            OPTIONS ${avx2} -DRIG_WITH_VNNI)

    set(wide_kernels ${x86_kernels})
    list(FILTER wide_kernels INCLUDE REGEX "/(gemm_i8|repacked_i8|kernels).c$")
    add_isa(avx512 BASE avx2 NARROW avx512_vnni UNTRIED
            NEEDS avx2 fma f16c avx512vl avx512bw avx512_vnni
            SOURCES ${wide_kernels} cpu/ukernels/avx512/gemm.c
            OPTIONS ${avx2} -DRIG_WITH_VNNI -DRIG_WITH_EVEX -DRIG_WITH_AVX512 -mavx512vl -mavx512bw
            -mavx512vnni)
endif()
