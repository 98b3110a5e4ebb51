add_library(test_workloads STATIC workloads.c)
target_link_libraries(test_workloads PUBLIC test_circuit_support test_stand_in pumice_llm pumice_sam2)

pumice_test_program(devices_odd SOURCES odd.c USES test_workloads)
pumice_test_program(devices_lying SOURCES lying.c USES test_workloads)
pumice_test_program(devices_watchdog SOURCES watchdog.c idle.c USES test_workloads)
target_link_options(test_devices_watchdog PRIVATE
    LINKER:--wrap=pm_queue_submit,--wrap=pm_lanes_discover,--wrap=pm_upload_matrices,--wrap=pm_rehearse
    LINKER:--wrap=pumice_buffer_create)
pumice_pytest(devices test_devices.py gpu)
pumice_validate(devices)
pumice_validate(devices_long)
pumice_pytest(devices_not_finite test_not_finite.py)
