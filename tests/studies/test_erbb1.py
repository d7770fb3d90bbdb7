import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.studies import erbb1
from sbml_infer.studies.files import MODELS

ON_SOS = "RGS + RGS_D + RGS_T + RShGS + RShGS_D + RShGS_T"
TOTALS = {
    "PTP + RPTP": "100",
    "PLC + RPLC + RPLCP + PLCP + PLCI": "PLCg_0",
    f"Grb + GS + RG + ShG + ShGS + RShG + {ON_SOS}": "Grb2_0",
    f"Sos + GS + ShGS + {ON_SOS}": "Sos_0",
    "Shc + RSh + RShP + ShP + ShG + ShGS + RShG + RShGS + RShGS_D + RShGS_T": "Shc_0",
    "RasD + RasT + RGS_D + RGS_T + RShGS_D + RShGS_T": "RasGDP_0 + RasGTP_0",
    f"R + Ra + 2 * (R2 + Ri + RP + RPTP + RPLC + RPLCP + RSh + RShP + RG + RShG + {ON_SOS})": "ErbB1_0",
    "EGF + Ra + 2 * (R2 + pY + Ri)": "680",
}
ADAPTOR_BINDING = (
    "RP_Grb RG_Sos Grb_Sos RP_GS RP_ShP RP_ShG RP_ShGS ShP_Grb RShP_Grb ShG_Sos RShG_Sos ShP_GS RShP_GS"
)


@pytest.fixture(scope="module")
def model():
    return si.Model.load(MODELS / "erbb1.xml")


def test_each_protein_is_conserved(model):
    no_turnover = {"k_turnover": 0, "k_degrade": 0}
    course = model.simulate([5, 60, 600], [f"({a}) / ({b})" for a, b in TOTALS.items()], no_turnover)
    assert course.to_numpy() == pytest.approx(1, abs=1e-6)


def test_without_egf_synthesis_balances_turnover(model):
    assert model.simulate([1e5], ["ErbB1_total"], {"EGF": 0}).iloc[0, 0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("changes", "balanced"), [({}, True), ({"Kd_GS": 20}, False)], ids=["ours", "control"]
)
def test_no_flux_circulates_in_the_binding_cycles_at_equilibrium(model, changes, balanced):
    """With the catalysed steps off, detailed balance leaves each binding reaction at rest by itself."""
    off = dict.fromkeys(["EGF", "kp_ErbB1", "kcat_PTP", "k_internalise", "kp_Shc", "V_Shc", "kp_PLC"], 0)
    values = off | {"pY": 50, "ShP": 60} | changes
    fluxes = model.simulate([1, 1e5], ADAPTOR_BINDING.split(), values, rtol=1e-10).abs()
    assert fluxes.iloc[0].min() > 1e-6  # each of them runs at first
    assert (fluxes.iloc[1].max() < 1e-8) == balanced


def test_the_problem_has_the_papers_34_unknowns_and_only_the_high_dose():
    problem = erbb1.load()
    assert sum(name.endswith("_0") for name in problem.parameter_ids) == 6
    assert len(problem.parameter_ids) == 34
    assert set(problem.description.measurements["experiment"]) == {"egf_20nM"}
    assert (problem.measured > 0).all()


@pytest.mark.slow
def test_the_study_writes_its_figures_and_a_model_that_gives_the_fitted_curves(tmp_path):
    problem = erbb1.load()
    method = si.AdaptiveMetropolis(chains=3, steps=400, until=erbb1.QUICK.until)
    posterior = si.sample(problem, method, start=problem.nominal, seed=0, progress=False)
    text = erbb1.write(posterior, tmp_path)
    assert "reconstruction" in text and "NOT CONVERGED" in text and "of 10 measurements" in text
    assert len(list(tmp_path.glob("figure_*.png"))) == 8
    course = si.Model.load(tmp_path / "erbb1_calibrated.xml").simulate(
        [15, 30, 45, 60, 120], ["ErbB1_phospho"]
    )
    rows = np.flatnonzero(problem.description.measurements["observable"] == "pEGFR")
    assert course["ErbB1_phospho"].tolist() == pytest.approx(problem.predict(posterior.best)[rows], rel=1e-3)
