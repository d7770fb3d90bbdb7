"""The arithmetic of the flow, as generated code with one point in each lane.

Given the coordinates before it, each coordinate follows a mixture of logistic distributions, cut off at its
bounds. A linear regression places the mixture, and a small network of its own corrects it.
The number of coordinates is an argument, so a job is compiled once for all flows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.engines.batch import machine
from sbml_infer.engines.batch.ir import INTEGER, POINTER, SCALAR, Array, Code, Value
from sbml_infer.engines.batch.vector_math import exp, log

UNITS = 12  # in each of a network's two hidden layers
LOGISTICS = 5
OUTPUTS = 3 * LOGISTICS  # the log weight, the location and the log width of each logistic
SUMS = 12  # that the registers of any processor hold at once
FAR = 1e6  # stands for the distance to an infinite bound
TAIL = 30.0  # widths beyond which a logistic's tail is exponential, to within rounding

# (coordinates, inputs, outputs). The first also has direct links from the features to the outputs.
Layers = tuple[np.ndarray, np.ndarray, np.ndarray]
Index = int | Value


class Marks(NamedTuple):
    """What is fixed about a coordinate."""

    mean: Any
    sd: Any
    knee: Any  # where the second feature turns from an exponential into a line
    knee_width: Any
    unit: Any  # the SD that the regression leaves
    lower: Any
    upper: Any


class Block:
    """Writes the code for one vector of points. A job reads rows of `given`, and writes rows of `made`."""

    def __init__(self, code: Code, arguments: dict[str, Value], block: Index) -> None:
        self.code, self._arguments, self._block = code, arguments, block
        self.size, self.start, self.stop = (arguments[x] for x in ("size", "start", "stop"))
        self._centred = Array(arguments["scratch"], code.VECTOR)
        self.features = self._centred + self.size  # a constant, and two for each coordinate
        self.features[0] = 1.0

    def given(self, row: Index) -> Value:
        return self._row("given", self.code.VECTOR, row).get()

    def make(self, row: Index, values: Sequence[Value], single: bool = False) -> None:
        type = f"<{self.code.lanes} x float>" if single else self.code.VECTOR
        for offset, value in enumerate(values):
            self._row("made", type, row + offset).set(value.cast("fptrunc", type) if single else value)

    def marks(self, i: Index) -> Marks:
        numbers = self._numbers("marks") + i * len(Marks._fields)
        return Marks(*(self.code.value(numbers[k]) for k in range(len(Marks._fields))))

    def note(self, i: Index, value: Value) -> None:
        """Rates add up in the model's units, so the second feature of a value undoes a logarithm."""
        marks = self.marks(i)
        self._centred[i] = centred = value - marks.mean
        past_knee = (value - marks.knee) / marks.knee_width
        self.features[2 * i + 1] = _clip(centred / marks.sd, -8, 8)
        self.features[2 * i + 2] = 3 * (exp(_clip(past_knee, -TAIL, 0)) + _clip(past_knee, 0, 3)) - 0.7

    def line(self, i: Index) -> Value:
        """Where the regression puts a coordinate."""
        slopes = self._numbers("slopes") + i * self.size
        return self.marks(i).mean + _products(slopes, self._centred, i, 1, (1, 1))[0]

    def layer(self, name: str, i: Index, size: Index) -> Array:
        return self._numbers(name) + (i - self.start) * size

    def _numbers(self, name: str) -> Array:
        return Array(self._arguments[name], SCALAR)

    def _row(self, name: str, type: str, row: Index) -> Array:
        return Array(self._arguments[name], type) + (self._arguments["stride"] * row + self._block)


class Network:
    """That of one coordinate, applied to the features of those before it."""

    def __init__(self, block: Block, i: Index) -> None:
        code, wide = block.code, UNITS + OUTPUTS
        first = block.layer("first", i, (2 * block.stop - 1) * wide)
        self._second, self._third = (
            block.layer("second", i, UNITS**2),
            block.layer("third", i, UNITS * OUTPUTS),
        )
        direct = _products(first, block.features, 2 * i + 1, wide, (wide, 1))
        self.inner, self._inner_roots = _activated(direct[:UNITS])
        self.inner[0] = code.value(1.0)  # gives the second layer its constant
        self.outer, self._outer_roots = _activated(_applied(self._second, self.inner, UNITS, (UNITS, 1)))
        deep = _applied(self._third, self.outer, OUTPUTS, (OUTPUTS, 1))
        outputs = list(map(add, deep, direct[UNITS:]))
        weights = [exp(_clip(x, -12, 12)) for x in outputs[:LOGISTICS]]
        self.weights = _normalised(weights)
        self.locations = outputs[LOGISTICS : 2 * LOGISTICS]
        self.sharpnesses = [exp(-_clip(x, -8, 5)) for x in outputs[2 * LOGISTICS :]]

    def gradients(self, by_output: list[Value]) -> tuple[list[Value], list[Value]]:
        """With respect to what enters the inner and the outer units."""
        pulls = _applied(self._third, by_output, UNITS, (1, OUTPUTS))
        by_outer = [x * y / root for x, y, root in zip(pulls, self.outer, self._outer_roots, strict=True)]
        pulls = _applied(self._second, by_outer, UNITS, (1, UNITS))
        by_inner = [x * y / root for x, y, root in zip(pulls, self.inner, self._inner_roots, strict=True)]
        return [by_inner[0].code.value(0.0), *by_inner[1:]], by_outer


class Logistic:
    """One between two bounds, at a point. Distances are in its widths.

    The mass between the bounds is sigmoid(upper) sigmoid(-lower) (1 - exp(-span)). Each sigmoid is split into
    an exponent and a factor between 1/2 and 1, so that neither tail underflows.
    """

    def __init__(self, offset: Value, above_lower: Value, below_upper: Value, sharpness: Value) -> None:
        code = offset.code
        self.sharpness, self.above_lower = sharpness, above_lower * sharpness
        self.value = value = offset * sharpness
        self.lower, self.upper = value - self.above_lower, value + below_upper * sharpness
        self.span = code.min(self.upper - self.lower, TAIL)
        self.span_mass = 1 - exp(-self.span)
        self.tails = at_value, at_lower, at_upper = [_tail(x) for x in (value, self.lower, self.upper)]
        self.exponent = code.max(self.lower, 0.0) - code.min(self.upper, 0.0) - abs(value)
        self.factor = sharpness * at_lower * at_upper / (at_value * at_value * self.span_mass)

    def gradient(self) -> tuple[Value, Value]:
        """Of its log density, with respect to its location and its log width."""
        below_value, below_lower, below_upper = map(
            _sigmoid, (self.value, self.lower, self.upper), self.tails
        )
        pull, above_upper = 2 * below_value - 1, 1 - below_upper
        by_width = self.value * pull + self.upper * above_upper - self.lower * below_lower
        by_width += self.span * (1 / self.span_mass - 1) - 1
        return (pull + above_upper - below_lower) * self.sharpness, _clip(by_width, -20, 20)

    def place(self) -> Value:
        """The share of its mass that lies below the point."""
        code, (at_value, _, at_upper) = self.value.code, self.tails
        ratio = exp(code.min(self.value, 0.0) - code.min(self.upper, 0.0)) * at_upper / at_value
        return ratio * (1 - exp(-self.above_lower)) / self.span_mass


class Conditional:
    """The mixture of one coordinate, at its value."""

    def __init__(self, network: Network, marks: Marks, line: Value, value: Value) -> None:
        code, residual = value.code, (value - line) / marks.unit
        above, below = (code.min(abs(value - x) / marks.unit, FAR) for x in (marks.lower, marks.upper))
        self.logistics = [
            Logistic(residual - location, above, below, sharpness)
            for location, sharpness in zip(network.locations, network.sharpnesses, strict=True)
        ]
        top = reduce(code.max, (x.exponent for x in self.logistics))
        self.heights = [
            exp(code.max(x.exponent - top, -TAIL)) * x.factor * weight
            for x, weight in zip(self.logistics, network.weights, strict=True)
        ]
        self.log_density = top + log(reduce(add, self.heights) / marks.unit)


def densities(block: Block) -> None:
    """From d values, the d log conditional densities."""
    for i in block.code.count(block.size):
        block.make(i, [_conditional(block, i)[1].log_density])


def decoded(block: Block) -> None:
    """From two uniform numbers for each coordinate, its value and its log conditional density."""
    for i in block.code.count(block.size):
        network, marks, line = Network(block, i), block.marks(i), block.line(i)
        choices = list(zip(network.locations, network.sharpnesses, strict=True))
        location, sharpness = _picked(network.weights, block.given(i), choices)
        middle, width = line + marks.unit * location, marks.unit / sharpness
        ends = ((x - middle) / width for x in (marks.lower, marks.upper))
        value = _clip(
            middle + width * _quantile(block.given(i + block.size), *ends), marks.lower, marks.upper
        )
        block.note(i, value)
        block.make(2 * i, [value, Conditional(network, marks, line, value).log_density])


def encoded(block: Block) -> None:
    """From d values and 2 d uniform numbers: for each coordinate, uniform numbers from which `decoded` makes
    it, and its log conditional density."""
    for i in block.code.count(block.size):
        network, conditional = _conditional(block, i)
        choices, before = [], block.code.value(0.0)
        for weight, logistic in zip(network.weights, conditional.logistics, strict=True):
            choices.append((before + weight * block.given(i + 2 * block.size), logistic.place()))
            before += weight
        picked = _picked(_normalised(conditional.heights), block.given(i + block.size), choices)
        block.make(3 * i, [*picked, conditional.log_density])


def guesses(block: Block) -> None:
    """From d values, the same. One that is NaN becomes the centre of its likeliest logistic."""
    code = block.code
    for i in code.count(block.size):
        value = code.local(given := block.given(i), code.VECTOR)
        with code.when(is_missing := ~given.equals(given)):
            network, marks = Network(block, i), block.marks(i)
            top, likeliest = reduce(code.max, network.weights), network.locations[0]
            for weight, location in zip(network.weights, network.locations, strict=True):
                likeliest = code.where(weight.equals(top), location, likeliest)
            guess = _clip(block.line(i) + marks.unit * likeliest, marks.lower, marks.upper)
            value.set(code.where(is_missing, guess, given))
        block.note(i, value.get())
        block.make(i, [value.get()])


LESSON = UNITS + OUTPUTS, UNITS, UNITS, UNITS, 1, 1  # the rows that `lessons` makes for each coordinate


def lessons(block: Block) -> None:
    """From the values up to `stop`, in single precision, for each coordinate from `start`: the gradients of
    its log density with respect to what leaves the first and the second layer; the inner and the outer units;
    the log density; the sharpness of the logistics that make the point. Then the features."""
    code = block.code
    for i in code.count(block.start):
        block.note(i, block.given(i))
    for i in code.count(block.stop, block.start):
        network, conditional = _conditional(block, i)
        shares = _normalised(conditional.heights)
        by_output = [share - weight for share, weight in zip(shares, network.weights, strict=True)]
        for slopes in zip(*(x.gradient() for x in conditional.logistics), strict=True):
            by_output += [share * slope for share, slope in zip(shares, slopes, strict=True)]
        by_inner, by_outer = network.gradients(by_output)
        sharpness = reduce(add, (x * y for x, y in zip(shares, network.sharpnesses, strict=True)))
        rows = *by_inner, *by_output, *by_outer, *network.inner, *network.outer
        block.make((i - block.start) * sum(LESSON), [*rows, conditional.log_density, sharpness], single=True)
    for row in code.count(2 * block.stop - 1):
        block.make((block.stop - block.start) * sum(LESSON) + row, [block.features[row]], single=True)


Job = Callable[[Block], None]
_POINTERS = "scratch", "given", "made", "marks", "slopes", "first", "second", "third"
_COUNTS = "size", "start", "stop", "blocks", "stride"


def run(
    job: Job, given: Floats, rows: int, marks: Floats, slopes: Floats, layers: Layers, start: int = 0
) -> np.ndarray:
    """The `rows` that a job makes of those `given`, with a column for each point. The `layers` are those of
    the coordinates from `start`."""
    (function, workspace), lanes, count = _compiled(job), machine.register_lanes(), given.shape[1]
    blocks = -(-count // lanes)
    stride = blocks | 1  # rows that lie a power of 2 apart would compete for the cache
    shape, size = (len(given), stride * lanes), len(marks)
    padded, made = _aligned(shape), _aligned((rows, shape[1]), np.float32 if job is lessons else float)
    padded[:, :count], padded[:, count:] = given, 0
    arrays = [_aligned((workspace, lanes)), _aligned((1 + 3 * size, lanes)), padded, made]
    arrays += [np.ascontiguousarray(x, float) for x in (marks, slopes, *layers)]
    function(*(x.ctypes.data for x in arrays), size, start, start + len(layers[0]), blocks, stride)
    return made[:, :count]


@cache
def _compiled(job: Job) -> tuple[Any, int]:
    """The function, and the vectors of its workspace."""
    code = Code(machine.register_lanes())
    types = dict.fromkeys(_POINTERS, POINTER) | dict.fromkeys(_COUNTS, INTEGER)
    with code.function("job", **types) as values:
        arguments = dict(zip(types, values, strict=True))
        for block in code.count(arguments["blocks"]):
            job(Block(code, arguments, block))
    return machine.compile_function(str(code), "job", 1 + len(types), machine.host()), code.size


def _aligned(shape: tuple[int, int], dtype: type = float) -> np.ndarray:
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _conditional(block: Block, i: Index) -> tuple[Network, Conditional]:
    network, value = Network(block, i), block.given(i)
    conditional = Conditional(network, block.marks(i), block.line(i), value)
    block.note(i, value)
    return network, conditional


def _products(
    weights: Array, inputs: Array, count: Index, width: int, strides: tuple[int, int]
) -> list[Value]:
    """`width` weighted sums of `count` inputs. `strides` lead to the weight of the next input and sum."""
    code, results = inputs.base.code, []
    for group in np.array_split(range(width), -(-width // SUMS)):
        sums = {int(k): code.local(0.0, code.VECTOR) for k in group}
        for j in code.count(count, unrolled=0):
            value, own = inputs[j], weights + j * strides[0]
            for k, total in sums.items():
                total.set(total.get() + value * own[k * strides[1]])
        results += [total.get() for total in sums.values()]
    return results


def _applied(weights: Array, values: list[Value], width: int, strides: tuple[int, int]) -> list[Value]:
    inputs = values[0].code.array(len(values))
    for j, value in enumerate(values):
        inputs[j] = value
    return _products(weights, inputs, len(values), width, strides)


def _activated(values: list[Value]) -> tuple[list[Value], list[Value]]:
    """A smooth ramp that needs no exponential, and the root by which it is divided to give its slope."""
    roots = [x.code.intrinsic("sqrt", x * x + 1) for x in values]
    return list(map(add, values, roots)), roots


def _normalised(values: list[Value]) -> list[Value]:
    scale = 1 / reduce(add, values)
    return [x * scale for x in values]


def _picked(chances: list[Value], uniform: Value, choices: Sequence[Sequence[Value]]) -> Sequence[Value]:
    picked = choices[0]
    for chance, choice in zip(chances, choices[1:], strict=False):
        uniform -= chance
        picked = [uniform.code.where(uniform > 0, new, old) for new, old in zip(choice, picked, strict=True)]
    return picked


def _quantile(probability: Value, lower: Value, upper: Value) -> Value:
    """Of the standard logistic distribution between two bounds, also where both lie far in one tail."""
    code = probability.code
    shift = code.max(lower - TAIL, 0.0) + code.min(upper + TAIL, 0.0)
    low, high = exp(code.max(lower - shift, -300.0)), exp(code.min(upper - shift, 300.0))
    from_low, from_high = (1 - probability) / (1 + low), probability / (1 + high)
    return shift + log((from_low * low + from_high * high) / (from_low + from_high))


def _tail(x: Value) -> Value:
    return 1 + exp(-x.code.min(abs(x), TAIL))


def _sigmoid(x: Value, tail: Value) -> Value:
    return x.code.where(x > 0, 1.0, tail - 1) / tail


def _clip(x: Value, least: Value | float, most: Value | float) -> Value:
    return x.code.min(x.code.max(x, least), most)
