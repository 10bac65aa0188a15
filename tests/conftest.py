"""The order in which the tests run, and the rule that only those in tests/e2e start a control plane."""

from pathlib import Path

import pytest

from tests.sandbox import waiting
from tests.sandbox.control_plane import ControlPlane

TESTS = Path(__file__).parent
E2E = TESTS / "e2e"

# Long files start first, so that none finishes alone. Files that install the chart with the same values
# follow each other, so that a worker keeps its release. The first match counts, and the rest run last.
ORDER = [
    "e2e/admission/test_faults.py",
    "e2e/test_packaging.py",
    "e2e/test_image_python.py",
    "e2e/spot",
    "e2e/scheduler",
    "e2e/faults",
    "e2e/moves/test_budgets.py",
    "e2e/moves/test_by_hand.py",
    "e2e/moves/test_devices.py",
    "e2e/moves/test_surge.py",
    "e2e/moves/test_surge_interrupted.py",
    "e2e/moves",
    "e2e",
    "webhook/cli",
    "charts",
]


def pytest_collection_modifyitems(items):
    def rank(item):
        matches = (at for at, path in enumerate(ORDER) if item.path.is_relative_to(TESTS / path))
        return next(matches, len(ORDER))

    items.sort(key=rank)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook, since a fixture would come too late for the fixtures of a module or a session."""

    def refuse(_):
        pytest.fail(f"{item.nodeid} starts a control plane; move it to tests/e2e")

    with pytest.MonkeyPatch.context() as patch:
        if not item.path.is_relative_to(E2E):
            patch.setattr(ControlPlane, "__enter__", refuse)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    if report.failed and not call.excinfo.errisinstance(TimeoutError) and (state := waiting.report()):
        report.sections.append(("Sandbox", state.strip()))
    return report
