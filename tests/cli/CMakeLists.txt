pumice_pytest(cli_command test_command.py)
pumice_pytest(cli_masks test_masks.py)
set_property(TEST cli_masks PROPERTY COST 100) # so that it does not run last, alone
