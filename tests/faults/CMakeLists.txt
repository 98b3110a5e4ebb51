add_library(test_sweep STATIC sweep.c)
target_link_libraries(test_sweep PUBLIC test_stand_in)

pumice_test(faults_llm SOURCES llm.c ../llm/tiny_model.c USES pumice_llm test_sweep)
pumice_test(faults_tensors SOURCES tensors.c USES pumice_ops test_sweep)
pumice_test_program(faults_sam2 SOURCES sam2.c USES pumice_sam2 test_sweep)

# lavapipe would take minutes to build the matrix kernels.
foreach(name faults_llm faults_tensors)
    add_test(NAME ${name}_long COMMAND test_${name})
    set_tests_properties(${name} ${name}_long PROPERTIES ENVIRONMENT PUMICE_DISABLE=matrix SKIP_RETURN_CODE 77)
    set_property(TEST ${name}_long APPEND PROPERTY ENVIRONMENT PUMICE_TEST_SWEEP=0123)
    set_property(TEST ${name}_long PROPERTY LABELS long)
endforeach()
