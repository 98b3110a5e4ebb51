# One process runs the whole folder, since importing the references costs more than the tests.
if(TARGET python_package)
    pumice_pytest(python_package .)
    set_property(TEST python_package APPEND PROPERTY ENVIRONMENT PUMICE_DISABLE=matrix)
endif()
