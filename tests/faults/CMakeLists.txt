add_library(test_sweep OBJECT card.c injection.c quick_driver.c run.c sweep.c)
target_link_libraries(test_sweep PUBLIC test_stand_in test_faults $<TARGET_OBJECTS:test_faults>)
set(wrapped close closedir fstat lstat mkdir mmap munmap open opendir pm_seconds pthread_create pthread_join readdir rename
            stat write)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(test_sweep INTERFACE ${wrapped})

pumice_test(faults_llm SOURCES llm.c ../llm/tiny_model.c USES pumice_llm test_sweep)
pumice_gpu_test(faults_tensors SOURCES tensors.c USES pumice_ops test_sweep)
pumice_gpu_test(faults_circuits SOURCES circuits.c USES pumice_circuit test_sweep)
pumice_gpu_test(faults_kernels SOURCES kernels.c USES test_sweep)
foreach(name faults_llm faults_tensors faults_circuits faults_kernels)
    # lavapipe would take minutes to build the matrix kernels.
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT PUMICE_DISABLE=matrix)
    add_test(NAME ${name}_long COMMAND test_${name})
    set_tests_properties(${name}_long PROPERTIES ENVIRONMENT "PUMICE_DISABLE=matrix;PUMICE_TEST_WHOLE=1" LABELS long
                                                 SKIP_RETURN_CODE 77)
endforeach()

# Python writes the models of these.
pumice_test_program(faults_chat SOURCES chat.c USES pumice_llm test_sweep)
pumice_test_program(faults_sam2 SOURCES sam2.c USES pumice_sam2 test_sweep)
pumice_pytest(faults_chat test_chat_sweeps.py)

foreach(name chat llm sam2)
    target_sources(test_faults_${name} PRIVATE trust.c)
    target_link_options(test_faults_${name} PRIVATE LINKER:--wrap=pm_guarded_backend_create)
endforeach()
