"""From an engine's outputs to each measurement's prediction and noise, and to their derivatives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sbml_infer.arrays import Floats, Ints, Sums, group
from sbml_infer.errors import unknown
from sbml_infer.model.calculus import is_linear, jacobian
from sbml_infer.model.expression import ZERO, Evaluator, Expr, substitute, symbol, symbols
from sbml_infer.problem.binding import EFFECT, OUTPUT, PARAMETER, Binding, bind
from sbml_infer.problem.description import Description
from sbml_infer.problem.references import with_reference_points


class Pattern:
    """`owners[k, point]` is the parameter that a point's k-th derivative belongs to, or -1."""

    def __init__(self, owners: Ints, parameters: int) -> None:
        self.parameters = parameters
        entries = group(owners.ravel() + 1)[1:]
        self.owners = [i for i, own in enumerate(entries) if len(own)]
        self.by_owner = Sums([entries[i] for i in self.owners])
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
    # (rows, the pattern's parameters, the problem's). The pattern counts references as parameters too, and
    # these are the derivatives of both kinds.
    chain: Floats | None = None

    def dense(self) -> Floats:
        """(rows, points, parameters)"""
        rows, _, count = self.values.shape
        dense = np.zeros((rows, self.pattern.parameters, count))
        for points, columns, sums in self.pattern.blocks:
            dense[:, columns[:, None], points] = sums @ self.values.take(points, axis=2)
        return dense.swapaxes(1, 2) if self.chain is None else dense.swapaxes(1, 2) @ self.chain

    def gradient(self, slopes: Floats) -> Floats:
        """J' slopes alone, whose cost does not grow with the square of the parameters."""
        rows, slots, count = self.values.shape
        vector, terms = np.zeros((rows, self.pattern.parameters)), self.values * slopes[:, None]
        vector[:, self.pattern.owners] = self.pattern.by_owner(terms.reshape(rows, slots * count))
        return vector if self.chain is None else (vector[:, None] @ self.chain)[:, 0]

    def contract(self, slopes: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """J' slopes and J' diag(weights) J, for each row."""
        rows, size = len(self.values), self.pattern.parameters
        vector, matrix = np.zeros((rows, size)), np.zeros((rows, size, size))
        for points, columns, sums in self.pattern.blocks:
            block = sums @ self.values.take(points, axis=2)
            vector[:, columns] += (block @ slopes.take(points, axis=1)[:, :, None])[:, :, 0]
            weighted = block * weights.take(points, axis=1)[:, None]
            matrix[:, columns[:, None], columns] += weighted @ block.swapaxes(1, 2)
        if (chain := self.chain) is None:
            return vector, matrix
        return (vector[:, None] @ chain)[:, 0], chain.swapaxes(1, 2) @ matrix @ chain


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
        return {name: table.take(columns, axis=1) for name, columns in self._named}

    @cached_property
    def _named(self) -> list[tuple[str, Ints]]:
        return [(str(i), columns) for i, columns in enumerate(self.columns)]


class Formulas:
    """One formula for each point, evaluated on a table: [parameters | references | outputs | numbers].

    The numbers begin with any effects of individuals.
    """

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

    def outputs_read(self) -> tuple[Ints, Ints]:
        """For each point, how many outputs it reads, and the cell of the only one if it is linear in that."""
        counts, cells = np.zeros(self._size, np.int64), np.full(self._size, -1)
        for shape in self.shapes:
            is_output = self._is_output(shape.columns)
            counts[shape.points] = is_output.sum(axis=0)
            for slot, (columns, own) in enumerate(zip(shape.columns, is_output, strict=True)):
                if is_linear(shape.formula, {str(slot)}):
                    cells[shape.points[own]] = columns[own] - self._parameters
        return counts, np.where(counts == 1, cells, -1)

    def _is_output(self, columns: Ints) -> np.ndarray:
        return (columns >= self._parameters) & (columns < self._parameters + self._cells)


class MeasurementModel:
    def __init__(self, description: Description, whole: Binding | None = None) -> None:
        """`whole` is the binding of a problem that also estimates some of the fixed parameters."""
        self.points, self._parameters = len(description.measurements), len(description.parameters)
        # The points of the references follow the measurements, in the binding too.
        description, members = with_reference_points(description)
        self._description, self.binding = (
            description,
            whole.holding(description.fixed) if whole else bind(description),
        )
        self.references, self._members = list(members), list(members.values())
        self._position = {x: i for i, x in enumerate([*(p.id for p in description.parameters), *members])}
        self._cells = int(self.binding.task.offsets[-1]) * len(self.binding.task.outputs)
        self._effects = self.binding.task.effects
        self._known: dict[float, int] = {}
        measured, others = np.split(np.arange(len(description.measurements)), [self.points])
        self.prediction, self.noise = self._formulas(0, measured), self._formulas(1, measured)
        self.at_references = self._formulas(0, others) if members else None
        self._numbers = np.array(list(self._known), float)
        self.width = self._cells + self.points + len(self._position)  # how many numbers a row needs

    def table(self, theta: Floats, outputs: Floats, effects: Floats | float = 0.0) -> Floats:
        """What `prediction` and `noise` read. `outputs` are the values of a solution."""
        first, last = len(self._position), len(self._position) + self._cells
        table = np.empty((len(theta), (known := last + self._effects) + len(self._numbers)))
        table[:, : self._parameters], table[:, known:] = theta, self._numbers
        if self._effects:
            table[:, last:known] = effects
        table[:, first:last] = outputs.reshape(len(theta), self._cells)
        if self.at_references:
            values = self.at_references(table)
            table[:, self._parameters : first] = np.take_along_axis(values, self._peaks(values), 1)
        return table

    def moments(self, theta: Floats, outputs: Floats, effects: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """Each measurement's prediction and noise, as (rows, points)."""
        table = self.table(theta, outputs, effects)
        return self.prediction(table), self.noise(table)

    def reference_values(self, theta: Floats, outputs: Floats) -> dict[str, float]:
        """By name, for one row."""
        row = self.table(theta[None], outputs[None])[0]
        return {name: float(row[self._position[name]]) for name in self.references}

    def patterns(self, moved: Ints) -> list[Pattern]:
        """For `jacobians`. `moved[direction, experiment]` is the parameter that is moved there, or -1."""
        measured, others = np.split(moved[:, self.binding.experiment], [self.points], axis=1)
        patterns = [self.prediction.pattern(measured), self.noise.pattern(measured)]
        return [*patterns, self.at_references.pattern(others)] if self.at_references else patterns

    def jacobians(
        self, table: Floats, sensitivities: Floats, patterns: list[Pattern]
    ) -> tuple[Jacobian, Jacobian]:
        """Those of the predictions and of the noise."""
        chain = None
        if self.at_references:
            count, peaks = self._parameters, self._peaks(self.at_references(table))
            slopes = self.at_references.jacobian(table, sensitivities, patterns[2]).dense()[:, :, :count]
            identity = np.broadcast_to(np.eye(count), (len(table), count, count))
            chain = np.concatenate([identity, np.take_along_axis(slopes, peaks[:, :, None], 1)], axis=1)
        return (
            replace(self.prediction.jacobian(table, sensitivities, patterns[0]), chain=chain),
            replace(self.noise.jacobian(table, sensitivities, patterns[1]), chain=chain),
        )

    def _peaks(self, values: Floats) -> Ints:
        """(rows, references): the point at which each is largest."""
        return np.stack([own[values[:, own].argmax(axis=1)] for own in self._members], axis=1)

    def _formulas(self, which: int, rows: Ints) -> Formulas:
        """The formula (0) or the noise (1) of these rows of the description."""
        labels, observables = self._description.measurements["observable"].iloc[rows].factorize()
        alike: dict[Expr, list[tuple[Ints, Ints]]] = {}
        for observable, points in zip(observables, group(labels), strict=True):
            formula = self.binding.formulas[observable][which]
            names = symbols(formula)
            [shape] = substitute([formula], {symbol(name): symbol(str(i)) for i, name in enumerate(names)})
            columns = np.array([self._columns(name, rows[points]) for name in names], np.int64).reshape(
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
            return np.full(len(points), self._column_of(key))
        if kind == OUTPUT:
            return len(self._position) + self.binding.time[points] * len(self.binding.task.outputs) + int(key)
        if kind == EFFECT:
            each = self._effects // len(self.binding.individuals)
            return len(self._position) + self._cells + self.binding.individual[points] * each + int(key)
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
        first = len(self._position) + self._cells + self._effects
        return first + self._known.setdefault(float(override), len(self._known))
