"""The calibrated model as Antimony."""

import re
from contextlib import suppress

from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import Markup, printable
from sbml_infer.formats.export.sbml import note_table, with_estimates
from sbml_infer.formats.export.values import sites
from sbml_infer.model.antimony import to_antimony
from sbml_infer.model.model import Model

_STATED_VALUE = re.compile(r"(?m)^( *[\w.]+ = )(-?[\d.]+(?:e[-+]?\d+)?)(?=[;/*])")
_VALUE_ATTRIBUTES = ("value", "size", "initialAmount", "initialConcentration", "stoichiometry")


def calibrated_antimony(estimates: Estimates, model: Model, uncertainty: bool, warnings: list[str]) -> str:
    markup, sentences = with_estimates(estimates, model, uncertainty)
    table = note_table(estimates, uncertainty).to_string(index=False)
    comments = [f"// {line}" for line in printable("\n".join([*warnings, *sentences, table])).splitlines()]
    sbml = markup.text()
    # In a distribution Antimony writes infinity as INF, which it then reads as an id.
    text = re.sub(r"(?m)^.*\.distribution = .*", lambda x: re.sub(r"\bINF\b", "inf", x[0]), to_antimony(sbml))
    return "\n".join([*comments, "", _with_all_digits(text, sbml)])


def renamed_ids(source: Model, reloaded: Model) -> dict[str, str]:
    """Antimony has no local parameters, puts "_" after its keywords, and renames a default compartment."""
    added = set(reloaded.equations.ids).difference(source.equations.ids)
    renamed = {}
    for name in set(source.equations.ids).difference(reloaded.equations.ids):
        guesses = [*(name.replace(".", "_") + end for end in ("", "_", "_0", "_1")), "default_compartment"]
        renamed[name] = next((guess for guess in guesses if guess in added), name)
    return renamed


def _with_all_digits(text: str, sbml: str) -> str:
    """Antimony rounds to 15."""
    exact = {}
    for site in sites(Markup(sbml)).values():
        for stated in filter(None, map(site.element.get, _VALUE_ATTRIBUTES)):
            with suppress(ValueError):
                if (rounded := float(f"{float(stated):.15g}")) != float(stated):
                    exact[rounded] = repr(float(stated))
    return _STATED_VALUE.sub(lambda match: match[1] + exact.get(float(match[2]), match[2]), text)
