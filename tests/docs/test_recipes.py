"""Each recipe runs alone and finds the truth that it states. The notebook runs, and its text holds."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^## ([^\n]*).*?```python\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))


def covers(**truth):
    """The intervals hold these values, and are narrow enough for that to mean something."""

    def check(names):
        ends = names["fit"].intervals().loc[list(truth), ["lower", "upper"]].to_numpy()
        return all(low < x < high < 5 * low for x, (low, high) in zip(truth.values(), ends, strict=True))

    return check


CHECKS = {
    "Knock-outs and cell lines": covers(on_HeLa=2, on_MCF7=5, basal=0.1, dusp=0.4),
    "A later dose": lambda x: 30 < x["gain"]["lower"].item() < 37.6 < x["gain"]["upper"].item() < 45,
    "Detection limits": covers(k=0.5, C=10),
    "Is this feedback needed?": lambda x: (
        (found := x["choice"].inclusion)["block"] > 0.95 > 4 * found["leak"]
    ),
    "What to measure next": lambda x: x["design"].ranking["time"].iloc[0] == 24,
    "Patients": covers(CL=2, V=10, omega_CL=0.3, omega_V=0.2),
    "An oscillator": covers(a=0.08, b=0.6),
}
NOTEBOOK_CHECKS = """
assert "tSTAT" in basic.misfit()[0] and not fit.misfit() and len(fit.optima) == 2
assert "favour 'cycling', with very strong" in choice.summary() and "doubtful" in choice.summary()
assert "RESTS ON THE PRIORS" not in choice.summary()
kinds = profiles.intervals()["identifiability"]
assert {*kinds[["k1", "k4"]]} == {"identifiable"} and {*kinds[["k2", "k3"]]} == {"bounded below only"}
assert design.ranking["information"].max() < 0.06
assert (out / "study.omex").exists()
"""


@pytest.mark.slow
@pytest.mark.parametrize("title", RECIPES | CHECKS)
def test_a_recipe_finds_its_truth(title, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(RECIPES[title], title, "exec"), names := {})
    assert CHECKS[title](names)


@pytest.mark.slow
def test_the_notebook_runs_in_jupyter(tmp_path):
    import nbclient
    import nbformat

    for name in ("data", "models_sbml"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "examples").mkdir()
    notebook = nbformat.read(ROOT / "examples" / "jakstat.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(NOTEBOOK_CHECKS))
    nbclient.execute(notebook, cwd=tmp_path / "examples")
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in data for data in shown) == 4
