pumice_test(cpu_backend SOURCES cpu_backend.c USES pumice_check)
pumice_test(cpu_reference SOURCES cpu_reference.c USES pumice_check)
pumice_test(cpu_kernels SOURCES cpu_kernels.c USES pumice_check)

pumice_test(gpu_lanes SOURCES gpu_lanes.c USES pumice_backend_gpu)
pumice_gpu_test(gpu_ops SOURCES gpu_ops.c USES pumice_check)
pumice_gpu_test(gpu_ops_long SOURCES gpu_ops_long.c USES pumice_check)
set_property(TEST gpu_ops_long APPEND PROPERTY LABELS long)
set_property(TEST gpu_ops_long PROPERTY TIMEOUT 3600)
