# et-sim: an interpreter for ET-SoC1 kernel images, which the driver opens at run time.
sources_in(etsoc_sources .)
add_library(outrigger-et-sim MODULE ${etsoc_sources})
target_include_directories(outrigger-et-sim PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(outrigger-et-sim PRIVATE m)
target_compile_options(outrigger-et-sim PRIVATE -O3 -g1 -fno-strict-aliasing -fno-trapping-math
                       -ffp-contract=off -Wno-missing-field-initializers)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set_source_files_properties(execute.c tensor.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
endif()
install(TARGETS outrigger-et-sim LIBRARY DESTINATION lib)
