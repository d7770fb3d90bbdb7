"""Groups, limits, counts, relative data and several tables, against closed forms. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import sbml_infer as si
from sbml_infer.formats.tables import describe

MODEL = si.Model.from_antimony("species S = 10, P = 0; S => P; k * u * S; k = 0.5; u = 1")
TIME = np.array([0.5, 1, 2, 4])
ENGINES = pytest.mark.parametrize("engine", ["roadrunner", "batch"])


def problem_of(data, priors=("k",), engine="roadrunner", model=MODEL, **options):
    data = pd.DataFrame(data) if isinstance(data, dict) else data
    return si.Problem(model, data, priors, engine=engine, rtol=1e-10, **options)


def assert_likelihood(problem, truth, **values):
    """In value and in gradient. `values` are all parameters, in their order."""
    assert problem.parameter_ids == list(values)
    theta = np.array([*values.values()], float)
    assert problem.log_likelihood(theta) == pytest.approx(truth(*theta), rel=1e-6)
    slopes = [(truth(*theta + step) - truth(*theta - step)) / 2e-6 for step in 1e-6 * np.eye(len(theta))]
    for found in (problem.gradient(theta), problem.linearize(theta).gradient):
        np.testing.assert_allclose(found, slopes, 2e-4, 1e-4)


def left(k, time=TIME, start=10):
    return start * np.exp(-k * time)


@ENGINES
def test_each_group_has_its_own_rate_and_start_and_a_cell_wins_over_its_group(engine):
    line, time = np.repeat(["b", "a", "a"], 4), np.tile(TIME, 3)
    data = {"time": time, "S": left(0.4, time), "line": line, "k": [None] * 8 + [0.0] * 4}
    problem = problem_of(data, {"k": (0.1, 2), "k_b": (0.2, 3)}, engine, per={"k": "line", "S": "line"})

    def truth(k_a, k_b, s_a, s_b, sd):
        m = np.concatenate([left(k_b, start=s_b), left(k_a, start=s_a), left(0, start=s_a)])
        return stats.norm.logpdf(data["S"], m, sd).sum()

    assert_likelihood(problem, truth, k_a=0.3, k_b=0.6, S_a=9, S_b=11, sd_S=2)
    assert problem.space.priors[:3] == [
        si.LogUniform(0.1, 2),
        si.LogUniform(0.2, 3),
        si.LogUniform(0.1, 1000),
    ]
    assert list(problem.description.experiments) == ["line=a, k=0", "line=a", "line=b"]


def test_a_cell_may_name_a_parameter_and_a_blank_leaves_the_estimate():
    time, cells = np.tile(TIME, 3), np.repeat(np.array(["k_fast", "", 0.2], object), 4)
    data = {"time": time, "S": left(0.4, time), "rate": cells}

    def truth(k, k_fast, sd):
        return stats.norm.logpdf(data["S"], left(np.repeat([k_fast, k, 0.2], 4), time), sd).sum()

    assert_likelihood(problem_of(data, ["k", "k_fast"], set={"k": "rate"}), truth, k=0.3, k_fast=2, sd_S=1)


def test_groups_hold_through_an_equilibration_and_a_blank_stimulus_is_the_models():
    model = si.Model.from_antimony("X' = b + L - k * X; X = 0; b = 1; L = 2; k = 1")
    data = {"time": [0, 1] * 3, "X": 1, "line": [*"aabbbb"], "L": [4, 4, 4, 4, None, None]}
    problem = problem_of(data, [], model=model, per={"k": "line"}, equilibrate={"L": 0})
    k, dose, time = np.array([2, 2, 3, 3, 3, 3]), np.array([4, 4, 4, 4, 2, 2]), np.array(data["time"])
    assert problem.predict([2, 3, 1]) == pytest.approx((1 + dose * (1 - np.exp(-k * time))) / k)


@pytest.mark.parametrize("amount", [1e-18, 1e-3, 1e3])
def test_a_background_does_not_move_the_prior_of_a_scale(amount):
    model = si.Model.from_antimony(f"species S = {amount}; S -> ; k * S; k = 0.5")
    data = {"gel": ["a"] * 4, "time": [0, 1, 2, 4], "S": [950, 600, 380, 170]}
    plain, with_background = (
        si.Problem(model, data, ["k"], scale_per="gel", noise="lognormal", **more).space
        for more in ({}, {"offset_per": "gel"})
    )
    lower, upper = with_background.bounds[:, with_background.index("scale_S_a")]
    assert [lower, upper] == plain.bounds[:, plain.index("scale_S_a")].tolist()
    assert 1e3 * lower < 900 / amount < upper / 1e3


def test_scales_offsets_and_sds_by_gel_for_some_observables():
    time, gel = np.tile(TIME, 2), np.repeat([0, 1], 4)
    data = {"time": time, "S": left(0.4, time), "P": 3 + time, "gel": gel}
    problem = problem_of(data, scale_per={"P": "gel"}, offset_per={"P": "gel"}, per={"sd_S": "gel"})

    def truth(k, a0, a1, b0, b1, sd0, sd1, sd):
        a, b, own = (np.array(pair)[gel] for pair in ((a0, a1), (b0, b1), (sd0, sd1)))
        blots = stats.norm.logpdf(data["P"], a * (10 - left(k, time)) + b, sd)
        return (stats.norm.logpdf(data["S"], left(k, time), own) + blots).sum()

    blots = {"scale_P_0": 0.4, "scale_P_1": 0.6, "offset_P_0": 1, "offset_P_1": -1}
    assert_likelihood(problem, truth, k=0.3, **blots, sd_S_0=1, sd_S_1=2, sd_P=3)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({"S": [">8", 6.1, 3.5, "<2"]}, {}),
        ({"S": ["≥ 8,0", "6,1", "3,5", "≤ 2"]}, {}),
        ({"S": ["saturated", 6.1, 3.5, "n.d."]}, {"limits": {"S": (2, 8)}}),
        ({"S": [9.3, 6.1, 3.5, 0]}, {"limits": (2, 8)}),
        ({"S": [">8", 6.1, 3.5, "BLQ"], "LLOQ": [1, 1, None, 2]}, {"limits": {"S": "LLOQ"}}),
        ({"DV": [8, 6.1, 3.5, 2], "CENS": [-1, 0, ".", 1]}, {"observe": {"DV": "S"}}),
    ],
)
@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_spellings_of_censored_values(data, options, noise):
    def truth(k, sd):
        at = [stats.norm(m, sd) if noise == "normal" else stats.lognorm(sd, 0, m) for m in left(k)]
        return at[0].logsf(8) + at[1].logpdf(6.1) + at[2].logpdf(3.5) + at[3].logcdf(2)

    problem = problem_of({"time": TIME} | data, noise=noise, **options)
    assert_likelihood(problem, truth, k=0.45, **{problem.parameter_ids[1]: 0.7})


def test_monolixs_limit_closes_a_range_and_a_censored_value_borrows_an_sd():
    data = {"time": TIME, "S": [8, 6.1, 3.5, 2], "S_sd": [None, 0.6, 0.4, None], "CENS": [-1, 0, 0, 1]}

    def truth(k):
        at = [stats.norm(m, sd) for m, sd in zip(left(k), [0.6, 0.6, 0.4, 0.4], strict=True)]
        ranges = (at[0].cdf(9) - at[0].cdf(8)) * (at[3].cdf(2) - at[3].cdf(1))
        return np.log(ranges) + at[1].logpdf(6.1) + at[2].logpdf(3.5)

    assert_likelihood(problem_of(data | {"LIMIT": [9, 0, 0, 1]}), truth, k=0.45)


@ENGINES
def test_nothing_at_all_lies_below_a_limit_on_a_log_scale(engine):
    problem = problem_of({"time": [0, 1], "P": ["<0.1", 4]}, engine=engine, noise="lognormal")
    assert_likelihood(problem, lambda k, sd: stats.lognorm.logpdf(4, sd, 0, 10 - left(k, 1)), k=0.4, sd_P=0.3)


def test_simulated_data_are_censored_as_the_real_ones_and_can_be_refitted():
    problem = problem_of({"time": TIME, "S": [7.5, 6.1, 3.5, "<3"]}, noise="lognormal")
    theta = np.tile([0.55, 0.4], (400, 1))
    data = problem.generate(theta, np.random.default_rng(0), True)[0]
    at = stats.lognorm(0.4, 0, left(0.55))
    assert data.min() == 3 and (data == 3).mean(axis=0) == pytest.approx(at.cdf(3), abs=4 * 0.025)
    expected = np.where(data == 3, at.logcdf(3), at.logpdf(data)).sum(axis=1)
    assert problem.log_likelihood(theta, data) == pytest.approx(expected)


COUNTS = np.array([9, 5, 4, 0])


@pytest.mark.parametrize(
    ("noise", "truth", "widths"),
    [
        ("poisson", stats.poisson, {}),
        ("negative-binomial", lambda m, w: stats.nbinom(1 / w, 1 / (1 + m * w)), {"dispersion_S": 0.3}),
        (si.Binomial(12), lambda m: stats.binom(12, m / 12), {}),
        ("student", lambda m, w: stats.t(4, m, w), {"sd_S": 0.8}),
        ("proportional", lambda m, cv: stats.norm(m, cv * m), {"cv_S": 0.3}),
        ("combined", lambda m, sd, cv: stats.norm(m, np.hypot(sd, cv * m)), {"sd_S": 0.5, "cv_S": 0.2}),
    ],
)
def test_each_kind_of_noise_with_and_without_a_limit(noise, truth, widths):
    plain = problem_of({"time": TIME, "S": COUNTS}, noise=noise)

    def terms(k, *widths):
        at = truth(left(k), *widths)
        if hasattr(at, "logpmf"):
            return at.logpmf(COUNTS), at.logcdf(1)
        return at.logpdf(COUNTS), at.logcdf(2)

    assert_likelihood(plain, lambda *x: terms(*x)[0].sum(), k=0.4, **widths)
    limited = problem_of({"time": TIME, "S": [*COUNTS[:3], "<2"]}, noise=noise)
    assert_likelihood(limited, lambda *x: terms(*x)[0][:3].sum() + terms(*x)[1][3], k=0.4, **widths)


def test_trials_from_a_column():
    trials = np.array([12, 10, 20, 3])
    data = {"time": TIME, "y": COUNTS, "tested": trials}
    problem = problem_of(data, observe={"y": "n * S / 10"}, set={"n": "tested"}, noise=si.Binomial("tested"))
    assert_likelihood(problem, lambda k: stats.binom.logpmf(COUNTS, trials, left(k) / 10).sum(), k=0.4)


U, TIMES = np.repeat([1, 3], 4), np.tile(TIME, 2)


def made(k, time=TIMES, u=U):
    return 10 - left(k * u, time)


@pytest.mark.parametrize(
    ("relative_to", "reference", "sets"),
    [
        ("max", lambda k: made(k, 4), [0] * 4 + [1] * 4),
        ("series-max", lambda k: made(k, 4), [0] * 4 + [1] * 4),
        ("overall-max", lambda k: made(k).max(), [0] * 8),
        (1, lambda k: made(k, 1), [0] * 4 + [1] * 4),
        ({"dose": 1, "time": 2}, lambda k: made(k, 2, 1), [0] * 8),
        (0.7, lambda k: made(k, 0.7), []),
        ({"dose": 2, "time": 3}, lambda k: made(k, 3, 2), []),
    ],
)
@ENGINES
def test_the_simulation_is_divided_as_the_data_were(relative_to, reference, sets, engine):
    """The points of one of `sets` share a measured reference, and so its error."""
    data = {"time": TIMES, "dose": U, "y": made(0.3) / reference(0.3), "y_sd": 0.1}
    options = {"observe": {"y": "P"}, "set": {"u": "dose"}, "relative_to": {"y": relative_to}}

    def truth(k, *corrections):
        factor = np.array(corrections)[sets] if sets else 1
        return stats.norm.logpdf(data["y"], factor * made(k) / reference(k), 0.1).sum()

    corrections = dict([("correction_y", 1.1), ("correction_y_2", 0.8)][: len({*sets})])
    assert_likelihood(problem_of(data, engine=engine, **options), truth, k=0.5, **corrections)


def test_a_single_ratio_takes_the_error_of_its_control_and_no_parameter():
    problem = problem_of(
        {"time": TIMES, "u": U, "P": [2] * 4 + [6] * 4, "P_sd": 0.2}, relative_to={"P": {"u": 1}}
    )
    sd = 3 * np.hypot(0.2 / 2, 0.2 / 6)
    assert_likelihood(problem, lambda k: stats.norm.logpdf(3, made(k)[4:] / made(k)[:4], sd).sum(), k=0.5)


@pytest.mark.parametrize("sd", [0, None])
def test_a_reference_without_scatter_is_as_noisy_as_its_neighbour(sd):
    data = {"time": TIME, "P": [1, 2, 3, 4], "P_sd": [sd, 0.2, 0.9, 0.9]}

    def truth(k, correction):
        ratios = correction * made(k, TIME, 1) / made(k, 0.5, 1)
        return stats.norm.logpdf(data["P"], ratios, [0.1, 0.2, 0.9, 0.9]).sum()

    assert_likelihood(problem_of(data, relative_to=0.5), truth, k=0.5, correction_P=1.1)


def test_an_error_in_the_reference_alone_is_weighed_as_one_error_and_leaves_predictions_pure():
    time = np.arange(12) / 3
    values = np.append(1.2, left(0.5, time[1:], 1))
    data = {"time": time, "S": values / 1.2}
    relative, scaled = (
        si.fit(problem_of(data, **x), si.Multistart(2), seed=0, workers=1, progress=False)
        for x in ({"relative_to": 0}, {"scale_per": "observable"})
    )
    ends = [fit.intervals().loc["k", ["lower", "upper"]].tolist() for fit in (relative, scaled)]
    assert ends[0] == pytest.approx(ends[1], rel=1e-3) and ends[0][0] < ends[0][1]
    found = relative.predict([0, 2]).bands().iloc[:, 0]
    assert found.tolist() == pytest.approx([1, left(relative.best["k"], 2, 1)], rel=1e-5)


@ENGINES
def test_a_control_group_and_a_formulas_own_parameter_reach_the_reference(engine):
    data = {"time": TIMES, "line": np.repeat(["WT", "KO"], 4), "y": [1, 1, 1, 1, 0.5, 0.6, 0.7, 0.9]}
    options = {"observe": {"y": "P + b"}, "per": {"k": "line"}, "relative_to": "WT", "noise": "combined"}
    problem = problem_of(data, {"b": (0.1, 9)}, engine, **options)

    def ratio(b, k_ko, k_wt):
        return (made(k_ko, TIME, 1) + b) / (made(k_wt, TIME, 1) + b)

    def truth(*theta):
        m = ratio(*theta[:3])
        return stats.norm.logpdf(data["y"][4:], m, np.hypot(theta[3], theta[4] * m)).sum()

    assert_likelihood(problem, truth, b=2, k_KO=0.2, k_WT=0.5, sd_y=0.1, cv_y=0.2)
    theta = np.array([2, 0.2, 0.5])
    slopes = [(ratio(*theta + step) - ratio(*theta - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(problem.jacobian([*theta, 0.1, 0.2])[:, :3].T, slopes, 2e-4)


def test_raw_data_are_divided_too_with_their_sds_and_limits():
    data = {"time": TIME, "S": [800, 600, 400, "<200"], "S_sd": 40}
    problem = problem_of(data, relative_to="max")

    def truth(k, correction):
        at = stats.norm(correction * left(k) / left(k)[0], 0.05)
        return at.logpdf([1, 0.75, 0.5, 0])[:3].sum() + at.logcdf(0.25)[3]

    assert_likelihood(problem, truth, k=0.4, correction_S=0.9)


@pytest.mark.parametrize(("first", "sd", "divisor"), [(1.4, None, 1.4), (1.1, 0.01, 1.1), (1.3, 0.1, 1)])
def test_data_stand_as_they_are_only_if_noise_explains_their_reference(first, sd, divisor):
    values = first * left(0.5, TIME - 0.5, 1)
    problem = problem_of({"time": TIME, "S": values} | ({"S_sd": sd} if sd else {}), relative_to="max")
    assert problem.measured == pytest.approx(values / divisor)


@pytest.mark.parametrize("relative_to", [0, "series-max", {"u": 2}])
@ENGINES
def test_a_background_is_divided_with_the_signal(relative_to, engine):
    def ratio(k, *backgrounds):
        at = {"0": 0, "series-max": made(k, 4)}.get(str(relative_to), made(k, u=2))
        return (made(k) + np.repeat(backgrounds, 4)) / (at + np.repeat(backgrounds, 4))

    data = {"time": TIMES, "u": U, "gel": U, "P": ratio(0.3, 1, 2), "P_sd": 0.1}
    problem = problem_of(data, engine=engine, relative_to={"P": relative_to}, offset_per="gel")
    problem = problem.fix(list(problem.description.corrections))
    assert problem.space.priors[1] == si.LogUniform(1e-4, 1e4)
    assert_likelihood(
        problem,
        lambda *x: stats.norm.logpdf(data["P"], ratio(*x), 0.1).sum(),
        k=0.5,
        offset_P_1=2,
        offset_P_3=3,
    )


def test_the_time_of_a_reference_is_in_the_unit_of_its_table():
    problem = problem_of({"time (min)": [10, 70, 130], "S": [80, 40, 20]}, relative_to=10, time_unit="h")
    assert problem.measured.tolist() == [1, 0.5, 0.25]
    assert problem.predict([0.5, 1, 1]) == pytest.approx(left(0.5, np.arange(3), 1))


def test_tables_in_different_units_of_time_need_the_models():
    tables = [pd.DataFrame({f"time ({unit})": [time], "S": 5}) for unit, time in (("min", 60), ("h", 1))]
    with pytest.raises(si.Error, match=r"in min in the table 'table1' and in h in .*--time-unit"):
        problem_of(tables)
    assert problem_of(tables, time_unit="h").description.measurements["time"].tolist() == [1, 1]


@pytest.mark.parametrize("option", [{"per": {"k": "u"}}, {"scale_per": "u"}])
def test_a_column_of_labels_still_sets_the_constant_of_its_name(option):
    problem = problem_of({"time": TIMES, "u": U, "S": left(0.5 * U, TIMES)}, **option)
    assert list(problem.description.experiments) == ["u=1", "u=3"]
    assert problem.predict(problem.nominal) == pytest.approx(problem.measured)


@pytest.mark.parametrize(
    ("labels", "ids"),
    [
        (["p53+/+", "p53-/-"], ["k_p53_plus_plus", "k_p53_minus_minus"]),
        (["+", "-"], ["k_plus", "k_minus"]),
        (["TGF-\u03b1", "TGF\u03b21"], ["k_TGF_alpha", "k_TGF_beta_1"]),
        (["MCF 7", "MCF/7"], ["k_MCF_7", "k_MCF_7_2"]),
    ],
)
def test_an_id_shows_its_group_or_a_note_does(labels, ids):
    problem = problem_of({"time": TIMES, "line": np.repeat(labels, 4), "S": 1}, per={"k": "line"})
    assert {*problem.parameter_ids[:2]} == {*ids}
    assert ("k_MCF_7_2 is the k of 'MCF/7'" in problem.summary()) == ("MCF/7" in labels)


def test_each_group_has_its_own_dose_response():
    problem = problem_of({"u": TIMES, "line": np.repeat(["a", "b"], 4), "S": 1}, per={"k": "line"}, time=1)
    assert problem.description.measurements["series"].unique().tolist() == ["S, line a", "S, line b"]


def test_groups_that_differ_only_in_case_are_pointed_out():
    with pytest.warns(UserWarning, match="'HeLa' and 'Hela' are two groups"):
        problem_of({"time": TIMES, "line": np.repeat(["HeLa", "Hela"], 4), "S": 1}, per={"k": "line"})


@pytest.mark.parametrize(("values", "count"), [([8, 8, 1, 1], 4), ([8, 8, 1, "BLQ"], 3), ([9, 8, 1, 0], 2)])
def test_numbers_on_a_limit_were_clipped_unless_others_go_beyond_it(values, count):
    problem = problem_of({"time": TIME, "S": values}, limits=(1, 8))
    assert f"Data points: 4 ({count} censored)" in problem.summary()


def test_tables_have_options_of_their_own_and_share_parameters():
    model = si.Model.from_antimony("X' = u * piecewise(2, time >= 0, 1) - k * X; X = 0; u = 1; k = 1")
    table = pd.DataFrame({"time": TIME, "X": [1, 2, 2, 3]})
    tables = {
        "rested": si.Dataset(table, equilibrate=True),
        "fresh": si.Dataset(table, set={"u": 3}),
        "counted": si.Dataset(table, noise="poisson"),
    }

    def truth(k, sd):
        rise = (1 - np.exp(-k * TIME)) / k
        normal = stats.norm.logpdf(table["X"].to_numpy(), [1 / k + rise, 6 * rise], sd)
        return normal.sum() + stats.poisson.logpmf(table["X"], 2 * rise).sum()

    assert_likelihood(problem := si.Problem(model, tables, ["k"], rtol=1e-10), truth, k=0.7, sd_X=0.6)
    assert list(problem.description.observables) == ["X", "X_counted"]


def test_a_table_needs_only_the_columns_of_its_own_observables():
    tables = [pd.DataFrame({"time": TIME} | x) for x in ({"S": 2, "gel": 1}, {"P": "BLQ", "LOD": 3})]
    problem = problem_of(tables, scale_per={"S": "gel"}, limits={"P": "LOD"})
    assert "scale_S_1" in problem.parameter_ids and problem.measured.tolist() == [2] * 4 + [3] * 4
    with pytest.raises(si.Error, match="'gel' is not a column of the table 'table2'"):
        problem_of(tables, scale_per="gel", limits={"P": "LOD"})


def test_sheets_keep_their_gels_apart(tmp_path):
    with pd.ExcelWriter(book := tmp_path / "blots.xlsx", engine="openpyxl") as writer:
        for sheet, factor in (("may", 2), ("june", 300)):
            table = pd.DataFrame({"time": TIME, "S": factor * left(0.5), "gel": 1})
            table.to_excel(writer, sheet_name=sheet, index=False)
    problem = si.Problem(MODEL, book, ["k"], sheet=["may", "june"], scale_per="gel")
    assert problem.parameter_ids == ["k", "scale_S_1", "scale_S_june_1", "sd_S"]
    assert problem.nominal[1:3].tolist() == [2, 300]


@settings(max_examples=6, derandomize=True, deadline=None)
@given(order=st.permutations(range(8)), cut=st.integers(1, 7))
def test_neither_the_order_of_rows_nor_a_split_into_tables_changes_anything(order, cut):
    data = pd.DataFrame({"time": TIMES, "line": U, "S": [8, 6, 3, "<2", 5, "BLQ", 2, 0]}, dtype=object)
    options = {"per": {"k": "line"}, "limits": 1, "noise": "poisson"}
    shuffled, theta = data.iloc[order], {"k_1": 0.4, "k_3": 1.1}
    whole, split = problem_of(data, **options), problem_of([shuffled[:cut], shuffled[cut:]], **options)
    assert split.log_likelihood(theta) == pytest.approx(whole.log_likelihood(theta), rel=1e-8)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ({"S": [8, 6, 3, "BLQ"]}, {}, "row 3: 'S' is 'BLQ'.*--limit S="),
        ({"S": [8, 6, 3, "<1"]}, {"noise": "box-draper"}, "censored values, which Box-Draper"),
        ({"S": [8, 6, 3, "<0"]}, {"noise": "lognormal"}, "log scale"),
        ({}, {"limits": {"s": 1}}, "'s' is not measured.*Did you mean 'S'"),
        ({}, {"limits": (5, 1)}, "not below its upper"),
        ({"CENS": [0, 0, 0, 2]}, {}, "CENS that is not 0"),
        ({"CENS": [0, 0, 0, 1], "LIMIT": 5}, {}, "wrong side"),
        ({"CENS": [0, 0, 0, 1], "P": 1}, {}, "any column of values"),
        ({"S": [8, 6, 3.5, 1]}, {"noise": "poisson"}, "row 2: 'S' is 3.5.*whole numbers"),
        ({}, {"noise": si.Binomial(7)}, "more than its trials"),
        ({}, {"noise": "binomial"}, "needs its trials"),
        ({}, {"noise": "poisson", "relative_to": "max"}, "holds counts"),
        ({}, {"relative_to": "maximum"}, "Did you mean"),
        ({}, {"relative_to": {"S": {"dose": 0}}}, "'dose' is not the time, or a column"),
        ({"S": [0, 6, 3, 1]}, {"relative_to": 0.5}, "cannot be divided"),
        (
            {"time": [1, 2, 1, 2], "u": [1, 1, 2, 2], "S": [1.1, 0.5, 0.9, 0.2]},
            {"relative_to": "max"},
            "series-max",
        ),
        ({"S": [">9", 6, 3, 1]}, {"relative_to": "max"}, "'>9', so its maximum is not known"),
        ({"u": 1}, {"relative_to": {"u": 0}}, "--relative-to S=u=0"),
        ({"line": "a"}, {"per": {"K": "line"}}, "Did you mean 'k'"),
        ({"line": ["a", "a", "", "b"]}, {"per": {"k": "line"}}, "'line' is blank"),
        ({"gel": ["a", "a", "", "b"]}, {"offset_per": "gel"}, "no 'gel' beside it"),
        ({"u": [2, None, None, None]}, {}, "row 1: 'u' is ''"),
        ({"u": [1, 1, "ctrl", "ctrl"]}, {}, "'ctrl', which is not a number"),
        ({}, {"set": {"u": np.nan}}, "'u' is set to nan"),
    ],
)
def test_what_cannot_be_read_is_named(data, options, words):
    with pytest.raises(si.Error, match=words):
        table = pd.DataFrame({"time": TIME, "S": [8, 6, 3, 1]} | data)
        si.Problem.from_description(describe(MODEL, table, ["k"], **options))
