pumice_pytest(checkpoint_files test_files.py)
