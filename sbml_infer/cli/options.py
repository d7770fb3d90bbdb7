"""How commands declare their options, and read their values."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from itertools import chain
from typing import Annotated, Any

import typer

from sbml_infer.errors import Error


def option(panel: str | None, text: str, *names: str, **settings: Any) -> Any:
    """The help `text` states any default."""
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **settings)


Repeated = list[str] | None
Json = Annotated[bool, option(None, "Print the result as JSON.", "--json")]
Rtol = Annotated[float | None, option("The solver", "Set the relative tolerance.", metavar="NUMBER")]
Atol = Annotated[float | None, option("The solver", "Set the absolute tolerance.", metavar="NUMBER")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Where an argument of the command is a dataclass, typer sees the fields of that in its place."""
    own = list(inspect.signature(command, eval_str=True).parameters.values())
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    shared = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        built = {name: group(**{x: given.pop(x) for x in shared[name]}) for name, group in groups.items()}
        command(**built, **given)

    # Help lists the first argument, then the command's own options, and last the most widely shared.
    ordered = [*own[:1], *(p for p in own[1:] if p.name not in groups)]
    ordered += [p for p in reversed(own[1:]) if p.name in groups]
    nested = (shared[p.name].values() if p.name in groups else [p] for p in ordered)
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in chain.from_iterable(nested)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def pairs(texts: Repeated, option: str, may_be_bare: bool = False) -> dict[str, str]:
    """NAME=VALUE, for each use of an option."""
    found: dict[str, str] = {}
    for text in texts or ():
        # A name may start with "=", and a formula may hold "==".
        name, value = (part.strip() for part in [*re.split(r"(?<=.)=", text, maxsplit=1), ""][:2])
        if not name or not (value or may_be_bare):
            raise Error(f"{option} takes NAME=VALUE, not '{text}'.")
        if found.setdefault(name, value) != value:
            raise Error(f"{option} gives '{name}' twice. Keep one.")
    return found


def numbers(texts: Repeated, flag: str) -> dict[str, float]:
    """NAME=NUMBER, for each use of an option."""
    return {name: number(text, f"{flag} {name}") for name, text in pairs(texts, flag).items()}


def number(text: str, where: str) -> float:
    if isinstance(value := number_or_text(text), str):
        raise Error(f"{where}: '{text}' is not a number. Write it like 0.5 or 1e-3.")
    return value


def number_or_text(text: str) -> float | str:
    try:
        return float(text) if text.lower() != "nan" else text
    except ValueError:
        return text
