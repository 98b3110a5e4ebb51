"""Tells ctest when a pytest run checked nothing."""

import pytest

CTEST_SKIPPED = 77


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    nothing_failed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if nothing_failed and not outcomes.get("passed") and not session.config.option.collectonly:
        session.exitstatus = CTEST_SKIPPED
