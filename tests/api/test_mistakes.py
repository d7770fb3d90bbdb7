"""An ordinary mistake in a call gets a message that quotes it, and an ordinary habit of pandas works."""

import dataclasses
import re
from contextlib import suppress
from types import SimpleNamespace
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import sbml_infer as si
from sbml_infer.api.runs import run
from sbml_infer.formats.tables.options import NAMES
from tests.runs.cases import PriorDraws

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODEL = si.Model.from_antimony("species S = 10; S => ; k * S; k = 0.5; u = 1")
COLUMNS = {"time": [1, 2], "S": [6.0, 4.0], "S_sd": [0.5, 0.5]}
WRONG = [True, 5, np.nan, "a", [1], {"u": [None]}, {1: 2}, si.Normal]


def problem(data=COLUMNS, priors="k", **options):
    return si.Problem(MODEL, data, priors, engine="roadrunner", **options)


@pytest.mark.parametrize(
    "data",
    [
        COLUMNS,
        COLUMNS | {"S_sd": 0.5, "S": np.array([6.0, 4])},
        [COLUMNS],
        {"first": COLUMNS},
        pd.DataFrame(COLUMNS).to_dict("records"),
        pd.DataFrame({"time": [1, 1, 2, 2], "S": [5.5, 6.5, 3.5, 4.5]})
        .groupby("time")
        .agg(["mean", "std", "count"]),
    ],
)
def test_forms_of_one_table(data):
    points = problem(data).description.measurements[["time", "value", "override_0"]]
    assert points.to_numpy(float) == pytest.approx(pd.DataFrame(COLUMNS).to_numpy())


def test_a_series_is_a_dict_and_a_name_is_a_list():
    assert problem(set=pd.Series({"u": 2})).description.fixed == {"u": 2}
    experiments = [problem(equilibrate=x).description.experiments for x in ("u", ["u"], {"u": None})]
    assert experiments[0] == experiments[1] == experiments[2] != problem().description.experiments


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: problem({"time": [1, 2], "S": [6]}), "one value for each row"),
        (lambda: problem(np.ones((2, 2))), "<a ndarray> is not a table"),
        (lambda: problem(priors=si.LogUniform(1, 2)), "name the parameters"),
        (lambda: problem(priors={"k": (5, 1)}), "'k' is (5, 1): the lower bound"),
        (lambda: problem(set={"u": np.nan}), "'u' is set to nan"),
        (lambda: problem(equilibrate={"u": np.nan}), "a finite number"),
        (lambda: problem(limits=True), "limits=True: give a name"),
        (lambda: problem(rtol="1e-6").predict([1]), "'1e-6'"),
        (lambda: problem().predict("k"), "theta is 'k'"),
        (lambda: problem().save(None), "None is not a path"),
        (lambda: si.Problem(pd.DataFrame(COLUMNS), MODEL), "<a DataFrame> is not a model"),
        (lambda: si.Model("model.xml"), "use Model.load"),
        (lambda: si.Model.load(MODEL.sbml), "<a str> is not a path"),
        (lambda: MODEL.simulate(pd.to_timedelta([1], "h")), "in the model's unit"),
        (lambda: MODEL.simulate([1], values={"k": np.nan}), "'k' is NaN"),
        (lambda: si.fit(problem(), out=True), "True is not a path"),
        (lambda: si.fit(problem(), workers=SimpleNamespace(get_client=None)), "cluster.get_client()"),
        (lambda: si.TemperedSmc(particles=1e12), "particles=1,000,000,000,000 is above the limit"),
        (lambda: si.LogUniform("1", 2), "LogUniform(lower='1'): give a number"),
        (lambda: si.AbcSmc(noise="no"), "give True or False"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(si.Error, match=re.escape(message)):
        call()


@pytest.mark.parametrize("option", ["priors", *NAMES])
def test_no_option_of_a_table_gives_a_raw_error(option):
    for value in WRONG:
        with suppress(si.Error):
            problem(**{option: value})


def test_no_setting_gives_a_raw_error():
    public = (getattr(si, name) for name in si.__all__)
    for kind in (x for x in public if dataclasses.is_dataclass(x) and not issubclass(x, si.Result)):
        fields = [x for x in dataclasses.fields(kind) if x.init]
        needed = {x.name: i + 1 for i, x in enumerate(fields) if x.default is x.default_factory}
        for field in fields:
            for value in WRONG:
                with suppress(si.Error):
                    kind(**needed | {field.name: value})


def test_a_lack_of_memory_is_named(monkeypatch):
    monkeypatch.setattr(PriorDraws, "init", lambda *_: np.empty(2**58))
    with pytest.raises(si.Error, match="needs more memory"):
        run(PriorDraws(), problem(), progress=False)


@pytest.mark.slow
def test_control_characters_in_names_reach_every_export(tmp_path):
    table = {"time": [1, 2], "y\x01": [6, 4], "line": ["a\x0b", "b\x00c"]}
    named = problem(table, observe={"y\x01": "S"}, per={"k": "line"})
    theta = named.nominal * np.random.default_rng(0).uniform(1, 1.1, (20, 3))
    posterior = si.Posterior.from_particles(named, theta, np.zeros(20), named.log_likelihood(theta))
    for ending in ("nc", "xlsx", "omex"):
        posterior.export(tmp_path / f"a.{ending}")
    with ZipFile(tmp_path / "a.omex") as archive:
        assert all(
            len(ElementTree.fromstring(archive.read(x)))
            for x in archive.namelist()
            if x.endswith(("xml", "sedml"))
        )
