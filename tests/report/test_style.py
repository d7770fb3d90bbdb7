import io
import re

import matplotlib
import numpy as np
import pytest
from matplotlib.ticker import MultipleLocator

from sbml_infer.report import style


def texts(figure):
    figure.savefig(image := io.BytesIO(), format="svg")
    return re.findall(r"<text[^>]*>([^<]*)</text>", image.getvalue().decode())


def test_dollar_signs_stay_text_and_log_axes_need_no_mathtext():
    before = dict(matplotlib.rcParams)
    with style.styled():
        figure, axes = style.panel()
        axes.loglog([1e-6, 1e-3], [1, 100])
        axes.set_title(r"$\broken{$")
    assert {r"$\broken{$", "10⁻⁶", "10⁻⁴", "1", "100"} <= set(texts(figure))
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(("ending", "opening"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")])
def test_figures_save_for_journals(tmp_path, ending, opening):
    figure, axes = style.panel()
    axes.set_title("k1")
    figure.savefig(file := tmp_path / f"figure.{ending}")
    assert file.read_bytes().startswith(opening) and b"/Type3" not in file.read_bytes()


@pytest.mark.parametrize("count", [1, 5, 30])
def test_panels_keep_their_size(count):
    figure, panels = style.grid(count)
    assert len(panels) == len(figure.axes) == count
    assert np.prod(figure.get_size_inches()) / count >= 1.8 * 1.5


def test_long_labels_fit_and_keep_both_ends():
    lines = style.label("start_" + "x" * 200 + "_end").splitlines()
    assert len(lines) == 5 and max(map(len, lines)) <= 22
    assert lines[0].startswith("start_") and lines[-1].endswith("_end")


def test_numbers_that_would_touch_are_thinned():
    with style.styled():
        figure, panels = style.grid(3, width=1.5)
    panels[0].set_xlim(12400, 20100)
    panels[0].xaxis.set_major_locator(MultipleLocator(2500))
    figure.savefig(image := io.StringIO(), format="svg")
    shown = [x for x in ("12500", "15000", "17500", "20000") if f">{x}<" in image.getvalue()]
    assert shown == ["12500", "17500"]
