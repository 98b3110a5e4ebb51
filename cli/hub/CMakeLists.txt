if(TARGET pumice::hub)
    pumice_commands(CLI_PULL CLI_LIST SOURCES downloads.c)
endif()
