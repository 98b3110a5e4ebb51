add_executable(pumice
    arguments.c bench_dispatch.c bench_llm.c compute.c device.c files.c kernel.c logits.c main.c model.c npy.c profile.c
    report.c run.c statistics.c system.c tokenize.c)
target_sources(pumice PRIVATE bench_attention.c bench_graph.c bench_matmul.c check.c)
target_sources(pumice PRIVATE
    bench_sam2.c paths.c prompts.c sam2_model.c segment.c threads.c track.c track_plan.c track_writer.c
    media/image.c media/matte.c media/sequence.c media/source.c)
target_include_directories(pumice PRIVATE .)
pumice_embed(pumice bench_dispatch.wgsl)
target_link_libraries(pumice PRIVATE pumice::pumice dep::jansson dep::utf8proc Threads::Threads m)
set_target_properties(pumice PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS pumice)

if(TARGET pumice::hub)
    target_link_libraries(pumice PRIVATE pumice::hub)
    target_compile_definitions(pumice PRIVATE PUMICE_HUB)
endif()

if(PUMICE_FFMPEG)
    pkg_check_modules(ffmpeg REQUIRED IMPORTED_TARGET libavformat>=59 libavcodec libavutil libswscale>=6.1)
    target_sources(pumice PRIVATE media/convert.c media/decode.c media/encode.c media/input.c media/orientation.c)
    target_link_libraries(pumice PRIVATE PkgConfig::ffmpeg)
else()
    target_sources(pumice PRIVATE media/no_codecs.c)
endif()
