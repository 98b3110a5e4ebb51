foreach(name graphs streams values)
    pumice_gpu_test(ops_${name} SOURCES ${name}.c scene.c USES pumice_ops)
endforeach()

# lavapipe takes minutes to build the matrix kernels of all these products.
pumice_gpu_test(ops_values_long SOURCES values.c scene.c USES pumice_ops)
set_property(TEST ops_values_long APPEND PROPERTY LABELS long)
set_property(TEST ops_values APPEND PROPERTY ENVIRONMENT PUMICE_DISABLE=matrix)

foreach(name graphs values)
    add_test(NAME ops_${name}_cpu COMMAND test_ops_${name})
    set_tests_properties(ops_${name}_cpu PROPERTIES ENVIRONMENT PUMICE_TEST_DEVICE=cpu)
endforeach()

pumice_test(ops_faults SOURCES faults.c USES test_faults pumice_ops)
pumice_pytest(ops_commands test_commands.py)
