import difflib
import math

import antimony
import libsbml
import numpy as np
import pytest
import roadrunner
from hypothesis import given, settings
from hypothesis import strategies as st

import sbml_infer as si
from conformance.exports import difference, libsbml_errors
from sbml_infer.formats.export.markup import Markup
from sbml_infer.formats.export.values import set_values
from sbml_infer.studies.files import DATA
from tests.formats.export import examples
from tests.formats.export.examples import DECAY
from tests.problem.variants import variant

VALUES = {"J.k": 0.1 + 0.2, "A": 1 / 3, "B": 5.0, "cell": 4.0, "derived": 9.5, "scale": 2.5}
OBSERVE = {"a": "scale * A", "b": "B + derived + kept"}


def exported(result, tmp_path, **options):
    return result.export(tmp_path / "out.xml", **options).read_bytes().decode()


@pytest.fixture(scope="module")
def decay(tmp_path_factory):
    return exported(examples.result(DECAY, VALUES, OBSERVE), tmp_path_factory.mktemp("decay"))


def test_plain_roadrunner_gives_the_closed_form(decay):
    times = np.linspace(0, 5, 6)
    runner = roadrunner.RoadRunner(decay)
    found = np.array(runner.simulate(times=times, selections=["[A]", "B", "derived", "kept"]))
    a = np.exp(-0.3 * times) / 3
    assert found[:, 0] == pytest.approx(a, rel=1e-4)
    assert found[:, 1] == pytest.approx(5 + 4 * (1 / 3 - a), rel=1e-4)
    assert found[0, 2:] == pytest.approx([9.5, 0.12345678901234567])


def test_only_the_lines_with_estimates_change(decay):
    removed = [line for line in difflib.ndiff(DECAY.splitlines(), decay.splitlines()) if line[0] == "-"]
    assert len(removed) == 7  # five values, the replaced initial assignment, and the notes
    assert difference(DECAY, decay, {"k", "A", "B", "cell", "derived"}) is None
    assert '<parameter id="k" value="0.12345678901234567"/>' in decay
    assert '<parameter id="k" value="0.30000000000000004"/>' in decay
    assert not libsbml_errors(decay)


@pytest.mark.parametrize(
    ("old", "new"),
    [("not the k", "no k"), ('value="1"', 'value="8"'), ("initialAmount", "initialConcentration")],
)
def test_the_comparison_of_documents_notices_damage(decay, old, new):
    assert difference(DECAY, decay.replace(old, new), {"k", "A", "B", "cell", "derived"})


def test_amounts_and_concentrations_stay_so_over_round_trips(decay, tmp_path):
    again = exported(examples.result(decay, VALUES, OBSERVE), tmp_path)
    document = libsbml.readSBMLFromString(again)
    assert document.getModel().getSpecies("A").getInitialAmount() == 4 / 3
    assert document.getModel().getSpecies("B").getInitialConcentration() == 5 / 4
    assert again.count('class="sbml-infer"') == 1


def test_a_concentration_holds_in_experiments_with_other_volumes(tmp_path):
    experiments = {"small": [(0.0, {"cell": 1})], "large": [(0.0, {"cell": 10})]}
    text = exported(examples.result(DECAY, {"A": 7.0}, {"a": "A"}, experiments), tmp_path)
    assert si.Model(text).simulate([0], ["A"], {"cell": 10}).iloc[0, 0] == pytest.approx(7)


def test_the_note_tells_what_the_model_cannot_hold(decay):
    assert f"sbml-infer {si.__version__}" in decay
    assert "are not ids of the model: scale." in decay
    assert "<tr><td>scale</td><td>2.5</td>" in decay
    assert "initial assignments: derived = k." in decay
    assert "<th>mean</th><th>sd</th><th>lower</th><th>upper</th><th>prior</th>" in decay


def test_the_note_records_method_likelihood_and_a_checksum_of_the_data(tmp_path):
    problem = examples.problem(DECAY, {"J.k": 1}, {"a": "A"})
    fit = si.fit(problem, seed=3, progress=False)
    text = exported(fit, tmp_path)
    assert f"{fit.run.method}, with seed 3" in text
    assert repr(fit.log_likelihood) in text
    table = problem.description.measurements
    other = exported(si.Fit.at(variant(problem, measurements=table.assign(value=2.0)), fit.theta), tmp_path)
    assert text.partition("SHA-256 ")[2][:64] != other.partition("SHA-256 ")[2][:64]


def test_fixed_values_and_initial_values_tied_to_an_estimate_are_written(tmp_path):
    experiments = {name: [(0.0, {"A": "2 * A0", "B": b})] for name, b in (("low", 1), ("high", 2))}
    result = examples.result(DECAY, {"A0": 3.5}, {"a": "A"}, experiments, fixed={"k": 0.75})
    start = si.Model(exported(result, tmp_path)).simulate([0], ["A", "B", "kept"])
    assert start.iloc[0].tolist() == pytest.approx([7, 1, 0.75])


def test_a_change_relative_to_the_model_is_not_applied_twice(tmp_path):
    result = examples.result(DECAY, {"factor": 2.0}, {"a": "A"}, {"only": [(0.0, {"A": "factor * A"})]})
    assert 'initialAmount = "6"' in exported(result, tmp_path)


def test_an_emptied_list_of_initial_assignments_goes(tmp_path):
    text = exported(examples.result(DECAY, {"derived": 1.0, "kept": 2.0}, {"a": "A + kept"}), tmp_path)
    assert "listOfInitialAssignments" not in text


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("UTF-8", "ISO-8859-1"),
        lambda text: text.replace(text[text.index("<notes>") : text.index("<annotation>")], ""),
        lambda text: text.replace(text[text.index("<notes>") : text.index("<annotation>")], "<notes/>"),
        lambda text: text.replace("<body xmlns", "<div xmlns").replace("</body>", "</div>"),
        lambda text: (
            text.replace("<body xmlns", "<html xmlns")
            .replace("<p>", "<head><title/></head><body><p>")
            .replace("</body>", "</body></html>")
        ),
    ],
)
def test_documents_as_people_save_them(edit, tmp_path):
    source = edit(DECAY)
    text = exported(examples.result(source, VALUES, OBSERVE), tmp_path)
    assert not libsbml_errors(text)
    assert "Åsa" in text and "encoding='UTF-8'" in text
    assert text.count("\r\n") == text.count("\n") * ("\r" in source)
    document = libsbml.readSBMLFromString(text)
    assert "Calibrated with" in document.getModel().getNotesString()


@pytest.mark.parametrize(("level", "version"), [(1, 2), (2, 1), (3, 1), (3, 2)])
def test_the_level_stays(level, version, tmp_path):
    document = libsbml.readSBMLFromString(DECAY)
    for name in ("derived", "kept"):
        document.getModel().removeInitialAssignment(name)
        document.getModel().removeParameter(name)
    assert document.setLevelAndVersion(level, version, False)
    values = {"J.k": 0.25, "A": 1.5, "cell": 4.0}
    text = exported(examples.result(libsbml.writeSBMLToString(document), values, {"a": "A"}), tmp_path)
    read = libsbml.readSBMLFromString(text)
    assert (read.getLevel(), read.getVersion()) == (level, version)
    assert si.Model(text).simulate([2], ["A"]).iloc[0, 0] == pytest.approx(1.5 * math.exp(-0.5))


MODULE = "model part()\n x = 1; k = 1; x' = -k * x\nend\n"


@pytest.mark.parametrize(("parts", "flattened"), [("a: part()", False), ("a: part(); b: part()", True)])
def test_an_estimate_in_a_submodel(parts, flattened, tmp_path):
    antimony.loadAntimonyString(f"{MODULE}model whole()\n {parts}; top = 1\nend")
    model = si.Model(antimony.getCompSBMLString("whole"))
    text = exported(examples.result(model, {"a__k": 0.25, "top": 3.0}, {"x": "top * a__x"}), tmp_path)
    assert ("modelDefinition" not in text) == ("was flattened" in text) == flattened
    outputs = ["top * a__x", "b__x"][: 1 + flattened]
    expected = [3 * math.exp(-0.25), math.exp(-1)][: 1 + flattened]
    assert si.Model(text).simulate([1], outputs).iloc[0].tolist() == pytest.approx(expected)


def test_users_text_stays_text(tmp_path):
    text = exported(examples.result(DECAY, VALUES, OBSERVE, name="<script>\x00&"), tmp_path)
    assert "&lt;script&gt;\ufffd&amp;" in text


def test_plain_roadrunner_reproduces_the_fitted_jakstat_curves(tmp_path):
    problem = si.Problem.load(DATA / "jakstat" / "cycling.yaml", engine="roadrunner")
    best = problem.nominal * 1.07
    s1, s2 = (best[problem.parameter_ids.index(name)] for name in ("s1", "s2"))
    runner = roadrunner.RoadRunner(exported(examples.result_at(problem, best), tmp_path))
    table = problem.description.measurements
    times, index = np.unique(table["time"], return_inverse=True)
    x1, x2, x3 = np.array(runner.simulate(times=times, selections=["[x1]", "[x2]", "[x3]"]))[index].T
    found = np.where(table["observable"] == "pSTAT", s1 * (x2 + 2 * x3), s2 * (x1 + x2 + 2 * x3))
    assert found == pytest.approx(problem.predict(best), abs=1e-4)
    assert found != pytest.approx(problem.predict(problem.nominal), abs=1e-2)


MODEL = si.Model(DECAY)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.dictionaries(st.sampled_from(["k", "J.k", "derived", "cell"]), st.floats(1e-300, 1e300)))
def test_any_double_reads_back_exactly(values):
    markup = Markup(DECAY)
    set_values(markup, MODEL, values)
    initial = si.Model(markup.text()).equations.initial
    assert {name: initial[name].value for name in values} == values
    assert values or markup.text() == DECAY


def test_a_model_that_imports_files_stands_alone(tmp_path):
    comp = "http://www.sbml.org/sbml/level3/version1/comp/version1"
    (tmp_path / "part.xml").write_text(si.Model.from_antimony(MODULE).sbml)
    (tmp_path / "whole.xml").write_text(
        f'<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" xmlns:comp="{comp}" '
        'level="3" version="2" comp:required="true"><model id="whole"><comp:listOfSubmodels>'
        '<comp:submodel comp:id="a" comp:modelRef="part"/></comp:listOfSubmodels></model>'
        '<comp:listOfExternalModelDefinitions><comp:externalModelDefinition comp:id="part" '
        'comp:source="part.xml"/></comp:listOfExternalModelDefinitions></sbml>'
    )
    result = examples.result(si.Model.load(tmp_path / "whole.xml"), {"a__k": 0.25}, {"x": "a__x"})
    moved = si.Model.load(result.export(tmp_path / "elsewhere" / "a.xml"))
    assert moved.simulate([1], ["a__x"]).iloc[0, 0] == pytest.approx(math.exp(-0.25))
    with pytest.raises(si.Error, match="is a source"):
        result.export(tmp_path / "part.xml")


def test_a_stoichiometry(tmp_path):
    model = si.Model.from_antimony("J: -> n A; 1; A = 0; n = 1")
    text = exported(examples.result(model, {"n": 2.5}, {"a": "A"}), tmp_path)
    assert 'stoichiometry="2.5"' in text
    assert roadrunner.RoadRunner(text).simulate(0, 2, 2)[-1, 1] == pytest.approx(5)
