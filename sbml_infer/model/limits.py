"""Limits on a model's text, checked before a library that would crash or hang on it sees it."""

from __future__ import annotations

import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from sbml_infer.errors import Error

MAX_BYTES = 200_000_000
MAX_DEPTH = 1_000  # of XML elements
MAX_CHAIN = 3_000  # operands and levels on the way from a formula's root to a leaf; libSBML nests long sums
MAX_EXPANDED = 5_000_000  # elements, once submodels or function calls are written out

_MATHML = "{http://www.w3.org/1998/Math/MathML}"


def read_text(path: Path) -> str:
    try:
        if not path.is_file():
            raise Error(f"There is no file {path}.")
        if path.stat().st_size > MAX_BYTES:
            raise Error(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Error(
            f"{path} is not UTF-8 text. Unpack it if it is an archive, or save it as UTF-8."
        ) from None
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from None


def check_xml(text: str, name: str) -> set[str]:
    """Refuse XML that is malformed or past a limit. Returns the namespaces of its elements."""
    if len(text) > MAX_BYTES:
        raise Error(f"{name} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    parser = expat.ParserCreate(namespace_separator=" ")
    tags: set[str] = set()
    children, chains = [0], [0]  # of each open element

    def refuse(reason: str) -> Error:
        return Error(f"{name}, line {parser.CurrentLineNumber}: {reason}")

    def doctype(*_: object) -> None:
        raise refuse("a DOCTYPE is not allowed in SBML. Remove it.")

    def start(tag: str, attributes: dict[str, str]) -> None:
        tags.add(tag)
        children[-1] += 1
        children.append(0)
        chains.append(count_operators(attributes["formula"]) if "formula" in attributes else 0)
        if len(chains) > MAX_DEPTH:
            raise refuse(f"elements are nested deeper than the limit of {MAX_DEPTH}. Split the formula.")

    def end(tag: str) -> None:
        operands = children.pop()
        chain = chains.pop() + (max(operands - 2, 1) if tag.endswith((" apply", " piecewise")) else 0)
        if chain > MAX_CHAIN:
            raise refuse(f"a formula has more than the limit of {MAX_CHAIN} operands in a row. Split it.")
        chains[-1] = max(chains[-1], chain)

    parser.StartDoctypeDeclHandler, parser.StartElementHandler, parser.EndElementHandler = doctype, start, end
    try:
        parser.Parse(text, True)
    except (expat.ExpatError, UnicodeError) as error:
        raise Error(f"{name} is not well-formed XML: {error}.") from None
    return {tag.rpartition(" ")[0] for tag in tags}


def count_operators(formula: str) -> int:
    return len(re.findall(r"[-+*/^%(,<>!&|]", formula))


def check_function_calls(text: str, name: str) -> None:
    """Refuse calls that have no meaning, and those that grow past the limit when written out."""
    root = ElementTree.fromstring(text)
    bodies: dict[str, tuple[list[str], ElementTree.Element]] = {}
    for definition in root.iterfind("{*}model/{*}listOfFunctionDefinitions/{*}functionDefinition"):
        if (function := definition.find(f".//{_MATHML}lambda")) is not None and len(function):
            arguments = ["".join(x.itertext()).strip() for x in function.iterfind(_MATHML + "bvar")]
            bodies[definition.get("id", "")] = arguments, function[-1]
    for definitions in root.iterfind("{*}model/{*}listOfFunctionDefinitions"):
        definitions.clear()
    # A function's size is a constant, under the key "", plus a multiple of the size of each argument.
    sizes: dict[str, Counter[str]] = {}

    def measure(top: ElementTree.Element, arguments: list[str]) -> Counter[str]:
        size: Counter[str] = Counter()
        pending = [(top, 1)]
        while pending:
            element, copies = pending.pop()
            size[_id(element) if _id(element) in arguments else ""] += copies
            if (callee := _callee(element)) in sizes:
                expected = bodies[callee][0]
                if len(expected) != len(element) - 1:
                    raise Error(f"{name} calls {callee} with the wrong number of arguments.")
                size[""] += copies * sizes[callee][""]
                uses = [max(sizes[callee][argument], 1) for argument in expected]
                pending += [(x, copies * n) for x, n in zip(element[1:], uses, strict=True)]
            else:
                pending += [(x, copies) for x in element]
            if max(copies, size[""]) > MAX_EXPANDED:
                raise Error(
                    f"{name} has function calls that expand past the limit of {MAX_EXPANDED:,} terms. "
                    "Give repeated parts an assignment rule."
                )
        return size

    calls = {f: bodies.keys() & map(_callee, body.iter()) for f, (_, body) in bodies.items()}
    try:
        for function_id in TopologicalSorter(calls).static_order():
            sizes[function_id] = measure(bodies[function_id][1], bodies[function_id][0])
    except CycleError as cycle:
        raise Error(f"{name} has functions that call themselves: {' -> '.join(cycle.args[1])}.") from None
    everything = ElementTree.Element("all")
    everything.extend(root.iter(_MATHML + "math"))
    measure(everything, [])


def _id(element: ElementTree.Element) -> str:
    return (element.text or "").strip() if element.tag == _MATHML + "ci" else ""


def _callee(element: ElementTree.Element) -> str:
    return _id(element[0]) if element.tag == _MATHML + "apply" and len(element) else ""
