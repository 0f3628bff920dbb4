# et-sim: an interpreter for ET-SoC1 kernel images, which the driver opens at run time.
add_compile_options(-O3 -g1 -fno-strict-aliasing -fno-trapping-math -ffp-contract=off)

# The tests put this part in front of the vendor's simulator too.
add_library(etsoc_memory STATIC chip.c decode.c image.c memory.c)
target_include_directories(etsoc_memory PUBLIC . ${PROJECT_SOURCE_DIR}/src)
set_source_files_properties(decode.c PROPERTIES COMPILE_OPTIONS -Wno-missing-field-initializers)

add_library(outrigger-et-sim MODULE caches.c control.c execute.c launch.c tensor.c transport.c)
target_link_libraries(outrigger-et-sim PRIVATE etsoc_memory m)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set_source_files_properties(execute.c tensor.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
endif()
install(TARGETS outrigger-et-sim LIBRARY DESTINATION lib COMPONENT running)
