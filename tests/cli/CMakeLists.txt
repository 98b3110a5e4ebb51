pumice_pytest(cli_command test_command.py)
pumice_pytest(cli_masks test_masks.py)
