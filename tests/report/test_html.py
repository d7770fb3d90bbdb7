import base64
import json
import os
import shutil
import subprocess
from dataclasses import dataclass, fields, replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import sbml_infer as si
from sbml_infer.api.runs import run
from sbml_infer.cli import main
from sbml_infer.report import catalog, style
from sbml_infer.results import RESULTS
from tests.problem.variants import variant
from tests.runs.cases import MODEL, PriorDraws, Sampled, decay, run_algorithm

HOSTILE = r"</title><script>console.log(1)</script>$\x{$ =1+1 {{7*7}}"
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.filterwarnings("error:The figure")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def images(self):
        encoded = (address.partition("base64,")[2] for address in self.addresses)
        return [ElementTree.fromstring(base64.b64decode(image)) for image in encoded if image]


def hostile(**priors):
    problem = decay(**priors)
    measurements = problem.description.measurements.assign(series=HOSTILE)
    return variant(problem, name=HOSTILE, measurements=measurements, notes=(HOSTILE,))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    si.fit(hostile(), si.Multistart(starts=3), seed=1234567, out=out)
    return out


def check(html, result):
    page = Page(html)
    assert "script" not in page.tags and HOSTILE in page.text
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert len(page.images) == len(catalog.plots_of(result))
    assert not any(element.tag.endswith("script") for image in page.images for element in image.iter())
    return page


def test_a_run_folder_gets_a_report_with_the_verdict_first(folder):
    fit = si.load(folder)
    page = check((folder / "report.html").read_text(), fit)
    first = next(iter(catalog.plots_of(fit).values()))
    parts = [*fit.verdict(), first.caption, f"{fit.best['k']:.4g}", "Multistart(starts=3", "1234567"]
    rest = page.text
    for part in parts:
        _, found, rest = rest.partition(part)
        assert found, part
    assert str(folder.parent) not in page.text


def test_a_notebook_gets_escaped_html_and_a_terminal_plain_lines(folder):
    fit = si.load(folder)
    fit = replace(fit, run=replace(fit.run, warnings=(HOSTILE,)))
    page = Page(fit._repr_html_())
    assert "table" in page.tags and "script" not in page.tags and HOSTILE in page.text
    assert repr(fit) == repr(fit.summary()) == fit.summary() and fit.summary().startswith(HOSTILE)
    assert fit.plot()._repr_png_().startswith(b"\x89PNG")


def test_mistakes_are_named_and_overwrite_nothing(folder, tmp_path):
    fit = si.load(folder)
    name = next(iter(catalog.plots_of(fit)))
    with pytest.raises(si.Error, match=f"Did you mean '{name}'"):
        fit.plot(name + "x")
    (model := tmp_path / "model.ant").write_text(MODEL)
    with pytest.raises(si.Error, match=r"must end in \.html"):
        fit.report(model)
    assert model.read_text() == MODEL


def test_a_figure_that_fails_costs_neither_the_others_nor_the_report(tmp_path, monkeypatch):
    @dataclass(frozen=True, eq=False, repr=False, kw_only=True)
    class Drawn(Sampled):
        pass

    result = Drawn(**vars(run(PriorDraws(), decay())))
    catalog.plots_of(result)
    monkeypatch.setattr(catalog, "_PLOTS", [])

    @catalog.plot(Drawn, title="Broken")
    def broken(_):
        raise ValueError("no data")

    @catalog.plot(Drawn, title="Sound")
    def sound(_):
        figure = style.figure()
        figure.suptitle("a control character \x07 and 漢字")
        return figure

    with pytest.warns(UserWarning, match="'broken' could not be drawn: no data"):
        page = Page(result.report(tmp_path / "new" / "report.html").read_text())
    assert len(page.images) == 1 and "no data" in page.text


def test_the_command_writes_the_page_and_the_figures(folder, tmp_path, capsys):
    options = [
        "--out",
        str(tmp_path / "page.html"),
        "--figures",
        str(tmp_path / "figures"),
        "--format",
        "svg",
    ]
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(folder), *options, "--json"])
    fit = si.load(folder)
    assert json.loads(capsys.readouterr().out)["log_likelihood"] == fit.log_likelihood
    assert {file.name for file in tmp_path.glob("figures/*")} == {
        f"{name}.svg" for name in catalog.plots_of(fit)
    }
    check((tmp_path / "page.html").read_text(), fit)
    with pytest.raises(SystemExit, match="2"):
        main(["report", str(tmp_path)])
    assert "not a run folder" in capsys.readouterr().err


def console_of(page, profile):
    """The page's policy forbids every request, so that any attempt at one shows here too."""
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}", "--dump-dom"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    shown = subprocess.run([CHROMIUM, *flags, page.as_uri()], capture_output=True, text=True, timeout=300)
    assert "To repeat this run" in shown.stdout
    return [line for line in shown.stderr.splitlines() if "CONSOLE" in line]


def in_one_segment(fit):
    """Only a chaotic model gives such a result by itself, at a far higher cost."""
    index = pd.MultiIndex.from_tuples([("default", 0.0)], names=["experiment", "time"])
    own = {"segments": pd.DataFrame({"A": [2.0]}, index), "predicted": fit.problem.predict(fit.theta)}
    return si.SegmentedFit(**{x.name: getattr(fit, x.name) for x in fields(fit)}, **own, gap=0.0, growth=4.0)


def patients():
    rng = np.random.default_rng(0)  # synthetic
    rows = [
        (f"{HOSTILE}{i}", time, 2 * np.exp(-rate * time) + rng.normal(0, 0.03))
        for i, rate in enumerate(0.5 * np.exp(rng.normal(0, 0.3, 6)))
        for time in (1, 2, 4)
    ]
    table, model = pd.DataFrame(rows, columns=["ID", "time", "A"]), si.Model.from_antimony(MODEL)
    problem = si.Problem(model, table, {"k": si.LogUniform(0.05, 5)}, individuals="ID", vary=["k"])
    return variant(problem, name=HOSTILE)


def results_of_every_kind():
    rivals = {"fixed": hostile(A=None), "free": hostile()}
    fits = {name: si.fit(problem, si.Multistart(starts=3), seed=1) for name, problem in rivals.items()}
    named = {HOSTILE: rivals["fixed"], "free": rivals["free"]}
    names = ("multistart", "tempering", "abc-smc", "profiles", "bootstrap", "sobol", "kalman")
    return {
        **{name: run_algorithm(name, rivals) for name in names},
        **{name: run_algorithm(name, named) for name in ("abc choice", "tempered smc", "ratio bootstrap")},
        "comparison": si.compare({HOSTILE: fits["fixed"], "free": fits["free"]}),
        "sensitivity": si.sensitivity(fits["free"]),
        "segments": in_one_segment(fits["free"]),
        "identifiability": si.identifiability(rivals["free"]),
        "design": si.design(fits["free"], times=[1, 5], draws=200, seed=1),
        "reduction": si.reduce(fits["free"], seed=1),
        "family": si.compare(rivals["free"].variants({"A": 2}), seed=1),
        "population fit": (population := si.fit(patients(), seed=1)),
        "population posterior": si.sample(population.problem, start=population, seed=1),
    }


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    out = tmp_path_factory.mktemp("pages")
    return {result.report(out / f"{name}.html"): result for name, result in results_of_every_kind().items()}


@pytest.mark.slow
def test_every_kind_of_result_keeps_hostile_names_as_text(pages):
    assert set(RESULTS) == {type(result) for result in pages.values()}
    for file, result in pages.items():
        check(file.read_text(), result)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_chromium_shows_every_kind_with_no_error_and_no_request(pages, tmp_path):
    for file in pages:
        assert console_of(file, tmp_path / "profile") == []
    (control := tmp_path / "control.html").write_text(
        file.read_text().replace("<h1>", '<img src="x.png"><h1>')
    )
    assert console_of(control, tmp_path / "profile")
