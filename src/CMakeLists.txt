include_directories(.)

include(cpu/ukernels/isas.cmake)

# Each RIG_OP_NAME in node.h is defined by a rig_op_name in ir/ops/.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../include/outrigger/node.h)
file(READ ../include/outrigger/node.h node_h)
string(REGEX MATCHALL "\n    RIG_OP_[A-Z0-9_]+" ops "${node_h}")
list(TRANSFORM ops REPLACE "\n    RIG_OP_" "")
list(REMOVE_ITEM ops COUNT)
foreach(op ${ops})
    string(TOLOWER ${op} name)
    string(APPEND op_list "OP(RIG_OP_${op}, ${name})\n")
endforeach()
file(GENERATE OUTPUT ops.inc CONTENT "${op_list}")
set_source_files_properties(ir/ops.c PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

sources_in(core_sources util os formats ir ir/ops passes runtime engine frontends/capi cpu
           drivers drivers/cpu drivers/ref drivers/rknpu drivers/vulkan drivers/opencl)
# The loops that feed the NPU and collect from it are vectorised by the compiler.
set_source_files_properties(drivers/rknpu/spot_check.c drivers/rknpu/layouts.c
                            drivers/rknpu/rotation.c drivers/rknpu/rounding.c
                            drivers/rknpu/channels.c drivers/rknpu/choosing_channels.c PROPERTIES
                            COMPILE_OPTIONS "-O3;-ffp-contract=fast;-fno-strict-aliasing")
# Schedules write each GPU kernel once, and the rest of these also run seldom or briefly, so their
# size matters more than their speed.
sources_in(small_sources gpu/schedules diagnostics/explain diagnostics/conformance)
foreach(family convolutions hyper parts positions sparse steps sums triangles)
    list(APPEND small_sources frontends/ggml/translate_${family}.c)
endforeach()
set_source_files_properties(${small_sources} PROPERTIES COMPILE_OPTIONS -Os)
add_library(core_objects OBJECT ${core_sources})
add_subdirectory(gpu)
add_subdirectory(drivers/et)
add_library(core STATIC $<TARGET_OBJECTS:core_objects> ${kernels})
target_include_directories(core INTERFACE .)
target_link_libraries(core PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})

add_library(outrigger SHARED $<TARGET_OBJECTS:core_objects> ${kernels})
target_link_libraries(outrigger PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(outrigger PROPERTIES SOVERSION 0)

sources_in(conformance_sources diagnostics/conformance)
add_library(conformance STATIC ${conformance_sources})
target_link_libraries(conformance PUBLIC core)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS diagnostics/explain/page.html)
file(READ diagnostics/explain/page.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page "${page}")
file(GENERATE OUTPUT page.html.inc CONTENT "${page}")
sources_in(explain_sources diagnostics/explain diagnostics/verify)
add_library(explain STATIC ${explain_sources})
target_include_directories(explain PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(explain PUBLIC conformance)

sources_in(plugin_sources frontends/ggml)
add_library(ggml-outrigger MODULE ${plugin_sources})
target_link_libraries(ggml-outrigger PRIVATE explain)
# ggml closes a plugin that declines, and may close any at exit, while our threads still run.
target_link_options(ggml-outrigger PRIVATE -Wl,-z,nodelete -Wl,--as-needed
                    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/frontends/ggml/exports.map)

add_library(outrigger-preload MODULE frontends/ggml/preload/preload.c frontends/ggml/symbols.c
            os/objects.c os/imports.c os/witness.c)
target_link_libraries(outrigger-preload PRIVATE ${CMAKE_DL_LIBS})
# The addresses of its functions must be its own, even beside a ggml that was loaded before it.
target_link_options(outrigger-preload PRIVATE -Wl,-Bsymbolic-functions)

sources_in(observer_sources frontends/ggml/observer)
add_library(outrigger-observer MODULE ${observer_sources} frontends/ggml/host.c
            frontends/ggml/symbols.c)
target_link_libraries(outrigger-observer PRIVATE core)

sources_in(cli_sources cli)
add_executable(cli ${cli_sources})
target_link_libraries(cli PRIVATE explain)
set_target_properties(cli PROPERTIES OUTPUT_NAME outrigger)

# The command looks for its libraries in ../lib, whatever the system calls that folder.
install(TARGETS cli ggml-outrigger outrigger-preload outrigger-observer
        RUNTIME DESTINATION bin COMPONENT running LIBRARY DESTINATION lib COMPONENT running)
install(TARGETS outrigger EXPORT outrigger LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY ../include/outrigger DESTINATION include)
