include_directories(.)

# The microkernels, once for each instruction set. One is chosen at run time. A set whose `base` is
# another only adds integer products, and takes its float kernels from that.
sources_in(float_kernels compute/kernels)
list(FILTER float_kernels EXCLUDE REGEX "/(integer[^/]*|ceilings.c|table.c)$")
function(add_isa isa base integer_kernels)
    add_library(kernels_${isa} OBJECT compute/kernels/ceilings.c compute/kernels/table.c
                ${integer_kernels})
    if(isa STREQUAL base)
        target_sources(kernels_${isa} PRIVATE ${float_kernels})
    endif()
    string(REPLACE _ - name ${isa})
    target_compile_definitions(kernels_${isa} PRIVATE RIG_ISA=${isa} RIG_BASE_ISA=${base}
                               RIG_ISA_NAME="${name}")
    target_compile_options(kernels_${isa} PRIVATE -O2 -g1 -ffp-contract=fast -fno-strict-aliasing
                           $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>
                           ${ARGN})
    set(kernels ${kernels} $<TARGET_OBJECTS:kernels_${isa}> PARENT_SCOPE)
endfunction()

add_isa(portable portable compute/kernels/integer.c -ftree-vectorize)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    sources_in(x86_kernels compute/kernels/x86)
    set(avx2 -DRIG_WITH_AVX2 -mavx2 -mfma -mf16c)
    add_isa(avx2 avx2 "${x86_kernels}" ${avx2})
    include(CheckCSourceCompiles)
    check_c_source_compiles([[int main(void) { __asm__("{vex} vpdpbusd %ymm0, %ymm0, %ymm0"); }]]
                            ASSEMBLER_HAS_VNNI)
    # They have AVX2's loops, which take the sanitizers most of a minute to compile.
    if(ASSEMBLER_HAS_VNNI AND NOT RIG_SANITIZE)
        add_isa(avx_vnni avx2 "${x86_kernels}" ${avx2} -DRIG_WITH_VNNI)
        add_isa(avx512_vnni avx2 "${x86_kernels}" ${avx2} -DRIG_WITH_VNNI -DRIG_WITH_EVEX)
        set(x86_definitions RIG_HAS_VNNI)
    endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    include(compute/kernels/arm/isas.cmake)
endif()

sources_in(core_sources base ir passes runtime api compute drivers drivers/cpu drivers/ref drivers/rknpu)
# The loops that feed the NPU and collect from it are vectorised by the compiler.
set_source_files_properties(drivers/rknpu/audit.c drivers/rknpu/layouts.c drivers/rknpu/rotation.c
                            drivers/rknpu/rounding.c PROPERTIES COMPILE_OPTIONS
                            "-O3;-ffp-contract=fast;-fno-strict-aliasing")
add_library(core_objects OBJECT ${core_sources})
add_subdirectory(codegen)
add_subdirectory(drivers/vulkan)
add_subdirectory(drivers/opencl)
add_subdirectory(drivers/et)
add_library(core STATIC $<TARGET_OBJECTS:core_objects> ${kernels})
target_include_directories(core INTERFACE .)
target_compile_definitions(core_objects PRIVATE ${x86_definitions})
target_compile_definitions(core INTERFACE ${x86_definitions})
target_link_libraries(core PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})

add_library(outrigger SHARED $<TARGET_OBJECTS:core_objects> ${kernels})
target_link_libraries(outrigger PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(outrigger PROPERTIES SOVERSION 0)

sources_in(conformance_sources conformance)
add_library(conformance STATIC ${conformance_sources})
target_link_libraries(conformance PUBLIC core)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS explain/page.html)
file(READ explain/page.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page "${page}")
file(GENERATE OUTPUT page.html.inc CONTENT "${page}")
sources_in(explain_sources explain)
add_library(explain STATIC ${explain_sources})
target_include_directories(explain PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(explain PUBLIC conformance)

sources_in(plugin_sources ggml)
add_library(ggml-outrigger MODULE ${plugin_sources})
target_link_libraries(ggml-outrigger PRIVATE explain)
# ggml closes a plugin that declines, and may close any at exit, while our threads still run.
target_link_options(ggml-outrigger PRIVATE -Wl,-z,nodelete -Wl,--as-needed
                    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/ggml/exports.map)

add_library(outrigger-preload MODULE preload/preload.c ggml/symbols.c base/objects.c)
target_link_libraries(outrigger-preload PRIVATE ${CMAKE_DL_LIBS})

sources_in(observer_sources observer)
add_library(outrigger-observer MODULE ${observer_sources} ggml/host.c ggml/symbols.c)
target_link_libraries(outrigger-observer PRIVATE core)

sources_in(cli_sources cli)
add_executable(cli ${cli_sources})
target_link_libraries(cli PRIVATE explain)
set_target_properties(cli PROPERTIES OUTPUT_NAME outrigger)

# The command looks for its libraries in ../lib, whatever the system calls that folder.
install(TARGETS cli ggml-outrigger outrigger-preload outrigger-observer
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(TARGETS outrigger EXPORT outrigger LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY ../include/outrigger DESTINATION include)
