pumice_pytest(compare test_compare.py)
