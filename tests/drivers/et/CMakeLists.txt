# Kernels that test a simulator, and a transport that runs each launch on the vendor's.
set(folder ${CMAKE_CURRENT_BINARY_DIR})
set(kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels)

add_library(et_sys_emu MODULE sys_emu.c)
target_link_libraries(et_sys_emu PRIVATE etsoc_memory)
set_target_properties(et_sys_emu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
add_library(et_mock_dev MODULE mock_dev.c)
set_target_properties(et_mock_dev PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${folder})

foreach(target test_et_transport et_sys_emu)
    target_compile_definitions(${target} PRIVATE ET_IMAGES="${folder}/"
                               ET_RECORDING="${PROJECT_SOURCE_DIR}/tests/data/et/instructions.txt")
endforeach()
add_dependencies(test_et outrigger-et-sim)
add_dependencies(test_et_kernels outrigger-et-sim)
add_dependencies(test_et_transport outrigger-et-sim)
add_dependencies(test_et_experts outrigger-et-sim)
add_dependencies(test_et_types outrigger-et-sim)

if(RIG_ET_COMPILER AND RIG_ET_OBJDUMP)
    add_et_image(${folder}/probes.elf ${kernels}/probes.c ${kernels}/probes.h)
    add_et_image(${folder}/misuse.elf ${kernels}/misuse.c ${kernels}/misuse.h
                 ${PROJECT_SOURCE_DIR}/src/drivers/et/kernels/barrier.c)
    add_custom_command(
        OUTPUT boot.elf
        COMMAND ${RIG_ET_COMPILER} ${RIG_ET_ARCHITECTURE} -mabi=lp64 -nostdlib -T ${kernels}/boot.ld
                ${kernels}/boot.S -o boot.elf
        DEPENDS ${kernels}/boot.S ${kernels}/boot.ld)
    add_custom_target(et_test_images DEPENDS probes.elf misuse.elf boot.elf)
    add_dependencies(test_et_transport et_test_images)
    add_dependencies(et_sys_emu et_test_images)
endif()
