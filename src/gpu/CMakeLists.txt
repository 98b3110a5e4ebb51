pumice_layer(gpu
    SOURCES adapter.c api.c batch.c buffer.c cache.c device.c dispatch.c hazards.c heap.c interop.c kernel.c notes.c pipeline.c
            profile.c queue.c recording.c reflect.c select.c stream.c takeover.c transfer.c
    USES pumice_base pumice_wgsl dep::xxhash dep::jansson)
target_include_directories(pumice_gpu PUBLIC ${VULKAN_HEADERS})
pumice_embed(pumice_gpu group_check.wgsl)
