pumice_pytest(structure test_structure.py)
