"""Least-squares targets with known answers."""

import numpy as np

import sbml_infer as si
from sbml_infer.problem.likelihood import Linearization
from sbml_infer.problem.space import Parameter, Space


class Curve:
    """Normal noise of known SD around `predict(theta)`, which takes rows and complex numbers."""

    def __init__(self, predict, measured, sd, **priors):
        self.predict, self.measured, self.sd = predict, np.asarray(measured, float), sd
        self.space = Space(
            [
                Parameter(name, prior, float(prior.quantile(np.array(0.3))), prior.logarithmic)
                for name, prior in priors.items()
            ]
        )

    def log_likelihood(self, theta, measured=None):
        residuals = ((self.measured if measured is None else measured) - self.predict(theta)) / self.sd
        return -0.5 * (residuals**2 + np.log(2 * np.pi * self.sd**2)).sum(axis=-1)

    def linearize(self, theta, measured=None):
        residuals = ((self.measured if measured is None else measured) - self.predict(theta)) / self.sd
        steps = 1e-30j * np.eye(theta.shape[1])
        jacobian = np.stack([self.predict(theta + step).imag * 1e30 for step in steps], axis=-1) / self.sd
        return Linearization(
            theta,
            self.log_likelihood(theta, measured),
            np.einsum("rp,rpi->ri", residuals, jacobian),
            jacobian.transpose(0, 2, 1) @ jacobian,
        )

    def generate(self, theta, rng, noise):
        data = self.predict(theta)
        data = data + noise * self.sd * rng.normal(size=data.shape)
        return data, (data - self.measured) / self.sd


TIMES = np.linspace(0, 4, 12)
DESIGN = np.column_stack([np.ones_like(TIMES), TIMES, TIMES**2])


def polynomial(seed=0, terms=3, truth=(1.0, -2.0, 0.5), sd=0.3, **priors):
    measured = DESIGN @ truth + sd * np.random.default_rng(seed).normal(size=len(TIMES))
    priors = {name: si.Uniform(-20, 20) for name in "abc"[:terms]} | priors
    return Curve(lambda theta: theta @ DESIGN[:, :terms].T, measured, sd, **priors)


def least_squares(target):
    """The estimate and covariance of a `polynomial`."""
    design = DESIGN[:, : len(target.space)]
    covariance = np.linalg.inv(design.T @ design) * target.sd**2
    return covariance @ design.T @ target.measured / target.sd**2, covariance


def wave(highest=20.0):
    """A frequency of 7.3 and an amplitude of 2, among dozens of local optima."""
    times = np.linspace(0, 6, 60)

    def predict(theta):
        return theta[:, 1:2] * np.sin(theta[:, :1] * times)

    measured = predict(np.array([[7.3, 2.0]]))[0]
    return Curve(predict, measured, 0.2, frequency=si.Uniform(0.1, highest), amplitude=si.LogUniform(0.1, 10))


def decay(rate, **priors):
    """exp(-rate(theta) t), with a rate of 0.6 in the data."""
    return Curve(lambda theta: np.exp(-rate(*theta.T)[:, None] * TIMES), np.exp(-0.6 * TIMES), 0.02, **priors)
