sources_in(vulkan_sources .)
target_sources(core_objects PRIVATE ${vulkan_sources})
