"""The conformance runner has to be able to fail."""

import json
import math
import os
import sys
from pathlib import Path

import pytest

import sbml_infer as si
from conformance import __main__ as command
from conformance import cases

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")]

SETTINGS = "start: 0\nduration: 1\nsteps: 1\nvariables: S\n"
SETTINGS += "absolute: 1e-7\nrelative: 1e-4\namount: S\nconcentration:\n"


@pytest.mark.parametrize(
    ("value", "recorded", "code"), [(1 / math.e, 1, 0), (0.37, 0, 1), (1 / math.e, 2, 1)]
)
def test_a_wrong_case_or_a_lower_count_fails(tmp_path, monkeypatch, value, recorded, code):
    (folder := tmp_path / "sbml-test-suite" / "00001").mkdir(parents=True)
    (folder / "00001-sbml-l3v2.xml").write_text(si.Model.from_antimony("S => ; S; S = 1").sbml)
    (folder / "00001-settings.txt").write_text(SETTINGS)
    (folder / "00001-results.csv").write_text(f"time,S\n0,1\n1,{value}\n")
    (counts := tmp_path / "counts.json").write_text(
        json.dumps({"sbml: batch": {"cases": 1, "right": recorded}})
    )
    monkeypatch.setattr(command, "COUNTS", counts)
    monkeypatch.setattr(sys, "argv", ["conformance", str(tmp_path), "--workers", "1"])
    assert command.main() == code


def test_a_crash_is_wrong_and_the_next_case_still_runs():
    crash, fine = cases.Case("a", "crash", os._exit, 1), cases.Case("a", "fine", Path.exists, Path("/"))
    (_, crashed, _), (_, exists, _) = cases.run([crash, fine], 1)
    assert crashed["process"].kind == "wrong" and exists is True
