file(GLOB_RECURSE kernels CONFIGURE_DEPENDS kernels/*.wgsl)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_parts.c)
add_custom_command(
    OUTPUT ${embedded}
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=${embedded}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
    DEPENDS embed.cmake ${kernels}
    COMMENT "Embedding the WGSL kernels")

pumice_layer(backend_gpu
    SOURCES chains.c formats.c gpu.c lanes.c levels.c lower_attention.c lower_experts.c lower_images.c lower_product.c lower_rows.c lower_views.c program.c recipe.c
            schedule.c tensors.c attention_tiling.c gemm_tiling.c race.c tiling.c tuning.c upload.c ${embedded}
            lower_plain.c plain_tiling.c
    USES pumice_gpu pumice_tensor)
