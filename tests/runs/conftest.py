import signal

import pytest

from sbml_infer.formats.runs import folder
from sbml_infer.results.result import Result
from tests.runs import cases


@pytest.fixture(scope="session")
def rivals():
    return cases.rivals()


@pytest.fixture(scope="session")
def problem(rivals):
    return rivals["free"]


@pytest.fixture
def no_report(monkeypatch):
    """Figures take far longer than these runs."""
    monkeypatch.setattr(Result, "report", lambda _, path: path)


@pytest.fixture
def save_every_step(monkeypatch):
    monkeypatch.setattr(folder, "SHORTEST_INTERVAL", 0)
    monkeypatch.setattr(folder, "SHARE", float("inf"))


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs, as CI may be, with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
