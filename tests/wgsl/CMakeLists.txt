pumice_test_program(wgsl_compile SOURCES compile.c USES pumice_wgsl)
