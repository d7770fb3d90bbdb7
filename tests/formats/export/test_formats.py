import json
import math
import os
import tomllib

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray

import sbml_infer as si
from sbml_infer.cli import main
from sbml_infer.engines.roadrunner.engine import RoadRunnerEngine
from sbml_infer.engines.task import Solution, Status
from sbml_infer.formats.export import formats
from tests.docs.snippets import architecture_example
from tests.formats.export import examples

VALUES = {"J.k": 0.1 + 0.2, "A": 1 / 3, "scale": 2.5}


@pytest.fixture(scope="module")
def result():
    return examples.result(examples.DECAY, VALUES, {"=1+1": "scale * A"}, name="two\nlines = 1")


@pytest.fixture
def saved(tmp_path):
    """A fit of files on disk."""
    (tmp_path / "model.xml").write_text(examples.DECAY, encoding="utf-8")
    (tmp_path / "data.csv").write_text("time,A,A_sd\n1,2.2,0.1\n2,1.6,0.1\n")
    return si.Problem(tmp_path / "model.xml", tmp_path / "data.csv", {"J.k": (0.01, 10)}, engine="roadrunner")


def test_antimony_has_every_digit_and_the_note(result, tmp_path):
    path = result.export(tmp_path / "a.ant")
    text = path.read_text(encoding="utf-8")
    assert "J_k = 0.30000000000000004;" in text and "A = 0.6666666666666666/cell;" in text
    assert text.startswith("// Calibrated with") and "\n// lines = 1" in text
    assert si.Model.load(path).simulate([2], ["A"]).iloc[0, 0] == pytest.approx(math.exp(-0.6) / 3)


def test_petab_has_the_estimates_as_nominal_values(tmp_path):
    from petab.v1 import Problem, lint_problem

    result = examples.dosed()
    path = result.export(tmp_path / "new" / "fitted.yaml")
    read = Problem.from_yaml(path)
    assert not lint_problem(read)
    assert read.parameter_df["nominalValue"].to_dict() == result.best.to_dict()
    assert read.sbml_model.getParameter("k").getValue() == 0.4


@pytest.mark.parametrize(("ending", "separator"), [(".csv", ","), (".TSV", "\t")])
def test_delimited_tables(result, ending, separator, tmp_path):
    def read(**options):
        path = result.export(tmp_path / f"a{ending}", **options)
        return pd.read_csv(path, sep=separator, dtype=object)  # pandas before 3.1 parses floats inexactly

    assert read().set_index("parameter")["estimate"].astype(float).to_dict() == VALUES
    assert np.array_equal(read(table="draws").astype(float), result.draws.reset_index())
    measurements = read(table="measurements")
    assert set(measurements["observable"]) == {"'=1+1"}
    assert measurements["fitted"].to_numpy(float) == pytest.approx(2.5 / 3 * np.exp(-0.3 * np.arange(3)))


def test_a_workbook_holds_every_table_and_no_formula(result, tmp_path):
    book = openpyxl.load_workbook(result.export(tmp_path / "a.xlsx"))
    assert book.sheetnames == ["estimates", "draws", "measurements", "about"]
    assert book["draws"].max_row == 201
    assert (book["measurements"]["A2"].value, book["measurements"]["A2"].data_type) == ("=1+1", "s")


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_drafts_and_exports_have_ordinary_permissions(result, tmp_path, monkeypatch):
    """On Windows, a file keeps the permissions of the folder in which it was made."""

    def write(job, file):
        file.write_text(oct(file.parent.stat().st_mode))

    monkeypatch.setitem(formats.FORMATS, ".mode", (write, ()))
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    assert result.export(tmp_path / "a.mode").read_text() == oct((tmp_path / "folder").stat().st_mode)
    assert (tmp_path / "a.mode").stat().st_mode == (tmp_path / "file").stat().st_mode


def test_netcdf_is_what_arviz_reads(result, tmp_path):
    from arviz_stats.base import array_stats

    with xarray.open_datatree(result.export(tmp_path / "a.nc")) as tree:
        draws = tree["posterior"]["J.k"]
        assert draws.dims == ("chain", "draw")
        assert np.array_equal(draws, result.chains[..., 0])
        assert array_stats.ess(draws.to_numpy(), chain_axis=0, draw_axis=1) > 50


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.docx", {}, "Use one of .xml"),
        ("a", {}, "the ending chooses"),
        ("a.xml", {"verfy": "copasi"}, "Did you mean 'verify'"),
        ("a.xml", {"verify": "matlab"}, "copasi"),
        ("a.csv", {"verify": "copasi"}, "no effect on a .csv file"),
        ("a.xml", {"table": "draws"}, "applies to .csv, .tsv"),
        ("a.csv", {"table": "draw"}, "Did you mean 'draws'"),
        ("a.xml", {"approximate": True}, "such as 0.001"),
        ("a.xml", {"approximate": 0.01}, "has no delay"),
    ],
)
def test_mistakes_are_named(result, name, options, message, tmp_path):
    with pytest.raises(si.Error, match=message):
        result.export(tmp_path / "new" / name, **options)
    assert not list(tmp_path.iterdir())


def test_a_path_that_cannot_be_written(result, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    for path, message in (("folder.csv", "is a folder"), ("file/a.csv", "Cannot write")):
        with pytest.raises(si.Error, match=message):
            result.export(tmp_path / path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.30000000000000004", "0.3001", "'J.k' starts at 0.3001"),
        ("<times/><ci>cell</ci>", "<times/><cn>2.01</cn>", r"it gives .* for '=1\+1' at time"),
        ('<model id="decay"', '<model id="decay" sboTerm="x"', "not valid SBML"),
    ],
)
def test_a_faulty_export_replaces_nothing(result, old, new, message, tmp_path, monkeypatch):
    write = formats.calibrated_sbml
    monkeypatch.setattr(formats, "calibrated_sbml", lambda *given: write(*given).replace(old, new))
    (tmp_path / "a.xml").write_text("earlier")
    with pytest.raises(si.Error, match=message):
        result.export(tmp_path / "a.xml")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_sources_are_never_replaced(saved, tmp_path):
    result = examples.result_at(saved, [0.3])
    (tmp_path / "link.xml").symlink_to(tmp_path / "model.xml")
    (tmp_path / "copy_model.xml").write_text(examples.DECAY, encoding="utf-8")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for name in ("model.xml", "link.xml", "data.csv", "copy.yaml"):
        with pytest.raises(si.Error, match=r"is a source|also replace"):
            result.export(tmp_path / name)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_the_command_exports_a_run_folder(saved, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = si.fit(saved, seed=1, out="run", progress=False, workers=1)

    def command(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["export", "run", *arguments])
        return ended.value.code, capsys.readouterr()

    code, output = command("fitted.xml", "--json", "--no-uncertainty")
    assert (code, json.loads(output.out)["path"]) == (0, "fitted.xml")
    assert si.Model.load("fitted.xml").equations.initial["J.k"].value == fit.best["J.k"]
    for name in ("model.xml", "data.csv"):
        code, output = command(name)
        assert code == 2 and "is a source" in output.err
    code, output = command("draws.nc")
    assert code == 2 and "holds a posterior" in output.err


def test_a_fit_that_only_the_batch_engine_solves_is_exported_and_says_so(tmp_path, monkeypatch):
    description = examples.problem(examples.DECAY, VALUES, {"a": "A"}).description
    result = examples.result_at(si.Problem.from_description(description, "batch"), list(VALUES.values()))
    failure = Solution(np.full((1, 3, 1), np.nan), np.array([Status.TOO_MANY_STEPS]))
    monkeypatch.setattr(RoadRunnerEngine, "solve", lambda *_: failure)
    assert "checked on the batch engine" in result.export(tmp_path / "a.xml").read_text(encoding="utf-8")


def test_a_choice_exports_its_winner_and_spares_the_losers_file(saved, tmp_path):
    (tmp_path / "slow.xml").write_text(examples.DECAY.replace("Åsa", "Bo"), encoding="utf-8")
    slow = si.Problem(
        tmp_path / "slow.xml", tmp_path / "data.csv", {"J.k": (0.001, 0.01)}, engine="roadrunner"
    )
    fits = {"slow": si.Fit.at(slow, np.array([0.01])), "fast": si.Fit.at(saved, np.array([0.31]))}
    choice = si.compare(fits)
    assert si.Model.load(choice.export(tmp_path / "a.xml")).equations.initial["J.k"].value == 0.31
    with pytest.raises(si.Error, match="is a source"):
        choice.export(tmp_path / "slow.xml")


def test_a_source_is_known_after_it_has_moved_and_a_run_folder_holds_no_absolute_path(saved, tmp_path):
    si.fit(saved, si.Multistart(starts=2), seed=1, out=tmp_path / "run", progress=False, workers=1)
    assert str(tmp_path).encode() not in (tmp_path / "run" / "problem.zip").read_bytes()
    moved = (tmp_path / "data.csv").rename(tmp_path / "renamed.csv")
    (tmp_path / "model.xml").write_text("edited since")
    for source in (moved, tmp_path / "model.xml"):
        with pytest.raises(si.Error, match="is a source"):
            si.load(tmp_path / "run").export(source)


def test_a_format_is_added_from_outside(result, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "FORMATS", {".csv": formats.FORMATS[".csv"]})
    with pytest.raises(si.Error, match="the ending chooses the format"):
        result.export(tmp_path / "a.toml")
    architecture_example("file_format")
    assert tomllib.loads(result.export(tmp_path / "a.toml").read_text()) == VALUES
    with pytest.raises(si.Error, match=r"no effect on a \.toml file"):
        result.export(tmp_path / "a.toml", table="draws")
