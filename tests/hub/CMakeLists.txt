if(PUMICE_HUB)
    pumice_test_program(hub_resolve SOURCES resolve.c USES pumice::hub)
    pumice_pytest(hub test_hub.py)
endif()
