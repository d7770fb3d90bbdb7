"""From an engine's outputs to each measurement's prediction and noise, and to their derivatives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbml_infer.arrays import Floats, Ints, group
from sbml_infer.errors import unknown
from sbml_infer.model.calculus import jacobian
from sbml_infer.model.expression import ZERO, Evaluator, Expr, substitute, symbol, symbols
from sbml_infer.problem.binding import OUTPUT, PARAMETER, bind
from sbml_infer.problem.description import Description


class Pattern:
    """`owners[k, point]` is the parameter that a point's k-th derivative belongs to, or -1."""

    def __init__(self, owners: Ints, parameters: int) -> None:
        self.parameters = parameters
        self.blocks = []  # points with the same owners: (points, parameters, which derivatives sum to each)
        kinds, kind = np.unique(owners.T, axis=0, return_inverse=True)
        for own, points in zip(kinds, group(kind.ravel()), strict=True):
            if len(columns := np.unique(own[own >= 0])):
                self.blocks.append((points, columns, (columns[:, None] == own).astype(float)))


@dataclass(frozen=True)
class Jacobian:
    """Derivatives of many points, each of which depends on few of the parameters."""

    pattern: Pattern
    values: Floats  # (rows, k, points)

    def dense(self) -> Floats:
        """(rows, points, parameters)"""
        rows, _, count = self.values.shape
        dense = np.zeros((rows, self.pattern.parameters, count))
        for points, columns, sums in self.pattern.blocks:
            dense[:, columns[:, None], points] = sums @ self.values.take(points, axis=2)
        return dense.swapaxes(1, 2)

    def contract(self, slopes: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """J' slopes and J' diag(weights) J, for each row."""
        rows, size = len(self.values), self.pattern.parameters
        vector, matrix = np.zeros((rows, size)), np.zeros((rows, size, size))
        for points, columns, sums in self.pattern.blocks:
            block = sums @ self.values.take(points, axis=2)
            vector[:, columns] += (block @ slopes.take(points, axis=1)[:, :, None])[:, :, 0]
            weighted = block * weights.take(points, axis=1)[:, None]
            matrix[:, columns[:, None], columns] += weighted @ block.swapaxes(1, 2)
        return vector, matrix


@dataclass(frozen=True)
class Shape:
    """Points whose formulas differ only in their symbols, and so are computed together."""

    formula: Expr  # over the symbols "0", "1", ...
    points: Ints
    columns: Ints  # (symbols, points): where in the table each symbol's value stands

    @cached_property
    def value(self) -> Evaluator:
        return Evaluator([self.formula])

    @cached_property
    def slopes(self) -> Evaluator:
        count = len(self.columns)
        [row] = jacobian([self.formula], [symbol(str(i)) for i in range(count)])
        return Evaluator(row.get(i, ZERO) for i in range(count))

    def symbols(self, table: Floats) -> dict[str, Floats]:
        return {str(i): table.take(columns, axis=1) for i, columns in enumerate(self.columns)}


class Formulas:
    """One formula for each measurement, evaluated on a table: [parameters | outputs | numbers]."""

    def __init__(self, shapes: list[Shape], parameters: int, cells: int) -> None:
        self.shapes = shapes
        self._parameters, self._cells = parameters, cells
        self._size = sum(len(shape.points) for shape in shapes)
        self._slots = max(len(shape.columns) for shape in shapes)

    def __call__(self, table: Floats) -> Floats:
        """(rows, points)"""
        values = np.empty((len(table), self._size))
        for shape in self.shapes:
            points = shape.points if len(self.shapes) > 1 else slice(None)
            [values[:, points]] = shape.value(shape.symbols(table))
        return values

    def pattern(self, moved: Ints) -> Pattern:
        """`moved[direction, point]` is the parameter whose sensitivities that direction holds, or -1."""
        owners = np.full((self._slots + len(moved), self._size), -1)
        for shape in self.shapes:
            owners[: len(shape.columns), shape.points] = np.where(
                shape.columns < self._parameters, shape.columns, -1
            )
            points = shape.points[self._is_output(shape.columns).any(axis=0)]
            owners[self._slots :, points] = moved[:, points]
        return Pattern(owners, self._parameters)

    def jacobian(self, table: Floats, sensitivities: Floats, pattern: Pattern) -> Jacobian:
        """`sensitivities` of the outputs are (rows, directions, cells)."""
        values = np.zeros((len(table), self._slots + sensitivities.shape[1], self._size))
        for shape in self.shapes:
            points = shape.points if len(self.shapes) > 1 else slice(None)
            for slot, slope in enumerate(shape.slopes(shape.symbols(table))):
                columns = shape.columns[slot]
                if (is_output := self._is_output(columns)).any():
                    inner = sensitivities.take(columns - self._parameters, axis=2, mode="clip")
                    # An infinite slope, as of sqrt at 0, does not count where nothing moves.
                    np.multiply(inner, np.atleast_2d(slope * is_output)[:, None], out=inner, where=inner != 0)
                    values[:, self._slots :, points] += inner
                values[:, slot, points] = np.where(columns < self._parameters, slope, 0)
        return Jacobian(pattern, values)

    def _is_output(self, columns: Ints) -> np.ndarray:
        return (columns >= self._parameters) & (columns < self._parameters + self._cells)


class MeasurementModel:
    def __init__(self, description: Description) -> None:
        self._description, self.binding = description, bind(description)
        self._position = {p.id: i for i, p in enumerate(description.parameters)}
        self._cells = int(self.binding.task.offsets[-1]) * len(self.binding.task.outputs)
        self._known: dict[float, int] = {}
        self.prediction, self.noise = self._formulas(0), self._formulas(1)
        self._numbers = np.array(list(self._known), float)
        self.points = len(description.measurements)
        self.width = self._cells + self.points + len(self._position)  # how many numbers a row needs

    def table(self, theta: Floats, outputs: Floats) -> Floats:
        """What `prediction` and `noise` read. `outputs` are the values of a solution."""
        numbers = self._numbers[None].repeat(len(theta), axis=0)
        return np.concatenate([theta, outputs.reshape(len(theta), self._cells), numbers], axis=1)

    def moments(self, theta: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        """Each measurement's prediction and noise, as (rows, points)."""
        table = self.table(theta, outputs)
        return self.prediction(table), self.noise(table)

    def _formulas(self, which: int) -> Formulas:
        labels, observables = self._description.measurements["observable"].factorize()
        alike: dict[Expr, list[tuple[Ints, Ints]]] = {}
        for observable, points in zip(observables, group(labels), strict=True):
            formula = self.binding.formulas[observable][which]
            names = symbols(formula)
            [shape] = substitute([formula], {symbol(name): symbol(str(i)) for i, name in enumerate(names)})
            columns = np.array([self._columns(name, points) for name in names], np.int64).reshape(
                -1, len(points)
            )
            alike.setdefault(shape, []).append((points, columns))
        shapes = []
        for shape, parts in alike.items():
            points, columns = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
            order = np.argsort(points)
            shapes.append(Shape(shape, points[order], np.ascontiguousarray(columns[:, order])))
        return Formulas(shapes, len(self._position), self._cells)

    def _columns(self, name: str, points: Ints) -> Ints:
        kind, key = name[0], name[1:]
        if kind == PARAMETER:
            return np.full(len(points), self._position[key])
        if kind == OUTPUT:
            return len(self._position) + self.binding.time[points] * len(self.binding.task.outputs) + int(key)
        labels, cells = (
            self._description.measurements[f"override_{key}"].iloc[points].factorize(use_na_sentinel=False)
        )
        return np.array([self._column_of(cell) for cell in cells])[labels]

    def _column_of(self, override: str | float) -> int:
        if isinstance(override, str):
            if override in self._position:
                return self._position[override]
            if override not in self._description.fixed:
                raise unknown(override, self._description.given_ids, "a parameter of the problem")
            override = self._description.fixed[override]
        return len(self._position) + self._cells + self._known.setdefault(float(override), len(self._known))
