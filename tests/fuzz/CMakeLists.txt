set(command_sources files.c npy.c paths.c report.c statistics.c system.c circuit/csv.c circuit/numbers.c
    serve/buffer.c serve/dialect.c serve/fields.c serve/parser.c serve/request.c serve/rules.c serve/sampling.c
    serve/tools.c)
list(TRANSFORM command_sources PREPEND ${PROJECT_SOURCE_DIR}/cli/)
pumice_test_program(fuzz SOURCES circuits.c command.c fuzz.c kernels.c models.c text.c ${command_sources}
                    USES pumice_llm pumice_circuit)
target_include_directories(test_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/cli)

if(PUMICE_SANITIZE MATCHES fuzzer)
    target_sources(test_fuzz PRIVATE libfuzzer.c)
    target_link_options(test_fuzz PRIVATE -fsanitize=fuzzer)
else()
    target_sources(test_fuzz PRIVATE mutate.c)
    pumice_pytest(fuzz test_fuzz.py)
    pumice_pytest(limits test_limits.py)
    add_library(test_libfuzzer OBJECT libfuzzer.c) # so that it cannot go stale
    target_link_libraries(test_libfuzzer PRIVATE test_support)
endif()
