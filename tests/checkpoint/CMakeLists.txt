pumice_pytest(checkpoint_files test_files.py)
pumice_pytest(checkpoint_cmf test_cmf.py)
pumice_pytest(checkpoint_quantising test_quantising.py)
