"""Errors that a user can cause. Each names the file, row or id, and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """A mistake in a model, a table or a call."""


class Unsupported(Error):
    """A valid model uses a feature that cannot be solved correctly. The message names it."""


def unknown(name: str, known: Iterable[str], what: str) -> Error:
    """The error for a `name` that is not `what` ("an id of model.xml"), with the nearest known names."""
    names = list(known)
    same_letters = [other for other in names if name.lower() in (other.lower(), other.split(".")[-1].lower())]
    if nearest := (same_letters or get_close_matches(name, names))[:3]:
        return Error(f"'{name}' is not {what}. Did you mean {' or '.join(map(repr, nearest))}?")
    choices = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    return Error(f"'{name}' is not {what}." + (f" Choose from: {choices}" if names else ""))
