add_library(test_tensor_support STATIC compare.c compare_ops.c random_matrix.c)
target_include_directories(test_tensor_support PUBLIC .)
target_link_libraries(test_tensor_support PUBLIC test_support pumice_backend)
