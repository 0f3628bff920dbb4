sources_in(opencl_sources .)
target_sources(core_objects PRIVATE ${opencl_sources})
