"""Files that RoadRunner or COPASI read with one clear meaning, and archives."""

import math
import re
from zipfile import ZipFile

import libsbml
import pandas as pd
import pytest

import sbml_infer as si
from tests.formats.petab.test_writing import check_round_trip

DECAY = si.Model.from_antimony("species S = 10; S => ; k * S; k = 1; w' = S; w = 0").sbml


def at_1(model, output):
    return model.simulate([1], [output])[output].iloc[0]


@pytest.mark.parametrize("attributes", ["constant", "constant|boundaryCondition|reversible"])
def test_attributes_that_are_left_out(attributes, tmp_path):
    model = si.Model(re.sub(rf' ({attributes})="\w+"', "", DECAY))
    assert at_1(model, "w") == pytest.approx(10 - 10 / math.e, rel=1e-4)
    check_round_trip(si.Problem(model, pd.DataFrame({"time": [1], "S": 3}), ["k"]), tmp_path)


def test_an_algebraic_rule_needs_to_know_what_is_constant():
    text = si.Model.from_antimony("var x = 1; a = 2; 0 = x - a").sbml
    with pytest.raises(si.Error, match="lacks the attribute 'constant'"):
        si.Model(re.sub(r' constant="\w+"', "", text))


def with_stand_in(argument):
    text = f"function speed(x) x end; species S = 10; S => ; k * S; k = 1; v := speed({argument})"
    document = si.Model.from_antimony(text).document()
    document.setLevelAndVersion(2, 4, False)
    function = document.getModel().getFunctionDefinition(0)
    function.setMath(libsbml.parseL3Formula("lambda(x, NaN)"))
    meaning = (
        'xmlns="http://sbml.org/annotations/symbols" definition="http://en.wikipedia.org/wiki/Derivative"'
    )
    function.setAnnotation(f"<symbols {meaning}/>")
    return libsbml.writeSBMLToString(document)


@pytest.mark.parametrize("engine", ["roadrunner", "batch"])
def test_copasis_rate_of(engine, tmp_path):
    data = pd.DataFrame({"time": [1], "v": -3, "v_sd": 1})
    problem = si.Problem(si.Model(with_stand_in("S")), data, ["k"], engine=engine)
    assert problem.predict([2]) == pytest.approx([-20 / math.e**2], rel=1e-4)
    exported = si.fit(problem, seed=1, workers=1, progress=False).export(tmp_path / "fit.xml")
    assert at_1(si.Model.load(exported), "v") == pytest.approx(-3, rel=1e-3)


def test_the_rate_of_a_formula_is_refused():
    with pytest.raises(si.Unsupported, match="stand-in for rateOf"):
        si.Model(with_stand_in("2 * S"))


def test_a_fault_in_the_layout():
    space = "http://www.sbml.org/sbml/level3/version1"
    packages = "".join(
        f' xmlns:{x}="{space}/{x}/version1" {x}:required="false"' for x in ("layout", "render")
    )
    layout = (
        "<layout:listOfLayouts><render:listOfGlobalRenderInformation><render:globalRenderInformation/>"
        "</render:listOfGlobalRenderInformation></layout:listOfLayouts></model>"
    )
    text = DECAY.replace(' level="3"', f'{packages} level="3"').replace("</model>", layout)
    assert libsbml.readSBMLFromString(text).getNumErrors(libsbml.LIBSBML_SEV_ERROR)
    assert at_1(si.Model(text), "S") == pytest.approx(10 / math.e, rel=1e-4)


@pytest.mark.parametrize(
    ("masters", "refusal"),
    [(["false"], None), (["true", "false"], None), (["false", "false"], "several models"), ([], "no SBML")],
)
def test_archives(tmp_path, masters, refusal):
    kind = "http://identifiers.org/combine.specifications/sbml.level-3.version-2"
    entries = [
        f'<content location="./m/{i}.xml" format="{kind}" master="{x}"/>' for i, x in enumerate(masters)
    ]
    with ZipFile(path := tmp_path / "study.omex", "w") as archive:
        archive.writestr("manifest.xml", f"<omexManifest>{''.join(entries)}</omexManifest>")
        archive.writestr("m/0.xml", DECAY)
        archive.writestr("m/1.xml", DECAY.replace('"10"', '"20"'))
    if refusal:
        with pytest.raises(si.Error, match=refusal):
            si.Model.load(path)
    else:
        assert at_1(si.Model.load(path), "S") == pytest.approx(10 / math.e, rel=1e-4)
