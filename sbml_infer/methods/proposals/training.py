"""Fits a flow to points, by Adam in the eigenbasis of each layer's gradients (SOAP: Vyas et al. 2024)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.method import Spread
from sbml_infer.methods.proposals.conditionals import LESSON, UNITS, Layers, lessons, run
from sbml_infer.methods.proposals.flow import Flow, inputs_of_each

STEPS, BATCH = 150, 256  # of a stint
STINT_SECONDS = 0.017  # for each coordinate, roughly
FEWEST_IN_PART = 7  # coordinates, beside whose arrays the overhead of each NumPy call is small
RATE = 0.012
MATURE, SLOWEST = (
    600,
    0.3,
)  # steps after which the gradients' noise is the limit, so the rate falls to this share
SHARP = 15.0  # logistics narrower than one over this learn more slowly, or a step would throw them off
SPARSITY = 0.2  # the pull towards 0 on all weights that lead from one of 40 coordinates into a network
FIRM = 0.03  # the size of such weights at which the pull has halved, so that it spares the links that matter
SURPRISE = 3.0  # the most by which a point's log weight changes its importance
EARLY_TURNS = (1, 4, 10, 25, 50)  # steps at which the bases are renewed, and then every hundredth


@dataclass(frozen=True)
class Momentum:
    """What the optimiser remembers of one layer. The two moments are in the bases."""

    mean: np.ndarray
    square: np.ndarray
    row_scatter: np.ndarray
    column_scatter: np.ndarray
    row_basis: np.ndarray
    column_basis: np.ndarray

    @classmethod
    def none(cls, layer: np.ndarray) -> Momentum:
        rows, columns = (np.tile(np.eye(n, dtype=np.float32), (len(layer), 1, 1)) for n in layer.shape[1:])
        zeros = np.zeros(layer.shape, np.float32)
        return cls(zeros, zeros, 0 * rows, 0 * columns, rows, columns)

    def after(self, gradient: np.ndarray, step: int) -> Momentum:
        mean, _, row_scatter, column_scatter, rows, columns = vars(self).values()
        if step % 3 == 1:
            row_scatter = 0.95 * row_scatter + gradient @ gradient.mT
            column_scatter = 0.95 * column_scatter + gradient.mT @ gradient
        if step in EARLY_TURNS or step % 100 == 0:
            plain = rows @ mean @ columns.mT
            rows, columns = (
                np.linalg.eigh(x.astype(float))[1].astype(np.float32) for x in (row_scatter, column_scatter)
            )
            mean = rows.mT @ plain @ columns
        turned = rows.mT @ gradient @ columns
        square = 0.98 * self.square + 0.02 * turned * turned + 1e-14
        return Momentum(0.9 * mean + 0.1 * turned, square, row_scatter, column_scatter, rows, columns)

    def direction(self, step: int) -> np.ndarray:
        scaled = self.mean * (1 - 0.98**step) ** 0.5 / np.sqrt(self.square)
        return self.row_basis @ scaled.clip(-1, 1) @ self.column_basis.mT


@dataclass(frozen=True)
class Part:
    """The networks of some successive coordinates, which are trained apart from the others."""

    first: int
    last: int
    momenta: tuple[Momentum, ...]

    def of(self, layers: Layers) -> Layers:
        """Views of its own weights, without the links from later coordinates."""
        first, second, third = (layer[self.first : self.last + 1] for layer in layers)
        return first[:, : 1 + 2 * self.last], second, third


@dataclass(frozen=True)
class Trainer:
    flow: Flow
    parts: tuple[Part, ...]
    steps: int = 0

    @classmethod
    def of(cls, flow: Flow) -> Trainer:
        size = len(flow.order)
        count = 1 << int(np.log2(max(size / FEWEST_IN_PART, 1)))
        parts = [Part(int(x[0]), int(x[-1]), ()) for x in np.array_split(np.arange(size), count)]
        return cls(
            flow, tuple(replace(x, momenta=tuple(map(Momentum.none, x.of(flow.layers)))) for x in parts)
        )

    def trained(
        self, position: Floats, log_density: Floats, rng: np.random.Generator, spread: Spread
    ) -> Trainer:
        """After `STEPS` more, on points with the target's `log_density`, which may lack a constant.

        Points at which the flow falls short of the target count for more. That thins the tail of the
        importance weights, in which chains would stick. Each part takes on an equal share of the shortfall,
        or together they would overshoot.
        """
        rows = rng.permutation(len(position))[: STEPS * BATCH]
        position, wanted = position[rows], [None] * len(self.parts)
        if self.steps:  # an untrained flow falls short everywhere
            blocks = [(self.flow, x) for x in np.array_split(position, 2 * len(self.parts))]
            now = np.concatenate(spread(_log_conditionals, blocks), axis=1)
            shortfall = (log_density[rows] - now.sum(axis=0)) / len(self.parts)
            wanted = [shortfall + now[x.first : x.last + 1].sum(axis=0) for x in self.parts]
        jobs = [
            (self.flow, part, self.steps, position, own, generator)
            for part, own, generator in zip(self.parts, wanted, rng.spawn(len(wanted)), strict=True)
        ]
        parts, weights = zip(*spread(_trained, jobs), strict=True)
        first, second, third = (np.zeros_like(layer) for layer in self.flow.layers)
        for part, own in zip(parts, weights, strict=True):
            for layer, values in zip(part.of((first, second, third)), own, strict=True):
                layer[...] = values
        return Trainer(replace(self.flow, layers=(first, second, third)), parts, self.steps + STEPS)


def _log_conditionals(_: object, job: tuple[Flow, Floats]) -> Floats:
    flow, position = job
    return flow.log_conditionals(position)[flow.order]


def _trained(
    _: object, job: tuple[Flow, Part, int, Floats, Floats | None, np.random.Generator]
) -> tuple[Part, Layers]:
    """`wanted` is the log density of the part's coordinates with its share of the shortfall mended."""
    flow, part, before, position, wanted, rng = job
    first, second, third = layers = tuple(layer.astype(np.float32) for layer in part.of(flow.layers))
    allowed = inputs_of_each(part.last + 1)[part.first :].astype(np.float32)
    position, momenta = flow.columns(position)[: part.last + 1].T.copy(), part.momenta
    parts, sparsity = len(flow.order) / len(first), SPARSITY * min(len(flow.order) / 40, 1.2) ** 2
    for done, batch in enumerate(rng.integers(len(position), size=(STEPS, BATCH))):
        lesson = Lesson(flow, (first, second, third), position[batch].T)
        surprise = np.zeros(BATCH) if wanted is None else parts * (wanted[batch] - lesson.log_density)
        surprise = (surprise - np.sort(surprise)[BATCH // 2]).clip(-SURPRISE, SURPRISE)
        of_first, *others = lesson.gradients(((1 + surprise - surprise.mean()) / BATCH).astype(np.float32))

        step = before + done + 1
        pace = (
            np.clip(MATURE / (before + 1), SLOWEST, 1) * min(1, step / 30) * min(1, 2.03 - 2 * done / STEPS)
        )
        rate = RATE * pace * np.minimum(SHARP / lesson.sharpness, 1)[:, None, None]
        gradients = of_first * allowed, *others
        momenta = tuple(old.after(new, step) for old, new in zip(momenta, gradients, strict=True))
        for layer, momentum in zip(layers, momenta, strict=True):
            layer += rate * momentum.direction(step)
        first *= allowed
        if step % 4 == 0:
            _shrink(first[:, 1:], 4 * rate * sparsity * min(0.2 + step / MATURE, 1))
    return replace(part, momenta=momenta), (first, second, third)


class Lesson:
    """What points teach the `layers` of the last few coordinates among their `columns`."""

    def __init__(self, flow: Flow, layers: Layers, columns: Floats) -> None:
        size, features = layers[0].shape[:2]
        rows, start = size * sum(LESSON), len(columns) - size
        made = run(lessons, columns, rows + features, flow.marks, flow.slopes, layers, start)
        *self._parts, log_density, sharpness = np.split(
            made[:rows].reshape(size, sum(LESSON), -1), np.cumsum(LESSON)[:-1], axis=1
        )
        self._features = made[rows:]
        self.log_density, self.sharpness = log_density.sum(axis=(0, 1)), sharpness.mean(axis=(1, 2))

    def gradients(self, importance: np.ndarray) -> Layers:
        """Of the sum of the log densities, each times its `importance`."""
        by_first, by_outer, inner, outer = self._parts
        return (
            (self._features * importance) @ by_first.mT,
            (inner * importance) @ by_outer.mT,
            (outer * importance) @ by_first[:, UNITS:].mT,
        )


def _shrink(weights: np.ndarray, amount: np.ndarray) -> None:
    """The group lasso, in place. Most parameters depend on few others, and spare links only fit noise."""
    squares = np.einsum("dfu,dfu->df", weights, weights) / weights.shape[2]
    size = np.sqrt((squares[:, ::2] + squares[:, 1::2]) / 2) + 1e-9
    weights *= np.maximum(1 - amount[:, 0] / size / (1 + size / FIRM), 1e-3).repeat(2, axis=1)[..., None]
