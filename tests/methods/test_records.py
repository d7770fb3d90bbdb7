import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.methods.target import by_name
from tests.runs.cases import rivals, run_algorithm, subject_of


@pytest.fixture(scope="module")
def problems():
    return rivals()


@pytest.mark.parametrize(
    "name", ["multistart", "metropolis", "abc choice", "profiles", "bootstrap", "ratio bootstrap", "sobol"]
)
def test_a_record_names_the_points_on_which_it_rests_for_each_problem(problems, name):
    record = run_algorithm(name, problems, workers=1)
    subject = by_name(subject_of(name, problems))
    assert record.targets() == subject and record.support().keys() == subject.keys()
    for key, rows in record.support().items():
        assert rows.ndim == 2 and np.isfinite(subject[key].log_likelihood(rows)).all()
        if (best := record.calibration_if_any()) and best.problem is subject[key]:
            assert np.array_equal(rows[0], best.best)


def test_a_figure_can_import_the_fit_as_the_manual_of_the_first_release_does():
    from sbml_infer.fitting.result import Fit

    assert Fit is si.Fit
