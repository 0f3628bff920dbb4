# The instruction sets, slowest first. The microkernels are compiled once for each, and one is chosen
# at run time.
#
#     add_isa(NAME [BASE other] [NARROW other] [UNTRIED] NEEDS features... SOURCES files... OPTIONS flags...)
#
# NEEDS are names from cpu_features.c. A set with a BASE only adds integer products, and takes its
# float kernels from that. One that only widens them takes its other integer kernels from NARROW.
# One that is UNTRIED has never run on its hardware, so only OUTRIGGER_CPU chooses it.
sources_in(float_kernels cpu/ukernels/generic)
list(FILTER float_kernels EXCLUDE REGEX "/(matmul_i8|roofline|table).c$")
# A fused multiply-add would round some codes differently from the plain encoders.
set_source_files_properties(cpu/ukernels/generic/quantize.c PROPERTIES COMPILE_OPTIONS
                            -ffp-contract=off)
macro(add_isa isa)
    cmake_parse_arguments(ISA UNTRIED "BASE;NARROW" "NEEDS;SOURCES;OPTIONS" ${ARGN})
    add_library(kernels_${isa} OBJECT cpu/ukernels/generic/roofline.c cpu/ukernels/generic/table.c
                ${ISA_SOURCES})
    if(NOT ISA_BASE)
        set(ISA_BASE ${isa})
        target_sources(kernels_${isa} PRIVATE ${float_kernels})
    endif()
    if(NOT ISA_NARROW)
        set(ISA_NARROW ${isa})
    endif()
    string(REPLACE _ - name ${isa})
    list(JOIN ISA_NEEDS " " needs)
    target_compile_definitions(kernels_${isa} PRIVATE RIG_ISA=${isa} RIG_BASE_ISA=${ISA_BASE}
                               RIG_NARROW_ISA=${ISA_NARROW} RIG_ISA_NAME="${name}"
                               RIG_ISA_NEEDS="${needs}" RIG_ISA_IS_UNTRIED=$<BOOL:${ISA_UNTRIED}>)
    target_compile_options(kernels_${isa} PRIVATE -O2 -g1 -ffp-contract=fast -fno-strict-aliasing
                           $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed> ${ISA_OPTIONS})
    list(APPEND kernels $<TARGET_OBJECTS:kernels_${isa}>)
    string(PREPEND isa_list "ISA(${isa})\n")
endmacro()

include(CheckCSourceCompiles)
add_isa(portable SOURCES cpu/ukernels/generic/matmul_i8.c OPTIONS -ftree-vectorize)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    include(cpu/ukernels/x86/isas.cmake)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    include(cpu/ukernels/arm/isas.cmake)
endif()

file(GENERATE OUTPUT isas.inc CONTENT "${isa_list}")
set_source_files_properties(cpu/isa.c PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
