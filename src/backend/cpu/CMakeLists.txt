pumice_layer(backend_cpu SOURCES attention.c attention_page.c batches.c cpu.c matmul.c panels.c portable.c positions.c program.c reference.c
                                 reference_attention.c reference_images.c resize.c rows.c streams.c
             USES pumice_tensor pumice_gpu m)

# simd/ is compiled once for each instruction set, and cpu.c chooses one at run time.
function(add_simd_set name)
    pumice_layer(simd_${name} SOURCES simd/blocks.c simd/float_tiles.c simd/floats.c simd/integer_tiles.c
                                      simd/narrow.c simd/pointwise.c simd/rows.c
                 USES pumice_tensor)
    target_compile_definitions(pumice_simd_${name} PRIVATE PM_SIMD_SET=${name})
    target_compile_options(pumice_simd_${name} PRIVATE ${ARGN})
    # Checks on each lane of these unrolled loops would take minutes to compile. Their addresses are still checked.
    if(PUMICE_SANITIZE MATCHES undefined)
        set_source_files_properties(simd/blocks.c simd/float_tiles.c simd/integer_tiles.c
                                    PROPERTIES COMPILE_OPTIONS -fno-sanitize=alignment,null,object-size,pointer-overflow)
    endif()
    target_link_libraries(pumice_backend_cpu PUBLIC pumice_simd_${name})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
    add_simd_set(avx2 -mavx2 -mfma -mf16c)
    add_simd_set(avx512 -mavx2 -mfma -mf16c -mavx512vl -mavx512bw -mavx512vnni)
    target_compile_definitions(pumice_backend_cpu PRIVATE PM_CPU_X86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
    add_simd_set(neon -march=armv8.2-a+dotprod)
    target_compile_definitions(pumice_backend_cpu PRIVATE PM_CPU_ARM)
endif()
