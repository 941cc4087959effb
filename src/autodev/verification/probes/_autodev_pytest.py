"""Adds a plug-in to pytest that writes a row for each test. With xdist, only the controlling process writes.

A pytest that this probe does not reach, as under `python -I`, still writes the JUnit XML that PYTEST_ADDOPTS asks for.
"""

import os
import re
from typing import Any

from _autodev_rows import RowWriter, ignore_report, is_outermost

_JUNIT_OPTIONS = re.compile(r" ?-o junit_family=xunit1 .*\$PYTEST_CURRENT_TEST'?")
_XDIST_GROUP = re.compile(r"@[^\[\]:/]+$")


class _RowPlugin:
    """The plug-in. A test is named by its file's path, and not from pytest's root, which depends on the arguments."""

    def __init__(self) -> None:
        self._writer = RowWriter()
        self._root = ""
        self._has_xdist_groups = False
        self._has_session = False
        self._has_finished = False
        self._reports: Any = {}  # a list for each running test, by its id

    def pytest_configure(self, config: Any) -> None:
        # A test that never ran cannot be compared, so no failure may stop the run.
        config.option.continue_on_collection_errors = True
        config.option.maxfail = 0
        self._root = str(getattr(config, "rootpath", None) or config.rootdir)
        self._has_xdist_groups = getattr(config.option, "dist", "") == "loadgroup"
        xml_path = getattr(config.option, "xmlpath", None)
        if xml_path:
            ignore_report(os.path.abspath(os.path.expandvars(xml_path)))

    def pytest_sessionstart(self) -> None:
        self._has_session = True

    def pytest_sessionfinish(self) -> None:
        self._has_finished = True

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._add(report.nodeid, "unbuilt", _message(report))
        elif report.skipped:
            self._add(report.nodeid, "skipped")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._add(nodeid, "started")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome == "rerun":
            self._reports.pop(report.nodeid, None)
            return
        self._reports.setdefault(report.nodeid, []).append(report)
        # The last phase is the teardown, or has no name if xdist's worker crashed.
        if report.when not in ("setup", "call"):
            self._add_result(report.nodeid, self._reports.pop(report.nodeid))

    def close(self) -> None:
        if self._has_finished:
            self._writer.finish()
        elif not self._has_session:
            self._writer.discard()

    def _add_result(self, nodeid: str, reports: "list[Any]") -> None:
        failures = [report for report in reports if report.failed]
        for report in failures:
            self._add(nodeid, "failed", _message(report, with_output=report is failures[-1]))
        if failures:
            return
        phases = [report for report in reports if not hasattr(report, "context")]  # the others are subtests
        if any(report.skipped for report in phases):
            self._add(nodeid, "skipped")
        elif any(report.when == "call" for report in reports):
            self._add(nodeid, "passed")

    def _add(self, nodeid: str, status: str, message: str = "") -> None:
        if self._has_xdist_groups:
            nodeid = _XDIST_GROUP.sub("", nodeid)
        path, separator, rest = nodeid.partition("::")
        file = os.path.normpath(self._root + "/" + path)
        self._writer.add(file + separator + rest, status, message, file)


def _message(report: Any, with_output: bool = True) -> str:
    message = str(report.longrepr).strip()
    printed = report.capstdout.strip()
    if printed and with_output:
        message += "\nIt printed:\n" + printed
    return message


def _remove_junit_options() -> None:
    options = _JUNIT_OPTIONS.sub("", os.environ.pop("PYTEST_ADDOPTS", ""))
    if options:
        os.environ["PYTEST_ADDOPTS"] = options


def patch(config_module: Any) -> None:
    """Have the check's pytest load the plug-in. A pytest that a test starts gets neither that nor any option."""
    original_get_config = config_module.get_config

    def get_config(*arguments: Any, **keywords: Any) -> Any:
        config = original_get_config(*arguments, **keywords)
        if is_outermost():
            _remove_junit_options()
            plugin = _RowPlugin()
            config.pluginmanager.register(plugin, "autodev")
            config.add_cleanup(plugin.close)
        return config

    if is_outermost():
        config_module.get_config = get_config
    else:
        _remove_junit_options()
