"""Errors that a user can cause. Each names the file, row or id, and the remedy."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from numbers import Real


class Error(Exception):
    """It reports a mistake in a model, a table or a call."""


class Unsupported(Error):
    """A valid model uses a feature that cannot be solved correctly. The message names it."""


def unknown(name: str, known: Iterable[str], what: str) -> Error:
    """The error for a `name` that is not `what` ("an id of model.xml"), with the nearest known names."""
    names = list(known)
    advice = suggestion(name, names) or (f" Choose from: {listing(names)}." if names else "")
    return Error(f"'{name}' is not {what}.{advice}")


def suggestion(name: object, known: Sequence[str]) -> str:
    """A sentence to append, if any known name is near."""
    typed = str(name)
    same_letters = [
        other for other in known if typed.lower() in (other.lower(), other.split(".")[-1].lower())
    ]
    nearest = (same_letters or get_close_matches(typed, known))[:3]
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""


def listing(names: Sequence[str], most: int = 12) -> str:
    separator = "; " if any(", " in name for name in names[:most]) else ", "
    return separator.join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def quoted(value: object) -> str:
    """A wrong argument as the user typed it, or else what it is."""
    text = repr(value)
    return text if len(text) <= 80 and "\n" not in text else f"<a {type(value).__name__}>"


def reason(error: Error) -> str:
    """Without the object that it begins with, for a user who wrote text and never saw that object."""
    return re.sub(r"^\w+\(.*?\): ", "", str(error))


def require_types(settings: object) -> None:
    """The fields of a dataclass that are declared `float` or `bool`, with or without None, are so."""
    for field in fields(settings) if is_dataclass(settings) else ():
        declared = field.type.__name__ if isinstance(field.type, type) else str(field.type)
        kind, value = declared.removesuffix(" | None"), getattr(settings, field.name, None)
        if not field.init or (value is None and kind != declared):
            continue
        given = f"{type(settings).__name__}({field.name}={quoted(value)})"
        if kind == "float" and not isinstance(value, Real):
            raise Error(f"{given}: give a number.")
        if kind == "bool" and not (isinstance(value, Hashable) and value in {True, False}):
            raise Error(f"{given}: give True or False.")
