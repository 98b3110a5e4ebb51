add_library(test_tensor_support STATIC compare.c compare_ops.c random_matrix.c)
target_include_directories(test_tensor_support PUBLIC .)
target_link_libraries(test_tensor_support PUBLIC test_support pumice_backend)
pumice_test(cpu_backend SOURCES cpu_backend.c USES test_tensor_support)
pumice_test(cpu_reference SOURCES cpu_reference.c USES test_tensor_support)
pumice_test(cpu_kernels SOURCES cpu_kernels.c USES test_tensor_support)

pumice_test(gpu_lanes SOURCES gpu_lanes.c USES pumice_backend_gpu)
pumice_gpu_test(gpu_ops SOURCES gpu_ops.c USES test_tensor_support)
