add_library(test_workloads STATIC workloads.c)
target_link_libraries(test_workloads PUBLIC test_circuit_support test_stand_in pumice_llm pumice_sam2)

pumice_test_program(devices_odd SOURCES odd.c USES test_workloads)
pumice_test_program(devices_lying SOURCES lying.c USES test_workloads)
pumice_pytest(devices test_devices.py)
