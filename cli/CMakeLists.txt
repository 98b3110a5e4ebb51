add_executable(pumice
    arguments.c bench_dispatch.c bench_llm.c compute.c device.c files.c kernel.c logits.c main.c model.c npy.c profile.c
    report.c run.c statistics.c system.c tokenize.c)
target_sources(pumice PRIVATE bench_attention.c bench_graph.c bench_matmul.c check.c)
pumice_embed(pumice bench_dispatch.wgsl)
target_link_libraries(pumice PRIVATE pumice::pumice dep::jansson dep::utf8proc m)
set_target_properties(pumice PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS pumice)

if(TARGET pumice::hub)
    target_link_libraries(pumice PRIVATE pumice::hub)
    target_compile_definitions(pumice PRIVATE PUMICE_HUB)
endif()
