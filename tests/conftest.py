import pytest

from sbml_infer.runs import driver


def pytest_addoption(parser):
    parser.addoption("--seed-shift", type=int, default=0, help="Give every run other random numbers.")


@pytest.fixture(autouse=True, scope="session")
def shifted_seeds(request):
    """A statistical test must pass at its stated rate on any seed, not only on its own."""
    shift, generator = request.config.getoption("--seed-shift"), driver._Course._generator
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver._Course, "_generator", lambda self, step: generator(self, step + (shift << 24)))
        yield
