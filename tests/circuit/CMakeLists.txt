add_library(test_circuit_support STATIC circuits.c comparisons.c random_circuits.c
            ${PROJECT_SOURCE_DIR}/cli/circuit/programs.c ${PROJECT_SOURCE_DIR}/cli/statistics.c)
target_include_directories(test_circuit_support PUBLIC ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(test_circuit_support PUBLIC test_gpu_support pumice_circuit)
target_compile_options(test_circuit_support PUBLIC -ffp-contract=off)

pumice_test(circuit_building SOURCES building.c USES test_circuit_support)
pumice_test(circuit_exact_cpu SOURCES exact_cpu.c USES test_circuit_support)
pumice_test(circuit_faults SOURCES faults.c USES test_circuit_support test_faults)
foreach(subject exact_gpu exact_gpu_long records takeover)
    pumice_gpu_test(circuit_${subject} SOURCES ${subject}.c USES test_circuit_support test_stand_in)
endforeach()
set_property(TEST circuit_exact_gpu_long APPEND PROPERTY LABELS long)
pumice_pytest(circuit_files test_hwc_files.py gpu)
pumice_pytest(circuit_command test_circuit_command.py)

# Without libFuzzer the target is still compiled, so that it cannot go stale.
if(PUMICE_SANITIZE MATCHES fuzzer)
    pumice_test_program(circuit_fuzz SOURCES fuzz.c USES pumice_circuit)
    target_link_options(test_circuit_fuzz PRIVATE -fsanitize=fuzzer)
else()
    add_library(test_circuit_fuzz OBJECT fuzz.c)
    target_link_libraries(test_circuit_fuzz PRIVATE pumice_circuit)
endif()
