pumice_layer(circuit
    SOURCES arithmetic.c bits.c builder.c circuit.c code.c division.c facts.c generate.c gpu.c host.c kernels.c
            lanes/portable.c program.c read_hwc.c records.c reference.c runner.c sample.c stages.c wires.c write_hwc.c
            write_op.c
    USES pumice_gpu pumice_checkpoint dep::utf8proc dep::xxhash m)
pumice_embed(pumice_circuit exact.wgsl)
pumice_embed(pumice_circuit interpret.wgsl)
# A product and a sum are two roundings.
target_compile_options(pumice_circuit PRIVATE -ffp-contract=off -fno-fast-math)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
    target_sources(pumice_circuit PRIVATE lanes/avx2.c)
    set_source_files_properties(lanes/avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
    target_compile_definitions(pumice_circuit PRIVATE PM_CIRCUIT_AVX2)
    # GCC aligns Windows' stack to 16 bytes only, and still spills wider vectors with aligned moves.
    if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL GNU)
        set_property(SOURCE lanes/avx2.c APPEND PROPERTY COMPILE_OPTIONS -Wa,-muse-unaligned-vector-move)
    endif()
endif()
