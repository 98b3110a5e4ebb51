pumice_pytest(cli_command test_command.py)
