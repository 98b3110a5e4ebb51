pumice_test_program(sam2_stages SOURCES stages.c USES pumice_sam2)
pumice_test_program(sam2_loading SOURCES loading.c USES pumice_sam2 test_faults)
pumice_test_program(sam2_driver SOURCES driver.c USES pumice::pumice test_faults)
pumice_test_program(sam2_devices SOURCES devices.c USES pumice::pumice test_faults)
pumice_pytest(sam2_pictures test_pictures.py)
pumice_pytest(sam2_tracking test_tracking.py)
pumice_pytest(sam2_editing test_editing.py)
pumice_pytest(sam2_published_masks test_published_masks.py)
pumice_pytest(sam2_stages test_stages.py)
pumice_pytest(sam2_checkpoints test_checkpoints.py)

# lavapipe would take many minutes to build the network's matrix kernels. The long tests keep them.
set_property(TEST sam2_pictures sam2_tracking sam2_stages sam2_checkpoints APPEND PROPERTY ENVIRONMENT
                                                                                  PUMICE_DISABLE=matrix)
