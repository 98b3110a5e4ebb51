set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS group_check.wgsl)
file(READ group_check.wgsl bytes HEX)
string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
file(CONFIGURE OUTPUT group_check.inc CONTENT "${bytes}0\n")

pumice_layer(gpu
    SOURCES adapter.c api.c batch.c buffer.c cache.c device.c dispatch.c hazards.c heap.c kernel.c pipeline.c profile.c
            queue.c recording.c select.c spirv.c stream.c transfer.c
    USES pumice_base pumice_wgsl dep::xxhash dep::jansson)
target_include_directories(pumice_gpu PUBLIC ${VULKAN_HEADERS} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
