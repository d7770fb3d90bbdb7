"""A small language for writing SIMD code in Python. Running a Python function writes its LLVM IR.

Arithmetic on a `Value` emits instructions. Python's own `if` and `for` run at compile time, and the methods
`when`, `loop`, `count` and `lanes_of` emit control flow. All memory is one workspace of vectors.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

INTEGER, SCALAR, FLAG, POINTER = "i64", "double", "i1", "ptr"
UNROLLED = 6  # loops up to this long are written out
# For tests: check every index at run time. One that is out of bounds is not used, and sets `Code.fault`.
CHECKED = False
_LOCAL = "%local"

_FLOAT = {"+": "fadd contract", "-": "fsub contract", "*": "fmul contract", "/": "fdiv"}
_FLOAT |= {"<": "fcmp olt", "<=": "fcmp ole", "==": "fcmp oeq"}
_WHOLE = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "sdiv",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "shl",
    ">>": "lshr",
}
_WHOLE |= {"<": "icmp slt", "<=": "icmp sle", "==": "icmp eq"}


def _operator(sign: str, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def emit(self: Value, other: Operand) -> Value:
        a, b = self, self.code.value(other, self.type)
        a, b = (b, a) if swap else (a, b)
        instruction = (_FLOAT if SCALAR in a.type else _WHOLE)[sign]
        result = a.type if "cmp" not in instruction else self.code.MASK if "<" in a.type else FLAG
        return self.code.emit(result, f"{instruction} {a}, {b.name}")

    return emit


class Value:
    __slots__ = ("code", "name", "type")

    def __init__(self, code: Code, type: str, name: str) -> None:
        self.code, self.type, self.name = code, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _operator("+")
    __mul__ = __rmul__ = _operator("*")
    __sub__, __rsub__ = _operator("-"), _operator("-", swap=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swap=True)
    __lt__, __gt__ = _operator("<"), _operator("<", swap=True)
    __le__, __ge__ = _operator("<="), _operator("<=", swap=True)
    __and__, __or__, __xor__, equals = _operator("&"), _operator("|"), _operator("^"), _operator("==")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")

    def __neg__(self) -> Value:
        return self.code.emit(self.type, f"fneg contract {self}")

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.code.intrinsic("fabs", self)

    def rounded(self, sign: str, other: Value) -> Value:
        """An operation that is not fused with the next, so that it rounds as it would anywhere else."""
        return self.code.emit(self.type, f"{_FLOAT[sign].split()[0]} {self}, {other.name}")

    def cast(self, instruction: str, type: str) -> Value:
        return self.code.emit(type, f"{instruction} {self} to {type}")

    def any(self) -> Value:
        return ~self.cast("bitcast", f"i{self.code.lanes}").cast("zext", INTEGER).equals(0)


Operand = Value | float


@dataclass(frozen=True)
class Array:
    """Consecutive items of one type. An index is a Python integer or an emitted one."""

    base: Value
    type: str
    start: int = 0
    bounds: tuple[int | Value, int | Value] | None = None  # of the valid indices, as for `range`

    def __add__(self, offset: int | Value) -> Array:
        bounds = (self.bounds[0] - offset, self.bounds[1] - offset) if self.bounds and CHECKED else None
        if isinstance(offset, int):
            return Array(self.base, self.type, self.start + offset, bounds)
        return Array(self._place(offset), self.type, 0, bounds)

    def address(self, index: int | Value = 0) -> Value:
        return self._place(self.checked(index))

    def checked(self, index: int | Value) -> int | Value:
        if not (CHECKED and self.bounds):
            return index
        code, (low, high) = self.base.code, self.bounds
        if isinstance(index, int) and isinstance(low, int) and isinstance(high, int):
            assert low <= index < high, f"Index {index} is outside {low} to {high}."
            return index
        index = code.value(index, INTEGER)
        is_inside = (index >= low) & (index < high)
        code.fault.set(code.where(is_inside, code.fault.get(), 1.0))
        return code.where(is_inside, index, low)

    def _place(self, index: int | Value) -> Value:
        code = self.base.code
        position = code.value(index + self.start if self.start else index, INTEGER)
        return code.emit(POINTER, f"getelementptr inbounds {self.type}, {self.base}, {position}")

    def __getitem__(self, index: int | Value) -> Value:
        loaded = self.base.code.emit(self.type, f"load {self.type}, {self.address(index)}")
        return loaded.cast("sext", INTEGER) if self.type == "i32" else loaded

    def __setitem__(self, index: int | Value, value: Operand) -> None:
        code = self.base.code
        code.line(f"store {code.value(value, self.type)}, {self.address(index)}")

    def lane(self, lane: Value) -> Lane:
        return Lane(self, Array(self._place(0), SCALAR) + lane)

    # An array of one item serves as a variable.
    def get(self) -> Value:
        return self[0]

    def set(self, value: Operand, where: Value | None = None) -> None:
        if where is not None:
            # Volatile, or LLVM makes this a masked store, which is very slow on some processors.
            load = "load" if self.base.name.startswith(_LOCAL) else "load volatile"
            old = self.base.code.emit(self.type, f"{load} {self.type}, {self.address()}")
            value = self.base.code.where(where, value, old)
        self[0] = value


@dataclass(frozen=True)
class Lane:
    """One lane's numbers in an array of vectors."""

    vectors: Array
    numbers: Array

    def __getitem__(self, index: int | Value) -> Value:
        return self.numbers[self._position(index)]

    def __setitem__(self, index: int | Value, value: Operand) -> None:
        self.numbers[self._position(index)] = value

    def _position(self, index: int | Value) -> int | Value:
        return self.vectors.checked(index) * self.vectors.base.code.lanes

    def whole(self, index: int | Value = 0) -> Value:
        return self[index].cast("fptosi", INTEGER)


@dataclass(frozen=True)
class Routine:
    code: Code
    name: str
    width: int = 0  # how many vectors of its target it writes

    def __call__(self, target: Array | None = None) -> None:
        if target and self.width:
            target.checked(self.width - 1)
        address = target.address() if target and self.width else "ptr null"
        self.code.line(f"call void @{self.name}(ptr %workspace, {address})")


class Code:
    """A module under construction."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.VECTOR, self.MASK, self.BITS = (f"<{lanes} x {type}>" for type in (SCALAR, FLAG, INTEGER))
        self.size = 0  # of the workspace, in vectors
        self._definitions: dict[str, None] = {}
        self._lines: list[str] = []
        self._count = 0
        self.fault = self.array()

    def __str__(self) -> str:
        return "\n".join(self._definitions)

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, type: str, instruction: str) -> Value:
        self._count += 1
        self._lines.append(f"%v{self._count} = {instruction}")
        return Value(self, type, f"%v{self._count}")

    def value(self, x: Operand, type: str | None = None) -> Value:
        """A Python number as a constant of the type (a vector by default), or a value converted to it."""
        type = type or self.VECTOR
        if isinstance(x, Value):
            if x.type == type:
                return x
            if x.type == self.MASK:
                return self.where(x, 1.0, 0.0)
            x = x if x.type == SCALAR else x.cast("sitofp", SCALAR)
            if type == SCALAR:
                return x
            first = self.emit(type, f"insertelement {type} poison, {x}, i32 0")
            return self.shuffle(first, first, [0] * self.lanes)
        text = (
            "0x" + struct.pack(">d", x).hex()
            if SCALAR in type
            else str(bool(x)).lower()
            if FLAG in type
            else str(x)
        )
        return Value(self, type, f"splat ({type[1:-1].split()[-1]} {text})" if "<" in type else text)

    def where(self, condition: Value, a: Operand, b: Operand) -> Value:
        type = next((x.type for x in (a, b) if isinstance(x, Value)), self.VECTOR)
        return self.emit(type, f"select {condition}, {self.value(a, type)}, {self.value(b, type)}")

    def min(self, a: Value, b: Operand) -> Value:
        """`b` where `a` is NaN."""
        return self.where(a < b, a, b)

    def max(self, a: Value, b: Operand) -> Value:
        """`b` where `a` is NaN."""
        return self.where(a > b, a, b)

    def call(self, name: str, *args: Value) -> Value:
        """An external function whose result has the type of its first argument."""
        self._definitions[f"declare {args[0].type} @{name}({', '.join(x.type for x in args)})"] = None
        return self.emit(args[0].type, f"call {args[0].type} @{name}({', '.join(map(str, args))})")

    def intrinsic(self, name: str, x: Value) -> Value:
        return self.call(f"llvm.{name}.{'f64' if x.type == SCALAR else f'v{self.lanes}f64'}", x)

    def each_lane(self, x: Value) -> list[Value]:
        return [
            self.emit(x.type[1:-1].split()[-1], f"extractelement {x}, i32 {i}") for i in range(self.lanes)
        ]

    def shuffle(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        """The vector of these items of `a` and `b`, laid end to end."""
        order = ", ".join(f"i32 {pick}" for pick in picks)
        return self.emit(
            f"<{len(picks)} x double>", f"shufflevector {a}, {b}, <{len(picks)} x i32> <{order}>"
        )

    def array(self, length: int = 1) -> Array:
        """Vectors in the workspace, which starts as zeros."""
        self.size += length
        return Array(Value(self, POINTER, "%workspace"), self.VECTOR, self.size - length, (0, length))

    def local(self, initial: Operand, type: str | None = None) -> Array:
        """A variable of the current function, which can stay in a register. By default a vector."""
        name, type = self._name(_LOCAL), type or self.VECTOR
        self._lines.insert(1, f"{name} = alloca {type}")
        variable = Array(Value(self, POINTER, name), type)
        variable.set(initial)
        return variable

    def integer(self, initial: Operand) -> Array:
        return self.local(initial, INTEGER)

    def table(self, items: Sequence[int]) -> Array:
        name = self._name("@table")
        data = "".join(f"\\{byte:02x}" for byte in struct.pack(f"={len(items)}i", *items))
        self._definitions[f'{name} = private constant [{4 * len(items)} x i8] c"{data}", align 4'] = None
        return Array(Value(self, POINTER, name), "i32", 0, (0, len(items)))

    @contextmanager
    def function(self, name: str, **types: str) -> Iterator[list[Value]]:
        """Its first argument is the workspace. Functions may be defined while another is being written."""
        arguments = [Value(self, type, f"%{key}") for key, type in types.items()]
        signature = ", ".join(["ptr %workspace", *map(str, arguments)]).replace("ptr", "ptr noalias")
        outer, self._lines = self._lines, [f"define void @{name}({signature}) nounwind alignstack(64) {{"]
        yield arguments
        self._definitions["\n".join([*self._lines, "ret void\n}"])] = None
        self._lines = outer

    def routine(self, body: Callable[[Array], None], width: int) -> Routine:
        """Write `body` once, to be called many times. It gets the array that each call names."""
        name = self._name("routine")
        with self.function(name, target=POINTER) as [target]:
            body(Array(target, self.VECTOR, 0, (0, width)))
        return Routine(self, name, width)

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Runs as a function of its own, so it cannot use values from outside."""
        with self.function(name := self._name("routine"), target=POINTER):
            yield
        Routine(self, name)()

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Runs if the condition holds in any lane."""
        end = self._name("end")
        self._branch(condition, end)
        yield
        self.line(f"br label %{end}\n{end}:")

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        """Gives `go_on`, which leaves the loop unless its condition holds in some lane."""
        top, end = self._name("top"), self._name("end")
        self.line(f"br label %{top}\n{top}:")
        yield lambda condition: self._branch(condition, end)
        self.line(f"br label %{top}\n{end}:")

    def count(
        self, stop: int | Value, start: int | Value = 0, unrolled: int = UNROLLED
    ) -> Iterator[int | Value]:
        """Like `range`, for use in a `for` statement."""
        if isinstance(stop, int) and isinstance(start, int) and stop - start <= unrolled:
            yield from range(start, stop)
            return
        counter = self.integer(start)
        with self.loop() as go_on:
            go_on((index := counter.get()) < stop)
            yield index
            counter.set(index + 1)

    def lanes_of(self, mask: Value) -> Iterator[Value]:
        """The number of each lane in which the mask holds."""
        left = self.integer(mask.cast("bitcast", f"i{self.lanes}").cast("zext", INTEGER))
        with self.loop() as go_on:
            go_on((bits := left.get()) > 0)
            left.set(bits & (bits - 1))
            yield self.call("llvm.cttz.i64", bits, self.value(True, FLAG))

    def _branch(self, condition: Value, otherwise: str) -> None:
        then = self._name("then")
        flag = condition if condition.type == FLAG else condition.any()
        self.line(f"br {flag}, label %{then}, label %{otherwise}\n{then}:")

    def _name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"
