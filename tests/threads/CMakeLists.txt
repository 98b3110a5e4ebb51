# What scripts/races runs under ThreadSanitizer: the cases of other tests that use several threads.
if(NOT PUMICE_SANITIZE MATCHES thread)
    return()
endif()

add_custom_target(threaded_tests DEPENDS pumice)

# threaded_test(PROGRAM [CASE...])
function(threaded_test name)
    add_dependencies(threaded_tests test_${name})
    add_test(NAME threads_${name} COMMAND test_${name} ${ARGN})
endfunction()

threaded_test(base_pool)
threaded_test(text_tokenizer threads_share_a_tokenizer)
threaded_test(gpu_streams threads_share_a_device)
threaded_test(gpu_kernels builds_many_and_shares_equal_ones a_bad_kernel_harms_nothing)
threaded_test(gpu_cache writers_do_not_disturb_each_other)
threaded_test(gpu_devices the_default_device_opens_once)
threaded_test(llm_session sessions_on_several_threads_match_serial_ones)
threaded_test(faults_llm the_sessions_of_several_threads_move_to_one_twin)
add_test(NAME threads_llm_session_cpu COMMAND test_llm_session sessions_on_several_threads_match_serial_ones)

set(python_tests
    serve/test_load.py
    cli/test_masks.py::test_each_frame_gets_one_mask_and_keeps_its_time[N]
    cli/test_masks.py::test_a_bad_npy_frame_is_named_and_the_masks_before_it_stay
    cli/test_masks.py::test_a_silent_pipe_does_not_hold_the_command_up)
list(TRANSFORM python_tests PREPEND tests/)
add_pytest_entry(threads_commands "${python_tests}" "not long")

get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES LABELS threads SKIP_RETURN_CODE 77)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT PUMICE_DISABLE=matrix)
set_property(TEST threads_llm_session_cpu APPEND PROPERTY ENVIRONMENT PUMICE_TEST_DEVICE=cpu)
set_property(TEST threads_commands PROPERTY COST 100)
