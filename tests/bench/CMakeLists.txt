# It times the Python package too.
if(TARGET python_package)
    pumice_pytest(compare test_compare.py)
endif()
