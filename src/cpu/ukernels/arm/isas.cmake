# AArch64's instruction sets, slowest first.
sources_in(arm_kernels cpu/ukernels/arm)
# These kernels are written in the order in which they should run, and fill the registers. GCC's
# own ordering makes them spill, and its allocation loop by loop adds moves.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    set_source_files_properties(${arm_kernels} PROPERTIES COMPILE_OPTIONS
                                "-fno-schedule-insns;-fno-tree-ter;-fira-region=one")
endif()

set(neon -DRIG_WITH_NEON -flax-vector-conversions)
set(plain_kernels ${arm_kernels})
list(FILTER plain_kernels EXCLUDE REGEX "/repacked.c$")
add_isa(neon SOURCES ${plain_kernels} OPTIONS ${neon})
add_isa(neon_dot BASE neon NEEDS asimddp SOURCES ${arm_kernels}
        OPTIONS ${neon} -DRIG_WITH_DOT -march=armv8.2-a+dotprod)

set(with_i8mm -march=armv8.2-a+dotprod+i8mm)
set(CMAKE_REQUIRED_FLAGS ${with_i8mm})
check_c_source_compiles([[int main(void) { __asm__("smmla v0.4s, v0.16b, v0.16b"); }]]
                        COMPILER_HAS_I8MM)
unset(CMAKE_REQUIRED_FLAGS)
if(COMPILER_HAS_I8MM)
    list(FILTER arm_kernels EXCLUDE REGEX "/gemv.c$")
    add_isa(neon_i8mm BASE neon NEEDS asimddp i8mm SOURCES ${arm_kernels}
            OPTIONS ${neon} -DRIG_WITH_DOT -DRIG_WITH_I8MM ${with_i8mm})
endif()
