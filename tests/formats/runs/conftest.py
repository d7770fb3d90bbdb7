from tests.runs.conftest import ctrl_c_is_heard, no_report, problem, rivals, save_every_step  # noqa: F401
