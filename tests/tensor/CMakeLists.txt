pumice_test_program(type_convert SOURCES type_convert.c USES pumice_tensor)
pumice_pytest(type test_type.py)
pumice_test(graph SOURCES graph.c USES pumice_tensor)
