"""Files as users bring them, and files that must not get far."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import libsbml
import pytest

import sbml_infer as si
from sbml_infer.model import limits

DECAY = "J: S => ; k * S; S = 2; k = 1"
MATH = '<math xmlns="http://www.w3.org/1998/Math/MathML">{}</math>'
COMP = 'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"'


def sbml(body, attributes="", after=""):
    return (
        f'<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2" {attributes}>'
        f'<model id="m">{body}</model>{after}</sbml>'
    )


def with_rule(formula, functions="", rule='assignmentRule variable="x"', attributes=""):
    return sbml(
        f'{functions}<listOfParameters><parameter id="x" constant="false"/></listOfParameters>'
        f"<listOfRules><{rule}>{MATH.format(formula)}</{rule.split()[0]}></listOfRules>",
        attributes,
    )


def functions(*bodies):
    definitions = (
        f'<functionDefinition id="f{i}">{MATH.format(f"<lambda><bvar><ci>a</ci></bvar>{body}</lambda>")}'
        "</functionDefinition>"
        for i, body in enumerate(bodies)
    )
    return f"<listOfFunctionDefinitions>{''.join(definitions)}</listOfFunctionDefinitions>"


def call(index, argument="<cn>1</cn>"):
    return f"<apply><ci>f{index}</ci>{argument}</apply>"


def submodels(*references):
    items = (f'<comp:submodel comp:id="part{i}" comp:modelRef="{x}"/>' for i, x in enumerate(references))
    return f"<comp:listOfSubmodels>{''.join(items)}</comp:listOfSubmodels>"


def importing(source):
    external = f'<comp:externalModelDefinition comp:id="other" comp:source="{source}"/>'
    listed = f"<comp:listOfExternalModelDefinitions>{external}</comp:listOfExternalModelDefinitions>"
    return sbml(submodels("other"), COMP, listed)


def at_one(model, output="S", **values):
    return model.simulate([1], [output], values, atol=1e-12).iloc[0, 0]


@pytest.fixture(scope="module")
def decay():
    return si.Model.from_antimony(DECAY).sbml


@pytest.mark.parametrize(
    "save",
    [
        lambda xml: "\ufeff" + xml.replace("\n", "\r\n"),
        lambda xml: "\n  " + xml,
        lambda xml: xml.partition("\n")[2],
        lambda xml: xml.replace("UTF-8", "ISO-8859-1"),
        lambda _: "\ufeff" + DECAY.replace("; S", "\r\nS") + ' // µM; import "/nowhere"\r\nS is "α # import"',  # noqa: RUF001
    ],
)
def test_files_as_editors_save_them(tmp_path, decay, save):
    (path := tmp_path / "my model.txt").write_bytes(save(decay).encode())
    assert at_one(si.Model.load(path)) == pytest.approx(2 / math.e)


@pytest.mark.parametrize(("level", "version"), [(1, 2), (2, 1), (2, 4), (3, 1)])
def test_every_level(decay, level, version):
    document = libsbml.readSBMLFromString(decay)
    assert document.setLevelAndVersion(level, version, False)
    assert at_one(si.Model(libsbml.writeSBMLToString(document)), k=2) == pytest.approx(2 * math.exp(-2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no model"),
        (b"PK\x03\x04\xff\xfe", "not UTF-8"),
        (b"x = 1\0y = 2", "binary"),
        (b"time,S\n0,1\n", "neither SBML nor valid Antimony"),
        (b"http://localhost/model.xml", "neither SBML nor valid Antimony"),
        ("x = 1\ny = 2 \u2212 x".encode(), "line 2.*minus sign"),
        (b"<html><body/></html>", "not SBML"),
        (b"<sbml><model>", "not well-formed XML.*line 1"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
    ],
)
def test_files_that_are_no_model(tmp_path, content, message):
    (path := tmp_path / "odd.xml").write_bytes(content)
    with pytest.raises(si.Error, match=f"odd.xml.*{message}"):
        si.Model.load(path)


def test_a_missing_or_oversized_file(tmp_path, monkeypatch):
    with pytest.raises(si.Error, match="no file"):
        si.Model.load(tmp_path / "absent.xml")
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    (path := tmp_path / "big.ant").write_text(DECAY)
    with pytest.raises(si.Error, match="limit"):
        si.Model.load(path)


SQUARE = "<apply><times/><ci>a</ci><ci>a</ci></apply>"
NESTED = "".join(
    f'<comp:modelDefinition id="d{i}">{submodels(*[f"d{i - 1}"] * 10) if i else ""}</comp:modelDefinition>'
    for i in range(10)
)
PAST_LIMITS = {
    "deep": with_rule("<apply><minus/>" * 40_000 + "<cn>1</cn>" + "</apply>" * 40_000),
    "long": with_rule("<apply><plus/>" + "<cn>1</cn>" * 100_000 + "</apply>"),
    "calls": with_rule(call(9), functions(SQUARE, *(call(i, call(i, "<ci>a</ci>")) for i in range(9)))),
    "submodels": sbml(
        submodels("d9"), COMP, f"<comp:listOfModelDefinitions>{NESTED}</comp:listOfModelDefinitions>"
    ),
    "antimony brackets": "x = " + "(" * 100_000 + "1" + ")" * 100_000,
    "antimony modules": "model d0()\nx = 1\nend\n"
    + "".join(f"model d{i + 1}()\n{'; '.join(f'p{j}: d{i}()' for j in range(10))}\nend\n" for i in range(9)),
}


@pytest.mark.parametrize("kind", PAST_LIMITS)
def test_what_would_crash_or_hang_a_library_is_refused(tmp_path, kind):
    (path := tmp_path / "model").write_text(PAST_LIMITS[kind])
    with pytest.raises(si.Error, match=r"limit|operators"):
        si.Model.load(path)


def test_what_is_within_the_limits_simulates_and_pickles():
    model = si.Model(with_rule("<apply><sin/>" * 900 + "<cn>1</cn>" + "</apply>" * 900))
    assert at_one(pickle.loads(pickle.dumps(model)), "x") == pytest.approx(math.sqrt(3 / 900), rel=0.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_rule("<ci>X</ci>"), "'X' is not defined. Did you mean 'x'"),
        (with_rule("<ci>__import__('os').getpid()</ci>"), "is not defined"),
        (with_rule("<ci>x</ci>"), "defined by each other"),
        (with_rule("<cn>1</cn>", rule='rateRule variable="y"'), "'y' is not an id"),
        (with_rule("<apply><divide/><cn>1</cn></apply>"), "number of operands"),
        (with_rule(call(0)), "'f0' is not supported"),
        (with_rule(call(0), functions(call(0))), "call themselves"),
        (with_rule(call(0, "<cn>1</cn>" * 2), functions(SQUARE)), "wrong number of arguments"),
        (with_rule("<cn>1</cn>").replace('id="x"', 'id="x" value="1,5"'), "line 1.*value"),
        (
            with_rule("<cn>1</cn>").replace("<parameter", '<parameter id="x" constant="true"/><parameter'),
            "several",
        ),
    ],
)
def test_invalid_sbml_is_explained(text, message):
    with pytest.raises(si.Error, match=message):
        si.Model(text)


def package(name, body):
    return sbml(
        body,
        f'xmlns:{name}="http://www.sbml.org/sbml/level3/version1/{name}/version1" {name}:required="false"',
    )


def test_features_are_refused_by_name():
    objective = '<fbc:objective fbc:id="o" fbc:type="maximize"/>'
    for text, feature in [
        (
            package(
                "fbc", f'<fbc:listOfObjectives fbc:activeObjective="o">{objective}</fbc:listOfObjectives>'
            ),
            "flux balance",
        ),
        (package("qual", "<qual:listOfTransitions/>"), "qualitative"),
        (package("multi", "<multi:listOfSpeciesTypes/>"), "multistate"),
        (package("spatial", "<spatial:geometry/>"), "spatial"),
    ]:
        with pytest.raises(si.Unsupported, match=feature):
            si.Model(text)
    with pytest.raises(si.Unsupported, match="random draws"):
        si.Model.from_antimony("x = normal(0, 1)")


def test_a_delay_inside_a_function():
    symbol = '<csymbol definitionURL="http://www.sbml.org/sbml/symbols/{0}">{0}</csymbol>'.format
    delayed = functions(f"<apply>{symbol('delay')}<ci>a</ci><cn>0.25</cn></apply>")
    assert at_one(si.Model(with_rule(call(0, symbol("time")), delayed)), "x") == pytest.approx(0.75)


def test_coupled_algebraic_rules_are_solved():
    model = si.Model.from_antimony("var x, y; k = 2; 0 = x + y - time; 0 = x - k * y")
    assert at_one(model, "x", k=3) == pytest.approx(0.75)


def test_a_missing_value_is_asked_for_only_where_it_matters():
    model = si.Model.from_antimony("S => ; k * S; S = 2; const unused")
    with pytest.raises(si.Error, match="no value for k\\."):
        at_one(model)
    assert at_one(model, k=1) == pytest.approx(2 / math.e)
    with pytest.raises(si.Error, match="no value for S"):
        at_one(si.Model.from_antimony("S => ; S"))
    with pytest.raises(si.Error, match="without a kinetic law: J"):
        at_one(si.Model.from_antimony("J: S => ; ; S = 1"))


def test_a_model_with_imports_needs_its_files_only_once(tmp_path, decay):
    (tmp_path / "parts").mkdir()
    files = {
        "top.xml": importing("parts/middle.xml"),
        "parts/middle.xml": importing("../low.xml"),
        "low.xml": decay,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    model = si.Model.load(tmp_path / "top.xml")
    for name in files:
        (tmp_path / name).unlink()
    for copy in (
        si.Model(model.sbml, model.name, model.path, model.imports),
        pickle.loads(pickle.dumps(model)),
    ):
        assert at_one(copy, "part0__part0__S") == pytest.approx(2 / math.e)


@pytest.mark.parametrize("part", ["part.ant", "part.xml"])
def test_antimony_imports_from_its_own_folder(tmp_path, part):
    module = f"model part()\ncompartment c = 1; species S in c\n{DECAY}\nend"
    (tmp_path / part).write_text(module if part.endswith("ant") else si.Model.from_antimony(module).sbml)
    (tmp_path / "top.ant").write_text(f'import "{part}"\nmodel top()\nA: part()\nend')
    assert at_one(si.Model.load(tmp_path / "top.ant"), "A_S") == pytest.approx(2 / math.e)


@pytest.mark.parametrize("write", [importing, 'import /* */ "{}"'.format])
@pytest.mark.parametrize("source", ["../outside.xml", "{}/outside.xml", "file://{}/outside.xml", "link.xml"])
def test_imports_stay_inside_the_models_folder(tmp_path, decay, write, source):
    (tmp_path / "outside.xml").write_text(decay)
    (folder := tmp_path / "model").mkdir()
    (folder / "link.xml").symlink_to(tmp_path / "outside.xml")
    (folder / "top").write_text(write(source.format(tmp_path)))
    with pytest.raises(si.Error, match="outside the model's folder"):
        si.Model.load(folder / "top")


@pytest.mark.parametrize("text", [importing("top"), 'import "top"'])
def test_a_model_that_imports_itself(tmp_path, text):
    (tmp_path / "top").write_text(text)
    with pytest.raises(si.Error, match="itself"):
        si.Model.load(tmp_path / "top")


def test_antimony_from_threads():
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(si.Model.from_antimony, [f"x = {i}" for i in range(40)]))
    assert [model.equations.initial["x"].value for model in models] == list(range(40))
