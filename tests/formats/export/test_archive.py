import io
import subprocess
import sys
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import roadrunner

import sbml_infer as si
from conformance.exports import libsbml_errors
from sbml_infer.studies.files import DATA
from tests.formats.export import examples


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes most of an archive's time."""
    monkeypatch.setattr(si.Posterior, "report", lambda _, path: (path.write_text("report"), path)[1])


def run(archive, name):
    """What a reader of the SED-ML gets from plain RoadRunner."""
    sedml = ElementTree.fromstring(archive.read(f"experiment_{name}.sedml"))
    course = sedml.find(".//{*}uniformTimeCourse").attrib
    times = np.linspace(
        float(course["initialTime"]), float(course["outputEndTime"]), int(course["numberOfSteps"]) + 1
    )
    columns = [element.get("label") for element in sedml.findall(".//{*}dataSet")]
    runner = roadrunner.RoadRunner(archive.read(sedml.find(".//{*}model").get("source")).decode())
    return pd.DataFrame(np.array(runner.simulate(times=times, selections=columns)), columns=columns)


def table(archive, name):
    return pd.read_csv(io.BytesIO(archive.read(name)))


@pytest.fixture(scope="module")
def dosed(tmp_path_factory):
    with ZipFile(examples.dosed().export(tmp_path_factory.mktemp("dosed") / "dosed.omex")) as archive:
        yield archive


def test_the_manifest_lists_all_that_is_there(dosed):
    listed = {element.get("location") for element in ElementTree.fromstring(dosed.read("manifest.xml"))}
    assert listed == {".", *(f"./{name}" for name in dosed.namelist())}
    assert {"./model.xml", "./estimates.csv", "./draws.csv", "./measurements.csv", "./report.html"} < listed
    assert b"<html" in dosed.read("report.html")
    assert not any(libsbml_errors(dosed.read(x).decode()) for x in dosed.namelist()[1:] if x.endswith(".xml"))


@pytest.mark.parametrize(("name", "dose"), [("dose_0_5", 0.5), ("dose_2", 2), ("dose_8", 8)])
def test_each_dose_runs_from_the_equilibrium_over_its_true_span(dosed, name, dose):
    found, expected = run(dosed, name), table(dosed, f"experiment_{name}.expected.csv")
    assert found["time"].iloc[-1] == 7 and np.isclose(found["time"], 2.5).any()
    assert found["signal"].to_numpy() == pytest.approx(examples.dosed_signal(dose, found["time"]), rel=1e-4)
    assert expected.to_numpy() == pytest.approx(found.to_numpy(), rel=1e-4)
    assert table(dosed, f"experiment_{name}.measured.csv")["time"].tolist() == [0, 1, 2.5, 7]
    steady = run(dosed, f"{name}_to_steady_state")["signal"].iloc[-1]
    assert steady == pytest.approx(examples.dosed_signal(dose, np.inf), rel=1e-4)


def equilibrated(text):
    model = si.Model.from_antimony(f"species X = 7; -> X; u; J: X -> ; k * X; k = 2; {text}")
    data = pd.DataFrame({"time": [1, 5], "X": 1, "X_sd": 1})
    return examples.result_at(si.Problem(model, data, ["k"], equilibrate=True, engine="roadrunner"), [1])


@pytest.mark.parametrize(
    ("text", "end"),
    [
        ("u := exp(-2 * time)", 2 * np.exp(-5) - np.exp(-10)),
        ("u = piecewise(2, time >= 0, 1)", 2 - np.exp(-5)),
        ("u = 1; at time >= 0: X = X + 1", 1 + np.exp(-5)),
        ("u = 1; at time > 3: X = X + 1", 1 + np.exp(-2)),
        ("u = 1; at 3 after time >= 0: X = X + 1", 1 + np.exp(-2)),
        ("u = 1; at 3 after time < 9, t0=false: X = X + 1", 1),
    ],
)
def test_timed_inputs_begin_after_the_equilibration_and_the_model_stays_the_users(
    no_report, tmp_path, text, end
):
    with ZipFile(equilibrated(text).export(tmp_path / "a.omex")) as archive:
        assert run(archive, "default").iloc[-1].tolist() == pytest.approx([5, end], rel=1e-4)
        assert b"clock_running" not in archive.read("model.xml") + archive.read("experiment_default.xml")
        assert b"clock_running" in archive.read("petab/problem_model.xml")


@pytest.mark.parametrize(
    ("text", "options", "end"),
    [
        ("u := piecewise(2, time >= 0, 1)", {}, 2 - np.exp(-5)),
        ("u := delay(Z, 1); Z = 0; Z' = 1 - Z", {"approximate": 0.01}, 1),
    ],
)
def test_a_waste_product_that_grows_for_ever_is_not_equilibrated(no_report, tmp_path, text, options, end):
    result = equilibrated(f"species W = 3; -> W; X; {text}")
    with ZipFile(result.export(tmp_path / "a.omex", **options)) as archive:
        assert run(archive, "default").iloc[-1].tolist() == pytest.approx([5, end], rel=1e-4)
        text = archive.read("experiment_default.xml").decode()
        assert "petab/problem.yaml" in archive.namelist()
    assert "were not equilibrated: W." in text and roadrunner.RoadRunner(text)["W"] == 3


def stepped():
    experiments = {"steps": [(-1.0, {"A": 1}), (1.0, {"A": "A + bolus", "J.k": 1})]}
    values = {"bolus": 2.0, "J.k": 0.25}
    return examples.result(
        examples.DECAY, values, {"A": "A", "rate": "J.k * A"}, experiments, (0.0, 1.0, 3.0)
    )


def test_later_periods_become_events(no_report, tmp_path):
    with ZipFile(stepped().export(tmp_path / "a.omex")) as archive:
        found = run(archive, "steps").query("time != 1")
    t = found["time"].to_numpy()
    a = np.where(t < 1, np.exp(-0.25 * (t + 1)), (np.exp(-0.5) + 2) * np.exp(1 - t))
    assert t[0] == -1
    assert found["observed_A"].to_numpy() == pytest.approx(a, rel=1e-4)
    assert found["rate"].to_numpy() == pytest.approx(np.where(t < 1, 0.25, 1) * a, rel=1e-4)


def test_a_period_changes_volume_then_concentration_before_the_models_events(no_report, tmp_path):
    model = si.Model.from_antimony(
        "compartment c = 1; species S in c = 1; k = 1; at time >= 1, fromTrigger=false: c = 2 * c"
    )
    experiments = {"mix": [(0.0, {}), (1.0, {"S": "S + k", "c": 4})]}
    result = examples.result(model, {"k": 2.0}, {"y": "S", "size": "c"}, experiments)
    with ZipFile(result.export(tmp_path / "a.omex")) as archive:
        assert run(archive, "mix").iloc[-1].tolist() == pytest.approx([2, 1.5, 8])


def test_each_gel_has_its_curve_and_odd_names_are_safe(no_report, tmp_path):
    data = pd.DataFrame({"time": [1, 2, 1, 2], "gel": ["=1+1", "=1+1", "<b>", "<b>"], "A": [2, 1, 4, 2.0]})
    problem = si.Problem(
        si.Model(examples.DECAY), data, {"J.k": (0.1, 1)}, scale_per="gel", engine="roadrunner"
    )
    best = np.linspace(0.5, 1, len(problem.nominal))
    with ZipFile(examples.result_at(problem, best).export(tmp_path / "a.omex")) as archive:
        [name] = [
            x.removeprefix("experiment_").removesuffix(".sedml") for x in archive.namelist() if "sedml" in x
        ]
        found = run(archive, name).set_index("time").loc[[1, 2]]
        cells = table(archive, "measurements.csv").astype(str).to_numpy().ravel()
    assert sorted(found.to_numpy().ravel()) == pytest.approx(sorted(problem.predict(best)), rel=1e-4)
    assert not any(str(cell).startswith("=") for cell in cells)


def test_names_that_differ_in_case_or_hold_paths_get_files_of_their_own(no_report, tmp_path):
    experiments = {name: [(0.0, {"A": i})] for i, name in enumerate(["a", "A", "../a", "µ"])}
    with ZipFile(
        examples.result(examples.DECAY, {"J.k": 1}, {"y": "A"}, experiments).export(tmp_path / "a.omex")
    ) as z:
        names = {name.lower() for name in z.namelist() if name.endswith(".sedml")}
    assert len(names) == 4 and not any("/" in name for name in names)


def study(folder, name, **options):
    problem = si.Problem.load(DATA / folder / f"{name}.yaml", engine="roadrunner", **options)
    return examples.result_at(problem, np.clip(problem.nominal * 1.03, *problem.space.bounds))


ARCHIVES = {
    "erbb1": lambda: (study("erbb1", "problem", noise="box-draper"), {}),
    "cycling": lambda: (study("jakstat", "cycling"), {}),
    "delay_x4": lambda: (study("jakstat", "delay_x4"), {"approximate": 1e-3}),
    "doses": lambda: (examples.dosed(), {}),
    "steps": lambda: (stepped(), {}),
}

# libSEDML carries its own copy of libSBML's types, so it gets a process of its own.
READ_SEDML = """
import sys, libsedml
for path in sys.argv[1:]:
    document = libsedml.readSedMLFromFile(path)
    assert document.getNumErrors() == 0, document.getErrorLog().toString()
    assert document.getNumTasks() == 1 and document.getNumOutputs() == 2
    assert document.getNumDataDescriptions() == 1
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ARCHIVES)
def test_copasi_and_libsedml_read_the_archive(name, no_report, tmp_path, capsys):
    import basico

    result, options = ARCHIVES[name]()
    path = result.export(tmp_path / "a.omex", verify="copasi", **options)
    assert "COPASI reproduces every curve" in capsys.readouterr().out
    with ZipFile(path) as archive:
        archive.extractall(tmp_path)
        first = next(tmp_path / x for x in archive.namelist() if x.endswith(".sedml"))
    files = sorted(tmp_path.glob("*.sedml"))
    subprocess.run([sys.executable, "-c", READ_SEDML, *files], check=True)
    for opened, sedml in [(path, first), *zip(files, files, strict=True)]:
        model = basico.create_datamodel()
        assert (model.openCombineArchive if opened is path else model.importSEDML)(str(opened))
        found = basico.run_time_course(model=model, use_sbml_id=True)
        basico.remove_datamodel(model)
        expected = pd.read_csv(sedml.with_suffix(".expected.csv"), index_col="time")
        assert found.index.to_numpy() == pytest.approx(expected.index.to_numpy())
        errors = np.abs(found[expected.columns].to_numpy() - expected) / expected.abs().max()
        assert (
            errors.drop(index=[1.0] * (name == "steps")).to_numpy().max() < 1e-4
        )  # COPASI is before the jump


@pytest.mark.slow
def test_an_archive_that_copasi_does_not_reproduce_is_not_written(no_report, tmp_path, monkeypatch):
    from sbml_infer.formats.export import archive

    sedml = archive.sedml
    monkeypatch.setattr(archive, "sedml", lambda *x: sedml(*x).replace('EndTime="7.0"', 'EndTime="1.0"'))
    with pytest.raises(si.Error, match="in COPASI, 'signal' in 'dose 8' is off"):
        examples.dosed().export(tmp_path / "a.omex", verify="copasi")
    assert not list(tmp_path.iterdir())
