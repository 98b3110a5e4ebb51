pumice_layer(backend_cpu SOURCES attention.c batches.c cpu.c matmul.c portable.c positions.c program.c reference.c reference_attention.c reference_images.c rows.c
             USES pumice_tensor pumice_gpu m)

# Each instruction set has a folder that alone is compiled for it, and cpu.c chooses one at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
    set(avx2_sources avx2/bytes.c avx2/floats.c avx2/rows.c avx2/words.c)
    target_sources(pumice_backend_cpu PRIVATE ${avx2_sources})
    set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
    target_compile_definitions(pumice_backend_cpu PRIVATE PM_CPU_AVX2)
endif()
