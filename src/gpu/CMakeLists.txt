sources_in(gpu_sources . kir emit schedules runtime)
target_sources(core_objects PRIVATE ${gpu_sources})
