"""The filter against filterpy's, and against exact posteriors. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from filterpy.kalman import KalmanFilter, MerweScaledSigmaPoints, UnscentedKalmanFilter
from scipy.linalg import expm

import sbml_infer as si
from sbml_infer.cli import main
from tests.runs.cases import DATA, MODEL, content, decay

TIMES = np.arange(1, 16) * 0.5
both_engines = pytest.mark.parametrize(
    "engine", ["batch", pytest.param("roadrunner", marks=pytest.mark.slow)]
)


def filtered(problem, **settings):
    return si.sample(problem, si.UnscentedKalman(**settings), seed=1, workers=1, progress=False)


def assert_course(posterior, state, prefix, means, covariances, index, times=TIMES, error=2e-3):
    course = posterior.courses.xs(state, level="state").droplevel(0).loc[times]
    sd = np.sqrt(covariances[:, index, index])
    assert np.abs((course[f"{prefix}mean"] - means[:, index]) / sd).max() < error
    assert course[f"{prefix}sd"].to_numpy() == pytest.approx(sd, rel=error)


def exactly(rates, variances, time):
    """The transition and its noise. Van Loan's exponential overflows on stiff rates, but this one cannot."""
    size, one = len(rates), np.eye(len(rates))
    lyapunov = np.zeros((size**2 + 1, size**2 + 1))
    lyapunov[:-1] = np.column_stack([np.kron(rates, one) + np.kron(one, rates), np.diag(variances).ravel()])
    return expm(rates * time), expm(lyapunov * time)[:-1, -1].reshape(size, size)


def assert_linear(posterior, data, times, steps, error=2e-3):
    """Against filterpy's linear filter of u, x and y, with a transition and its noise for each step."""
    exact, (moves, noises) = KalmanFilter(3, 1), zip(*steps, strict=True)
    exact.x, exact.P = np.array([0.5, 1, 0]), np.diag([1.0, 4, 0])
    exact.H, exact.R = np.array([[0, 0, 1.0]]), 0.04
    noises = [x + np.diag([0, 1e-12, 1e-12]) for x in noises]
    forward = exact.batch_filter(data, Fs=moves, Qs=noises)[:2]
    smoothed = exact.rts_smoother(*forward, moves, noises)[:2]
    for index, state in enumerate("xy", 1):
        assert_course(posterior, state, "filtered ", *forward, index, times, error)
        assert_course(posterior, state, "", *smoothed, index, times, error)
    return exact


def linear(model, times, data, **settings):
    table = pd.DataFrame(
        {"time": times, "y": data, "y_sd": 0.2} | dict.fromkeys(settings.get("experiments", ()), "a")
    )
    model = si.Model.from_antimony(f"{model}; x = 1; y = 0; u = 1")
    return si.Problem(model, table, {"u": si.Normal(0.5, 1), "x": si.Normal(1, 2)}, **settings)


@both_engines
@pytest.mark.parametrize(("noise", "passes"), [(0.0, 40), (0.3, 1), (0.3, 40)])
def test_a_linear_model_gets_the_exact_filter_and_smoother(engine, noise, passes):
    rates = np.array([[0, 0, 0], [1, -0.5, 0], [0, 0.5, -0.2]])
    data = np.array([expm(rates * t)[2] @ [1, 2, 0] for t in TIMES]) + np.random.default_rng(0).normal(
        0, 0.2, 15
    )
    problem = linear("x' = u - 0.5 * x; y' = 0.5 * x - 0.2 * y", TIMES, data, engine=engine)
    posterior = filtered(problem, process_noise=noise, passes=passes)
    exact = assert_linear(posterior, data, TIMES, [exactly(rates, [0, noise**2, noise**2], 0.5)] * 15)
    assert posterior.best["u"] == pytest.approx(exact.x[0], abs=1e-4)
    assert posterior.draws["u"].std() == pytest.approx(exact.P[0, 0] ** 0.5, rel=4 / np.sqrt(2 * 2000))
    assert "APPROXIMATION" in posterior.summary() and posterior.converged


GAPS = np.array([0.3, 0.7, 0.01, 2, 0.2, 3, 100])


@both_engines
@pytest.mark.parametrize(
    ("relaxing", "turning"), [(2, 0), (1e5, 0), (0.1, 3)], ids=["fast", "stiff", "ringing"]
)
def test_process_noise_acts_all_through_a_gap_in_one_stride(engine, relaxing, turning):
    rates = np.array([[0, 0, 0], [relaxing, -relaxing, -turning], [0, 1, -0.3]])
    times, noise, data = GAPS.cumsum(), relaxing**0.5, np.random.default_rng(0).normal(1, 0.5, len(GAPS))
    problem = linear(
        f"x' = {relaxing} * (u - x) - {turning} * y; y' = x - 0.3 * y", times, data, engine=engine
    )
    posterior = filtered(problem, process_noise={"x": noise}, passes=1)
    assert_linear(posterior, data, times, [exactly(rates, [0, noise**2, 0], gap) for gap in GAPS])
    assert posterior.run.evaluations < 1.3 * filtered(problem, passes=1).run.evaluations


@both_engines
@pytest.mark.parametrize(
    ("model", "experiment", "rate", "kept"),
    [
        ("k := 1 + sin(2 * pi * time)", None, lambda t: 1 + np.sin(2 * np.pi * t), 1),
        ("k = 0.1; at time > 2.5: k = 20", None, lambda t: 20 if t > 2.5 else 0.1, 1),
        ("k = 0.1; at time > 2.5: x = x / 5", None, lambda t: 0.1, 0.2),
        ("k = 0.1", {2.5: {"x": "x / 5", "k": 3}}, lambda t: 3 if t > 2.5 else 0.1, 0.2),
    ],
    ids=["rhythm", "switch", "event", "dose"],
)
def test_process_noise_follows_what_changes_within_a_gap(engine, model, experiment, rate, kept):
    times, data, steps = np.arange(1.0, 6), np.random.default_rng(0).normal(1, 0.5, 5), []
    for end in times:
        move, noise = np.eye(3), np.zeros((3, 3))
        for t in end - 1 + (np.arange(100) + 0.5) / 100:
            rates = np.array([[0, 0, 0], [1, -rate(t), 0], [0, 1, -0.3]])
            carry, added = exactly(rates, [0, 1, 0], 0.01)
            carry[:, 1] *= kept if 2.5 < t < 2.51 else 1
            move, noise = carry @ move, carry @ noise @ carry.T + added
        steps.append((move, noise))
    settings = {"experiments": {"arm": {"a": si.Experiment(at=experiment)}}} if experiment else {}
    problem = linear(f"x' = u - k * x; y' = x - 0.3 * y; {model}", times, data, engine=engine, **settings)
    assert_linear(filtered(problem, process_noise={"x": 1}, passes=1), data, times, steps, 0.02)


@both_engines
@pytest.mark.parametrize(("noise", "cuts", "width", "error"), [(0.0, 1, 0.4, 2e-3), (0.1, 25, 0.1, 0.05)])
def test_a_nonlinear_model_gets_what_filterpy_gives(engine, noise, cuts, width, error):
    """Without process noise the two are one algorithm. filterpy's comes in lumps, so it needs many short
    steps. Each draws new sigma points, which is another approximation if the prior is wide."""

    def grown(x, rate, time):
        return 10 / (1 + (10 / x - 1) * np.exp(-rate * time))

    data = grown(1, 0.9, TIMES) ** 2 / 10 + np.random.default_rng(0).normal(0, 0.2, 15)
    model = si.Model.from_antimony("x' = r * x * (1 - x / 10); x = 1; r = 1; y := x^2 / 10")
    table = pd.DataFrame({"time": TIMES, "y": data, "y_sd": 0.2})
    problem = si.Problem(model, table, {"r": si.LogNormal(0, width), "x": si.Normal(1, 0.1)}, engine=engine)
    posterior = filtered(problem, process_noise={"x": noise}, passes=1)

    points = MerweScaledSigmaPoints(3, alpha=1, beta=2, kappa=0)
    peer = UnscentedKalmanFilter(
        3,
        1,
        0.5 / cuts,
        lambda v: v[2:] ** 2 / 10,
        lambda v, dt: np.array([*v[:2], grown(v[2], np.exp(v[0]), dt)]),
        points,
    )
    peer.x, peer.P = (
        np.array([0.0, 1, 1]),
        np.array([[width**2, 0, 0], [0, 0.01, 0.01], [0, 0.01, 0.01 + 1e-12]]),
    )
    peer.Q, peer.R = np.diag([0, 0, noise**2 * 0.5 / cuts]), 0.04
    steps = []
    for value in data:
        for cut in range(1, cuts + 1):
            peer.predict()
            if cut == cuts:
                peer.sigmas_f = points.sigma_points(peer.x, peer.P)  # it would keep those without the noise
                peer.update(value)
            steps.append((peer.x.copy(), peer.P.copy()))
    forward = [np.array(x) for x in zip(*steps, strict=True)]
    for prefix, found in ("filtered ", forward), ("", peer.rts_smoother(*forward)[:2]):
        assert_course(posterior, "x", prefix, *(x[cuts - 1 :: cuts] for x in found), 2, error=error)
    assert np.log(posterior.best["r"]) == pytest.approx(peer.x[0], abs=error * peer.P[0, 0] ** 0.5)


def test_doses_scales_and_unknown_noise_give_the_posterior_of_a_fit():
    """With this many points the posterior is normal, around the best fit."""
    times, rng = np.linspace(0.1, 6, 30), np.random.default_rng(1)
    curves = {"plain": 2 * np.exp(-times / 2), "dosed": (2 + (times > 3) * np.exp(1.5)) * np.exp(-times / 2)}
    table = pd.concat(
        pd.DataFrame({"arm": arm, "time": times, "y": 3 * x + rng.normal(0, 0.1, 30)})
        for arm, x in curves.items()
    )
    problem = si.Problem(
        si.Model.from_antimony(f"{MODEL}; y := s * A; s = 1"),
        table,
        {"k": si.LogUniform(0.05, 5), "s": si.LogUniform(0.1, 10)},
        experiments={"arm": {"plain": None, "dosed": si.Experiment(at={3: {"A": "A + 1"}})}},
    )
    posterior, fit = filtered(problem), si.fit(problem, si.Multistart(8), seed=1, progress=False).intervals()
    assert posterior.converged and len(fit) == 3
    assert (abs(posterior.draws.mean() - fit["estimate"]) < 0.5 * fit["sd"]).all()
    assert (posterior.draws.std() / fit["sd"]).between(0.85, 1.15).all()


def test_the_innovations_expose_a_wrong_model():
    times = np.linspace(0, 6, 40)
    table = pd.DataFrame({"time": times, "A": 2 * np.exp(-times / 2) + 0.2 * np.sin(2 * times), "A_sd": 0.05})
    posterior = filtered(decay(data=table))
    assert not posterior.converged and "innovations are not white" in posterior.summary()


@pytest.mark.parametrize(
    ("problem", "settings", "message"),
    [
        (lambda: decay("A' = -k * delay(A, 1); A = 2; k = 0.5"), {}, "a delay"),
        (lambda: si.Problem(si.Model.from_antimony(MODEL), DATA, ["k"], noise="laplace"), {}, "normal noise"),
        (decay, {"process_noise": {"B": 1}}, "'B'.*state"),
        (decay, {"process_noise": -1}, "process_noise=-1"),
        (decay, {"process_noise": 1e200}, "process_noise=1e"),
        (decay, {"process_noise": "much"}, "process_noise='much'"),
    ],
)
def test_what_it_cannot_filter_is_refused_by_name(problem, settings, message):
    with pytest.raises(si.Error, match=message):
        filtered(problem(), **settings)


@pytest.mark.slow
def test_the_command_stores_a_result_with_its_states(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "decay.ant").write_text(MODEL)
    DATA.to_csv("data.csv", index=False)
    command = "sample decay.ant data.csv --estimate k=0.05:5 --method kalman --process-noise A=0.05 --seed 1"
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--out", "run"])
    stored = si.load("run")
    again = filtered(stored.problem, process_noise={"A": 0.05})
    assert content(again, stored.problem) == content(stored, stored.problem)
    bands = stored.states().droplevel([0, 1])
    assert (2 * np.exp(-bands.index / 2)).to_series(bands.index).between(bands["lower"], bands["upper"]).all()
    assert "Innovations" in (tmp_path / "run" / "report.html").read_text()


def intermediate(points):
    """The scaled middle of a chain, whose two rates can trade places."""
    model = si.Model.from_antimony("species A = 10, B = 0; A -> B; k1 * A; B -> ; k2 * B; k1 = 1; k2 = 1")
    times, noise = np.linspace(0.5, 10, points), np.random.default_rng(2).lognormal(0, 0.1, points)
    data = {"time": times, "B": 48 * (np.exp(-0.3 * times) - np.exp(-0.8 * times)) * noise, "gel": "a"}
    return si.Problem(
        model, data, dict.fromkeys(["k1", "k2"], (0.01, 10)), scale_per="gel", noise="lognormal"
    )


def test_a_mode_that_the_filter_leaves_out_is_named():
    posterior = filtered(intermediate(30))
    assert not posterior.converged and "other values of k1, k2" in posterior.summary()


def test_passes_on_few_points_do_not_drift_to_the_prior():
    """The noise is 0.1. A filter that has lost the curve puts it at 1."""
    assert filtered(intermediate(8)).best["sd_B"] < 0.3


def test_noise_from_three_points_fails_the_checks():
    """Student's interval is then over twice the normal one, which weighting the draws does not show."""
    data = {"time": [2, 2, 2], "A": [0.7, 0.76, 0.72]}
    posterior = filtered(si.Problem(si.Model.from_antimony(MODEL), data, {"k": (0.01, 10)}))
    assert not posterior.converged and "so few points" in posterior.summary()
