"""Stored run folders keep opening, whole. `write_folders.py` wrote the bundle of each format."""

import dataclasses
import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sbml_infer as si
from sbml_infer.formats.runs import archive, codec
from sbml_infer.formats.runs.folder import Folder
from sbml_infer.methods.target import by_name
from sbml_infer.problem import noise, priors
from sbml_infer.results import RESULTS
from tests.formats.runs.write_folders import BEST, CALLS, UNFINISHED, reading
from tests.runs.cases import DATA

HERE = Path(__file__).parent
FORMATS = sorted(int(file.name.removeprefix("format_")[0]) for file in HERE.glob("format_*.tar.xz"))
every_format = pytest.mark.parametrize("number", FORMATS)
pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    for number in FORMATS:
        with tarfile.open(HERE / f"format_{number}.tar.xz") as bundle:
            bundle.extractall(root / str(number), filter="data")
    return root


@pytest.fixture
def stored(bundles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda number, name: shutil.copytree(bundles / str(number) / name, tmp_path / f"{number}-{name}")


def files(folder):
    return {file.name: file.read_bytes() for file in folder.glob("[!.]*")}


def assert_holds(found, wanted, tolerance, where=""):
    """A later release may show more."""
    if isinstance(wanted, dict):
        for key in wanted:
            assert_holds(found[key], wanted[key], tolerance, f"{where}/{key}")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), where
        assert_holds(found, dict(enumerate(wanted)), tolerance, where)
    elif isinstance(wanted, float):
        assert found == pytest.approx(wanted, rel=tolerance, abs=tolerance**2, nan_ok=True), where
    else:
        assert found == wanted, where


def without_ends(reading):
    if isinstance(reading, dict):
        return {key: without_ends(x) for key, x in reading.items() if key not in ("lower", "upper")}
    return [without_ends(x) for x in reading] if isinstance(reading, list) else reading


def assert_reads_as_it_did(result, folder):
    found, wanted = reading(result), json.loads((folder / "reading.json").read_text())
    assert found["kind"] == wanted["kind"]
    if folder.name.endswith("-lab"):  # its readings pooled the degrees of freedom of two noise parameters
        wanted = without_ends(wanted)
    assert_holds(found["run"], wanted["run"], 0)
    assert_holds(found["attributes"], wanted["attributes"], 1e-6)
    for problem in wanted["problems"].values():
        problem.pop("summary", None)  # sentences may be reworded
    for part in ("tables", "problems"):  # these are solved again, perhaps on another kind of processor
        assert_holds(found[part], wanted[part], 1e-3)


@every_format
@pytest.mark.parametrize("name", [*CALLS, *(f"stopped {name}" for name in UNFINISHED)])
def test_a_stored_folder_reads_as_it_did_when_it_was_written(stored, number, name):
    folder = stored(number, name)
    before = files(folder)
    assert_reads_as_it_did(si.load(folder), folder)
    assert files(folder) == before


@pytest.mark.parametrize("name", CALLS)
def test_a_folder_of_format_1_is_written_again_as_records_alone(stored, name):
    folder = Folder(stored(1, name))
    subject = folder.read_subject()
    parts = {"problem": subject, "result": folder.read_result(subject)}
    for part, targets in (("problem", []), ("result", list(by_name(subject).values()))):
        archive.write(file := Path("again.zip"), {part: parts[part]}, targets)
        assert b'"$kind": "object"' not in zipfile.ZipFile(file).read("tree.json")


@every_format
@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"ratio"}))  # its settings are two fresh fits' digits
def test_the_call_of_a_finished_run_returns_its_result(stored, number, name, capsys):
    folder = stored(number, name)
    before = files(folder)
    CALLS[name](out=folder)
    assert "has already finished" in capsys.readouterr().err and files(folder) == before


def change_the_fit(monkeypatch, fields, **changes):
    """Stands for a release whose class has other `fields` in the place of `ends`."""
    [old] = [x for x in codec.SCHEMAS if x.kind == "fit"]
    names = [*(name for key, name in old.fields.items() if key != "ends"), *fields]
    new = dataclasses.replace(old, holds=dataclasses.make_dataclass("Changed", names), **changes)
    monkeypatch.setattr(codec, "SCHEMAS", [new if x is old else x for x in codec.SCHEMAS])


def result_in(path):
    folder = Folder(path)
    return folder.read_result(folder.read_subject())


@every_format
def test_a_field_of_a_result_can_be_renamed(stored, number, monkeypatch):
    ends = si.load(folder := stored(number, "search")).ends
    [fit] = [x for x in codec.SCHEMAS if x.kind == "fit"]
    change_the_fit(monkeypatch, ["optima"], renamed={**fit.renamed, "ends": "optima"})
    renamed = result_in(folder)
    assert np.array_equal(renamed.optima, ends) and "ends" not in vars(renamed)
    assert "ends" in codec.Encoder()(renamed)


@every_format
def test_a_field_of_a_result_can_be_reshaped(stored, number, monkeypatch):
    ends = si.load(folder := stored(number, "search")).ends
    [fit] = [x for x in codec.SCHEMAS if x.kind == "fit"]
    upgrades = (*fit.upgrades, lambda values: values | {"columns": values["ends"].T})
    change_the_fit(monkeypatch, ["columns"], keys=fit.keys.replace("ends", "columns"), upgrades=upgrades)
    assert np.array_equal(result_in(folder).columns, ends.T)
    archive.write(later := Path("later.zip"), {"it": result_in(folder)})
    assert np.array_equal(archive.read(later, "it", codec.Context()).columns, ends.T)
    later = later.absolute()
    monkeypatch.undo()
    with pytest.raises(si.Error, match="record 'fit' is from a later release"):
        archive.read(later, "it", codec.Context())


def test_time_runs_during_equilibration_in_problems_that_were_stored_when_it_did(tmp_path):
    model = si.Model.from_antimony("X = 0; X' = u - X; u = 1; at time >= 10: u = 3")
    problem = si.Problem(
        model, pd.DataFrame({"time": [5], "X": 1, "X_sd": 1}), ["u"], equilibrate=True, engine="roadrunner"
    )
    archive.write(file := tmp_path / "problem.zip", {"it": problem})
    assert archive.read(file, "it", codec.Context()).predict([1]) == pytest.approx([1], rel=1e-4)
    [schema] = [x for x in codec.SCHEMAS if x.kind == "description"]
    earlier = schema.read({k: x for k, x in vars(problem.description).items() if k != "clock_switch"}, 2)
    assert si.Problem.from_description(earlier, "roadrunner").predict([1]) == pytest.approx([3], rel=1e-4)


def test_every_prior_noise_family_and_result_has_a_schema():
    stored = {schema.holds for schema in codec.SCHEMAS}
    ours = {x for module in (priors, noise) for x in codec.classes_of(module) if dataclasses.is_dataclass(x)}
    assert {x for x in ours if issubclass(x, codec.EXTENSIBLE) and x.__name__[0] != "_"} <= stored
    assert si.BoxDraper in ours and all(stored.intersection(result.__bases__) for result in RESULTS)


def test_every_record_lists_the_fields_of_its_class():
    for schema in codec.SCHEMAS:
        assert set(schema.fields.values()) == {x.name for x in dataclasses.fields(schema.holds) if x.init}


@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"own target", "abc-smc"}))  # these two need code
def test_a_checkpoint_of_format_1_gives_its_result(stored, name):
    whole = si.load(folder := stored(1, name))
    (folder / "result.zip").unlink()
    made = si.load(folder)
    assert type(made) is type(whole) and made.run.complete and made.run.evaluations == whole.run.evaluations
    assert made.to_dict()["log_likelihood"] == pytest.approx(whole.to_dict()["log_likelihood"], abs=0.01)


@pytest.mark.parametrize("name", UNFINISHED)
def test_a_killed_run_of_format_1_opens_and_goes_on(stored, name, capsys):
    folder = stored(1, f"killed {name}")
    so_far = si.load(folder)
    assert_holds(reading(so_far)["tables"], json.loads((folder / "reading.json").read_text())["tables"], 1e-3)
    resumed = CALLS[name](out=folder)
    assert "Resuming" in capsys.readouterr().err and (so_far.run.complete, resumed.run.complete) == (
        False,
        True,
    )
    assert_holds(reading(si.load(folder))["attributes"], reading(resumed)["attributes"], 0)


def test_a_finished_run_of_format_1_is_extended(stored):
    earlier = si.load(folder := stored(1, "bootstrap"))
    si.bootstrap(earlier, 300, start=BEST, out=folder)
    extended = si.load(folder).replicates
    assert len(extended) == 300 and extended[:40].equals(earlier.replicates)


def test_a_checkpoint_of_format_1_is_refused_beside_a_later_problem(stored):
    CALLS["search"](out="later", seed=7)
    Path("later/result.zip").unlink()
    shutil.copy(stored(1, "search") / "checkpoint.zip", "later")
    with pytest.raises(si.Error, match="belongs to another problem"):
        si.load("later")


@pytest.mark.parametrize("stop", ["stopped", "killed"])
def test_a_checkpoint_that_this_release_cannot_continue_is_left_as_it_is(stored, stop):
    folder = stored(1, f"{stop} search")
    with zipfile.ZipFile(folder / "checkpoint.zip") as file:
        members = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile(folder / "checkpoint.zip", "w") as file:
        for name, content in members.items():
            file.writestr(name, content.replace(b'"SearchState"', b'"Forgotten"'))
    before = files(folder)
    with pytest.raises(si.Error, match=r"Nothing was changed.*under sbml-infer 0\.1\.0"):
        CALLS["search"](out=folder)
    assert files(folder) == before


@pytest.mark.parametrize("kind", json.loads((HERE / "format_1" / "best.json").read_text()))
def test_a_stored_problem_gives_the_closed_form(kind):
    result = si.load(HERE / "format_1" / kind.lower())
    theta = json.loads((HERE / "format_1" / "best.json").read_text())[kind]
    problem = result.problem if kind == "Sobol" else result.calibration().problem
    assert type(result).__name__ == kind and result.run.seed == 7 and result.verdict() and result.tables()
    assert kind == "Sobol" or result.calibration().best.tolist() == theta
    values = {"A": 2.0} | dict(zip(problem.parameter_ids, theta, strict=True))
    assert problem.predict(theta) == pytest.approx(
        values["A"] * np.exp(-values["k"] * DATA["time"]), abs=1e-3
    )


def test_draws_are_readable_with_numpy_alone(tmp_path):
    posterior = CALLS["metropolis"](out=tmp_path)
    with np.load(tmp_path / "result.zip") as file:
        result = json.loads(file["tree.json"])["result"]
        assert (result["$kind"], result["problem"]["parameters"]) == ("posterior", ["k", "A"])
        assert np.array_equal(file[result["chains"]["file"]], posterior.chains)
