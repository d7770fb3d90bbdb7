"""Checks that the methods' settings share."""

from numbers import Integral
from typing import Any

from sbml_infer.errors import Error


def require_counts(method: Any, **least: int) -> None:
    """Each named setting is a whole number that is large enough, or None where that is its default."""
    for name, minimum in least.items():
        value = getattr(method, name)
        if isinstance(value, float) and value.is_integer():  # such as 1e5
            object.__setattr__(method, name, value := int(value))
        is_default = value is None and getattr(type(method), name) is None
        if not (is_default or (isinstance(value, Integral) and int(value) >= minimum)):
            raise Error(f"{type(method).__name__}({name}={value!r}): give a whole number, {minimum} or more.")


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise Error(f"The level {level} is not between 0 and 1. For 95% intervals, give 0.95.")
