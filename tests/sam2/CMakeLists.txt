pumice_test_program(sam2_stages SOURCES stages.c USES pumice_sam2)
pumice_test_program(sam2_loading SOURCES loading.c USES pumice_sam2 test_faults)
pumice_test_program(sam2_driver SOURCES driver.c USES pumice::pumice test_faults)
pumice_test_program(sam2_devices SOURCES devices.c USES pumice::pumice test_faults)
pumice_pytest(sam2_references "test_pictures.py;test_stages.py;test_tracking.py")
pumice_pytest(sam2_behaviour "test_checkpoints.py;test_editing.py;test_faults.py")
pumice_pytest(sam2_published_masks test_published_masks.py)

# lavapipe would take many minutes to build the network's matrix kernels. The long tests keep them.
set_property(TEST sam2_references sam2_behaviour APPEND PROPERTY ENVIRONMENT PUMICE_DISABLE=matrix)
set_property(TEST sam2_references sam2_behaviour PROPERTY COST 200)
