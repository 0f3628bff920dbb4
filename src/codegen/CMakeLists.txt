sources_in(codegen_sources . schedules)
target_sources(core_objects PRIVATE ${codegen_sources})
