pumice_test(wgsl_interface SOURCES interface.c USES pumice_wgsl)
target_link_options(test_wgsl_interface PRIVATE LINKER:--wrap=calloc)

pumice_test_program(wgsl_compile SOURCES compile.c USES pumice_wgsl)
pumice_test_program(wgsl_run SOURCES run.c USES pumice_gpu)
pumice_pytest(wgsl_refusals test_refusals.py)
pumice_pytest(wgsl_against_wgpu test_against_wgpu.py)
pumice_pytest(wgsl_standard test_standard.py gpu)
pumice_pytest(wgsl_matrices test_matrices.py)
