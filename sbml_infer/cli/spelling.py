"""From the text of a problem's options to the values that `Problem` takes."""

from collections.abc import Callable
from typing import Any

import sbml_infer as si
from sbml_infer.cli.options import Repeated, number, number_or_text, pairs
from sbml_infer.errors import Error, reason


def for_all_or_each(texts: Repeated, flag: str, read: Callable[[str], Any]) -> Any:
    each = pairs([text for text in texts or () if "=" in text], flag)
    if len(overall := [text for text in texts or () if "=" not in text]) + bool(each) > 1:
        raise Error(f"Give {flag} once for all observables, or as NAME=... for each that needs it.")
    return read(overall[0]) if overall else {name: read(text) for name, text in each.items()}


def lists(texts: Repeated, flag: str) -> dict[str, list[str]]:
    """NAME=VALUE, where a name may come again with another value."""
    found: dict[str, list[str]] = {}
    for text in texts or ():
        [(name, value)] = pairs([text], flag).items()
        found.setdefault(name, []).append(value)
    return found


def experiments(texts: Repeated) -> dict[str, dict[str, "si.Experiment"]]:
    found: dict[str, dict[str, si.Experiment]] = {}
    for text in texts or ():
        where, _, changes = text.partition(":")
        column, _, label = (part.strip() for part in where.partition("="))
        if not (column and label):
            raise Error(f"--experiment takes COLUMN=LABEL:CHANGES, as in 'genotype=KO: k=0', not '{text}'.")
        if label in found.setdefault(column, {}):
            raise Error(f"--experiment gives '{where}' twice. Join its changes with ';'.")
        found[column][label] = si.Experiment.parse(changes)
    return found


def columns(texts: Repeated, flag: str) -> Repeated | dict[str, list[str]]:
    return lists(texts, flag) if any("=" in text for text in texts or ()) else texts


def noise(text: str) -> Any:
    kind, _, setting = text.partition(":")
    if setting and kind == "student":
        return si.StudentT(number(setting, f"--noise {text}"))
    if setting and kind == "binomial":
        return si.Binomial(int(setting) if setting.isdecimal() else setting)
    return text


def limits(text: str) -> tuple[float | str | None, ...]:
    return tuple(number_or_text(end) if end else None for end in text.partition(":")[::2])


def reference(text: str) -> Any:
    if "=" not in text:
        return number_or_text(text)
    if not all("=" in part for part in text.split(",")):
        raise Error("Name the observable before its control, as in --relative-to pERK=line=WT,time=0.")
    return {name: number_or_text(value) for name, value in pairs(text.split(","), "--relative-to").items()}


def prior(name: str, text: str) -> Any:
    from sbml_infer.problem.priors import named_prior

    if not text:
        return None
    family, *parts = text.split(":")
    where = f"--estimate {name}={text}"
    if isinstance(number_or_text(family), float) or not family[:1].isalpha():
        if len(parts) != 1:
            raise Error(f"{where}: write a range as LOW:HIGH. To fix a value, use --set.")
        return number(family, where), number(parts[0], where)
    arguments = [number(part, where) for part in parts]
    try:
        return named_prior(family.lower().replace("-", ""), arguments)
    except Error as error:
        raise Error(f"{where}: {reason(error)} Write it like normal:1:0.2.") from None
