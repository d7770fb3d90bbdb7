"""Our side, through `Problem`, on one thread."""

import time

import numpy as np

import sbml_infer as si

FEWEST, MOST = 32, 4096  # rows in a timed batch


def nearby_copies(problem, theta, copies):
    """Distinct points that cost what `theta` costs, so that all tools are timed on the same work."""
    rows = np.tile(theta, (copies, 1))
    return np.clip(
        rows * (1 + 1e-3 * np.random.default_rng(0).normal(size=rows.shape)), *problem.space.bounds
    )


def timed(function, *arguments):
    began = time.thread_time()
    return function(*arguments), time.thread_time() - began


class Ours:
    def __init__(self, path, engine):
        self.description, self.engine, self.problems = si.Problem.load(path).description, engine, {}

    def problem(self, rtol, atol):
        if (rtol, atol) not in self.problems:
            problem = si.Problem.from_description(self.description, self.engine, rtol, atol)
            problem.engine.threads = 1
            problem.log_likelihood(np.empty((0, len(problem.space))))
            self.problems[rtol, atol] = problem
        return self.problems[rtol, atol]

    def choice(self, rtol, atol):
        engine = self.problem(rtol, atol).engine
        return engine.name, engine.reason

    def run(self, theta, rtol, atol):
        """The log-likelihoods, and the seconds."""
        return timed(self.problem(rtol, atol).log_likelihood, theta)

    def one_by_one(self, theta, rtol, atol):
        problem = self.problem(rtol, atol)
        return timed(lambda: [problem.log_likelihood(row) for row in theta])

    def gradient(self, theta, rtol, atol):
        return timed(self.problem(rtol, atol).gradient, theta)

    def in_batches(self, method, theta, rtol, atol, seconds):
        """Seconds a row, in a batch that takes about `seconds`."""
        problem = self.problem(rtol, atol)
        function, fewest = getattr(problem, method), FEWEST if method == "log_likelihood" else 1
        rows = nearby_copies(
            problem, theta, -(-fewest // len(theta)) if problem.engine.name == "batch" else 1
        )
        spent = timed(function, rows)[1]
        if spent > 3 * seconds:
            return spent / len(rows)
        count = np.clip(len(rows) * seconds / spent, len(rows), MOST)
        rows = nearby_copies(problem, theta, int(count // len(theta)))
        return min(timed(function, rows)[1] for _ in range(2)) / len(rows)
