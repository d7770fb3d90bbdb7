"""States, settings, descriptions and results as a JSON tree with attachments: see docs/run-format.md.

Decoding builds plain values and our own dataclasses, and nothing else: a file cannot name code to import.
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
from typing import Any, NoReturn

import numpy as np
import pandas as pd

import sbml_infer
from sbml_infer.errors import Error
from sbml_infer.model.expression import OPERATIONS, Expr, walk
from sbml_infer.model.model import Model
from sbml_infer.problem.problem import Problem

# A stored dataclass is found in these packages by its name and fields, so it may move between modules.
PACKAGES = tuple(
    f"sbml_infer.{name}"
    for name in ("methods", "results", "analysis", "runs", "formats.runs", "problem", "engines")
)


@dataclasses.dataclass(frozen=True)
class UserFunction:
    """What is stored of a function among the settings: enough to notice a change, and no code."""

    name: str
    digest: str

    def __call__(self, *_: Any) -> NoReturn:
        raise Error(f"A run folder does not hold your function '{self.name}'. Repeat the call that has it.")


class Encoder:
    """`targets` are stored elsewhere, and referred to by position. Paths are stored as seen from `folder`."""

    def __init__(self, targets: Sequence[Any] = (), folder: Path = Path()) -> None:
        self._folder = folder
        self.files: dict[str, np.ndarray | str] = {}
        self._targets = {id(target): i for i, target in enumerate(targets)}

    def __call__(self, value: Any) -> Any:
        if id(value) in self._targets:
            return {"$": "target", "index": self._targets[id(value)], "digest": _digest(value)}
        match value:
            case str() | bool() | int() | None:
                return value
            case np.generic():
                return {"$": "scalar", "dtype": value.dtype.name, "value": self(value.item())}
            case float():
                return value if math.isfinite(value) else {"$": "float", "value": repr(value)}
            case tuple() if not hasattr(value, "_fields"):
                return [self(item) for item in value]
            case list():
                return {"$": "list", "items": self(tuple(value))}
            case Mapping():
                return {"$": "dict", "items": self(tuple(value.items()))}
            case np.ndarray() if not value.dtype.hasobject:
                return {"$": "array", "file": self._attach(value, "npy")}
            case pd.Series():
                labels = {"name": self(value.name), "index": self._index(value.index)}
                return {"$": "series", **labels, "values": self._column(value)}
            case pd.DataFrame():
                labels = {"columns": self._index(value.columns), "index": self._index(value.index)}
                return {"$": "table", **labels, "values": [self._column(x) for _, x in value.items()]}
            case PurePath():
                return {"$": "path", "value": os.path.relpath(value, self._folder)}
            case Expr():
                return {"$": "formula", "nodes": self._nodes(value)}
            case Model():
                origin = {"name": value.name, "path": self(value.path), "imports": self(value.imports)}
                return {"$": "model", "file": self._attach(value.sbml, "xml"), **origin}
            case Problem():
                settings = dict(zip(("engine", "rtol", "atol"), map(self, value.settings), strict=True))
                return {"$": "problem", "description": self(value.description), **settings}
        return self._object(value)

    def _object(self, value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            fields = {f.name: self(getattr(value, f.name)) for f in dataclasses.fields(value) if f.init}
            return {"$": type(value).__name__, **fields}
        if hasattr(value, "dist") and type(value.dist) in map(type, _scipy_distributions().values()):
            return {"$": "scipy", "name": value.dist.name, "args": self(value.args), "kwds": self(value.kwds)}
        if callable(value):
            return self(_described(value))
        raise Error(f"A run folder cannot hold a {type(value).__name__}. Replace it, or run without out=.")

    def _attach(self, content: np.ndarray | str, ending: str) -> str:
        self.files[name := f"{len(self.files)}.{ending}"] = content
        return name

    def _column(self, column: pd.Series | pd.Index) -> Any:
        if isinstance(column.dtype, np.dtype) and not column.dtype.hasobject:
            return self(column.to_numpy())
        codes, labels = pd.factorize(column.to_numpy(object, na_value=np.nan), use_na_sentinel=False)
        return {"$": "labels", "labels": self(tuple(labels)), "codes": self(codes)}

    def _index(self, index: pd.Index) -> Any:
        levels = [self._column(index.get_level_values(i)) for i in range(index.nlevels)]
        return {"$": "index", "names": self(tuple(index.names)), "levels": levels}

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


class Decoder:
    """`modules` are searched for dataclasses before our own: the caller's, never the file's choice."""

    def __init__(
        self,
        read: Callable[[str], Any],
        targets: Sequence[Any] = (),
        modules: Sequence[ModuleType] = (),
        folder: Path = Path(),
    ) -> None:
        self._read, self._targets, self._modules, self._folder = read, targets, modules, folder
        self._classes: dict[tuple, type] = {}

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(self(item) for item in node)
        if not isinstance(node, dict):
            return node
        parts = {name: self(part) for name, part in node.items()}
        match kind := parts.pop("$"):
            case "target":
                target = self._targets[parts["index"]]
                if parts.get("digest") not in (None, _digest(target)):
                    raise Error("it belongs to another problem than problem.zip. Copy the whole run folder.")
                return target
            case "scalar":
                return np.dtype(parts["dtype"]).type(parts["value"])
            case "float":
                return float(parts["value"])
            case "list":
                return list(parts["items"])
            case "dict":
                return dict(parts["items"])
            case "array":
                return self._read(parts["file"])
            case "labels":
                return np.fromiter(parts["labels"], object)[parts["codes"]]
            case "index" if len(parts["levels"]) == 1:
                return pd.Index(parts["levels"][0], name=parts["names"][0])
            case "index":
                return pd.MultiIndex.from_arrays(parts["levels"], names=parts["names"])
            case "series":
                return pd.Series(parts["values"], parts["index"], name=parts["name"])
            case "table":
                table = pd.DataFrame(dict(enumerate(parts["values"])), parts["index"])
                return table.set_axis(parts["columns"], axis=1)
            case "path":
                return Path(os.path.normpath(self._folder / parts["value"]))
            case "formula":
                return _formula(parts["nodes"])
            case "model":
                return Model(self._read(parts["file"]), parts["name"], parts["path"], dict(parts["imports"]))
            case "problem":
                return sbml_infer.Problem.from_description(**parts)
            case "scipy":
                return _scipy_distributions()[parts["name"]](*parts["args"], **parts["kwds"])
        key = kind, frozenset(parts)
        if key not in self._classes:
            self._classes[key] = _find_class(*key, self._modules)
        return self._classes[key](**parts)


def _find_class(name: str, fields: frozenset[str], first: Sequence[ModuleType]) -> type:
    for module in _candidates(first):
        found = dataclasses_of(module).get(name)
        if found is not None and fields <= {field.name for field in dataclasses.fields(found)}:
            return found
    raise Error(
        f"This release of sbml_infer does not know its '{name}'. Use the release that run.json names."
    )


def dataclasses_of(module: ModuleType) -> dict[str, type]:
    return {
        name: member
        for name, member in vars(module).items()
        if isinstance(member, type)
        and dataclasses.is_dataclass(member)
        and member.__module__ == module.__name__
    }


def our_modules() -> Iterator[ModuleType]:
    for package in map(importlib.import_module, PACKAGES):
        yield package
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            yield importlib.import_module(module.name)


def _candidates(first: Sequence[ModuleType]) -> Iterator[ModuleType]:
    yield from first
    yield from [module for name, module in sys.modules.copy().items() if name.startswith(PACKAGES)]
    yield from our_modules()


def _digest(target: Any) -> str:
    """Enough to tell the problems of two runs apart."""
    data = target.measured.tobytes() if hasattr(target, "description") else b""
    return hashlib.sha256(" ".join(target.space.ids).encode() + data).hexdigest()[:12]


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
