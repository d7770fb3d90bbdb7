"""Each page's Python blocks and `sbml-infer` lines run as written, in order, as from the root.

The recipes have a test of their own.
"""

import os
import re
import shlex
from pathlib import Path

import pytest

from sbml_infer.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CORPORA = Path(os.environ.get("SBML_INFER_CORPORA", ROOT / "no corpora")).resolve()
FILES = {
    "data": ROOT / "data",
    "models_sbml": ROOT / "models_sbml",
    "model.xml": ROOT / "models_sbml/erk.xml",  # the README's stand-ins for a user's own
    "blots.xlsx": ROOT / "data/tutorial/blots.xlsx",
    "BIOMD0000000048.xml": next(CORPORA.glob("biomodels/**/BIOMD0000000048*.xml"), None),
}


def examples(page):
    """The demos have checks of their own."""
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield text
        else:
            lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines())
            yield from (words[1:] for words in lines if words[:1] == ["sbml-infer"] and words[1] != "demo")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page", [x for x in PAGES if any(examples(x)) and x.stem != "recipes"], ids=lambda page: page.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    from sbml_infer.report import catalog

    monkeypatch.chdir(tmp_path)
    for name, source in FILES.items():
        if source:
            Path(name).symlink_to(source)
        elif name in page.read_text(encoding="utf-8"):
            pytest.skip(f"{name} is in $SBML_INFER_CORPORA")
    names, figures = {"__name__": "__main__"}, len(catalog._PLOTS)
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), names)
        else:
            with pytest.raises(SystemExit, match=r"^0$"):
                main(example)
    catalog._PLOTS[figures:] = [x for x in catalog._PLOTS[figures:] if x.draw.__module__ != "__main__"]


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("examples/*.ipynb")], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
