import pytest

from sbml_infer.engines.batch import ir


@pytest.fixture(autouse=True)
def checked_indices(monkeypatch):
    monkeypatch.setattr(ir, "CHECKED", True)
