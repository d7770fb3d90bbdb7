"""Values as a JSON tree with attachments.

Problems and results are records, with the schemas in `records.py`. Methods and their states are stored under
the names of their classes. Decoding imports nothing that a file names, so a file cannot run code.
"""

from __future__ import annotations

import dataclasses
import hashlib
import importlib
import inspect
import math
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from sbml_infer.errors import Error
from sbml_infer.formats.runs.records import SCHEMAS, Schema, UserFunction, Values
from sbml_infer.methods.method import Method
from sbml_infer.methods.records import Record
from sbml_infer.methods.target import Target
from sbml_infer.model.expression import OPERATIONS, Expr, walk
from sbml_infer.model.model import Model
from sbml_infer.problem.noise import NoiseFamily
from sbml_infer.problem.priors import Prior
from sbml_infer.problem.problem import Problem

# Where our methods and their states are found, by name and fields, so that they may move between modules.
PACKAGES = ("sbml_infer.methods", "sbml_infer.analysis")
# A program's own subclasses of these are found too, once it has defined them.
EXTENSIBLE = (Prior, NoiseFamily, Record)
# A method may return one of the classes here. It is stored as its record, from which loading makes it again.
RESULTS = "sbml_infer.results."


class Unknown(Error):
    """A file holds something that this release, or this program, has no class for."""


class Encoder:
    """`targets` are stored elsewhere, and referred to by position. Paths are stored as seen from `folder`."""

    def __init__(self, targets: Sequence[Target] = (), folder: PurePath = Path()) -> None:
        self.files: dict[str, np.ndarray | str] = {}
        self._folder = folder
        self._targets = {id(target): i for i, target in enumerate(targets)}
        self._schemas: dict[type | None, Schema] = {schema.holds: schema for schema in SCHEMAS}

    def __call__(self, value: Any, exact: bool = False) -> Any:
        """`exact` keeps all types, also of NumPy's numbers, on which the next step of a method may depend."""
        if id(value) in self._targets:
            return _node("target", index=self._targets[id(value)], parameters=value.space.ids)
        match value:
            case np.generic() if exact:
                return _node("scalar", dtype=value.dtype.name, value=self(value.item()))
            case np.generic():
                return self(value.item())
            case str() | bool() | int() | None:
                return value
            case float():
                return value if math.isfinite(value) else _node("float", value=repr(value))
            case tuple() if type(value) is tuple:
                return [self(item, exact) for item in value]
            case list():
                return _node("list", items=self(tuple(value), exact))
            case Mapping() if all(isinstance(key, str) and key != "$kind" for key in value):
                return {key: self(item, exact) for key, item in value.items()}
            case Mapping():
                return _node("dict", items=self(tuple(value.items()), exact))
            case np.ndarray() if not value.dtype.hasobject:
                return _node("array", file=self._attach(value, "npy"))
            case pd.Series():
                index = self._index(value.index)
                return _node("series", name=self(value.name), index=index, values=self._column(value))
            case pd.DataFrame():
                labels = {"columns": self._index(value.columns), "index": self._index(value.index)}
                return _node("table", **labels, values=[self._column(x) for _, x in value.items()])
            case PurePath():
                return _node("path", value=self._path(value))
            case Expr():
                return _node("formula", nodes=self._nodes(value))
            case Model():
                origin = {"name": value.name, "path": value.path, "imports": value.imports}
                return self._record("model", 1, {"file": self._attach(value.sbml, "xml"), **origin})
            case Problem():
                settings = dict(zip(("engine", "rtol", "atol"), value.settings, strict=True))
                return self._record("problem", 1, {"description": value.description, **settings})
        return self._object(value, exact)

    def _object(self, value: Any, exact: bool) -> Any:
        if dataclasses.is_dataclass(value):
            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
            is_presented = not exact and type(value).__module__.startswith(RESULTS)
            if schema := self._schemas.get(type(value).__base__ if is_presented else type(value)):
                return self._record(schema.kind, schema.version, schema.write(fields))
            return _node("object", **{"class": type(value).__name__}, fields=self(fields, exact=True))
        if callable(value):
            return self(_described(value))
        from scipy.stats.distributions import rv_frozen

        if isinstance(value, rv_frozen) and type(value.dist) in map(type, _scipy_distributions().values()):
            return _node("scipy", name=value.dist.name, args=self(value.args), kwds=self(value.kwds))
        raise Error(f"A run folder cannot hold a {type(value).__name__}. Replace it, or run without out=.")

    def _record(self, kind: str, version: int, values: Values) -> Values:
        stored = {key: self(value, exact=key == "state") for key, value in values.items()}
        return {"$kind": kind, "$version": version, **stored}

    def _attach(self, content: np.ndarray | str, ending: str) -> str:
        self.files[name := f"{len(self.files)}.{ending}"] = content
        return name

    def _path(self, path: PurePath) -> str:
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            path = type(path)(os.path.relpath(path, self._folder))
        return path.as_posix()

    def _column(self, column: pd.Series | pd.Index) -> Any:
        if isinstance(column.dtype, np.dtype) and not column.dtype.hasobject:
            return self(column.to_numpy())
        codes, labels = pd.factorize(column.to_numpy(object, na_value=np.nan), use_na_sentinel=False)
        return _node("labels", labels=self(tuple(labels)), codes=self(codes))

    def _index(self, index: pd.Index) -> Any:
        levels = [self._column(index.get_level_values(i)) for i in range(index.nlevels)]
        return _node("index", names=self(tuple(index.names)), levels=levels)

    def _nodes(self, root: Expr) -> list[list[Any]]:
        position = {node: i for i, node in enumerate(walk([root]))}
        return [
            [node.op, self(node.value)]
            if node.op == "number"
            else [node.op, node.name]
            if node.op == "symbol"
            else [node.op, *(position[operand] for operand in node.args)]
            for node in position
        ]


@dataclasses.dataclass(frozen=True)
class Context:
    """What the reader of a file supplies, and never the file."""

    targets: Sequence[Target] = ()
    method: Method | None = None  # one that is not ours keeps its state in classes from its own module
    problem_class: type[Problem] = Problem


class Decoder:
    def __init__(self, read: Callable[[str], Any], context: Context, folder: Path = Path()) -> None:
        self._read, self._context, self._folder = read, context, folder
        self._schemas = {schema.kind: schema for schema in SCHEMAS}
        self._classes: dict[tuple, type] = {}

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(self(item) for item in node)
        if not isinstance(node, dict):
            return node
        parts = {key: self(part) for key, part in node.items()}
        if "$kind" not in parts:
            return parts
        match parts["$kind"], parts.get("$version"):
            case "target", None:
                return self._context.targets[parts["index"]]
            case "scalar", None:
                return np.dtype(parts["dtype"]).type(parts["value"])
            case "float", None:
                return float(parts["value"])
            case "list", None:
                return list(parts["items"])
            case "dict", None:
                return dict(parts["items"])
            case "array", None:
                return self._read(parts["file"])
            case "labels", None:
                return np.fromiter(parts["labels"], object)[parts["codes"]]
            case "index", None if len(parts["levels"]) == 1:
                return pd.Index(parts["levels"][0], name=parts["names"][0])
            case "index", None:
                return pd.MultiIndex.from_arrays(parts["levels"], names=parts["names"])
            case "series", None:
                return pd.Series(parts["values"], parts["index"], name=parts["name"])
            case "table", None:
                table = pd.DataFrame(dict(enumerate(parts["values"])), parts["index"])
                return table.set_axis(parts["columns"], axis=1)
            case "path", None:
                return Path(os.path.normpath(self._folder / parts["value"]))
            case "formula", None:
                return _formula(parts["nodes"])
            case "scipy", None:
                return _scipy_distributions()[parts["name"]](*parts["args"], **parts["kwds"])
            case "object", None:
                return self._object(parts["class"], parts["fields"])
            case "model", 1:
                return Model(self._read(parts["file"]), parts["name"], parts["path"], parts["imports"])
            case "problem", 1:
                arguments = (parts[key] for key in ("description", "engine", "rtol", "atol"))
                return self._context.problem_class.from_description(*arguments)
            case name, int(version) if name in self._schemas and 1 <= version <= self._schemas[name].version:
                return self._schemas[name].read(parts, version)
        raise Unknown(f"its record '{parts['$kind']}' is from a later release. Upgrade sbml_infer.")

    def _object(self, name: str, fields: Values) -> Any:
        key = name, frozenset(fields)
        if key not in self._classes:
            self._classes[key] = _find_class(*key, self._context.method)
        return self._classes[key](**fields)


def _node(kind: str, /, **parts: Any) -> Values:
    return {"$kind": kind, **parts}


def _find_class(name: str, stored: frozenset[str], method: Method | None) -> type:
    for found in _candidates(method):
        if found.__name__ == name and dataclasses.is_dataclass(found):
            with suppress(TypeError):
                inspect.signature(found).bind(**dict.fromkeys(stored))
                return found
    raise Unknown(f"its '{name}' is from another release of sbml_infer, or from another program.")


def _candidates(method: Method | None) -> Iterator[type]:
    if method is not None:
        yield from classes_of(sys.modules[type(method).__module__])
    subclasses: list[type] = list(EXTENSIBLE)
    for found in subclasses:
        subclasses += found.__subclasses__()
    yield from reversed(subclasses)  # a notebook that defines a class again means the latest one
    for module in our_modules():
        yield from classes_of(module)


def classes_of(module: ModuleType) -> list[type]:
    return [x for x in vars(module).values() if isinstance(x, type) and x.__module__ == module.__name__]


def our_modules() -> Iterator[ModuleType]:
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            yield importlib.import_module(module.name)


def _formula(nodes: Sequence[Sequence[Any]]) -> Expr:
    built: list[Expr] = []
    for op, *operands in nodes:
        if op == "number":
            built.append(Expr(op, value=float(operands[0])))
        elif op == "symbol":
            built.append(Expr(op, name=str(operands[0])))
        elif op in OPERATIONS or op in ("time", "delay", "rate"):
            built.append(Expr(op, tuple(built[i] for i in operands)))
        else:
            raise ValueError(f"unknown operation {op!r}")
    return built[-1]


def _scipy_distributions() -> dict[str, Any]:
    from scipy import stats

    return {name: member for name, member in vars(stats).items() if isinstance(member, stats.rv_continuous)}


def _described(function: Callable[..., Any]) -> UserFunction:
    source = ""
    with suppress(OSError, TypeError):  # typed at a prompt, or built in
        source = inspect.getsource(function).strip()
    name = getattr(function, "__name__", type(function).__name__)
    return UserFunction(name, hashlib.sha256(source.encode()).hexdigest()[:12])
