"""Each estimate's spread and prior, in the `distrib` package of SBML Level 3."""

import math

import numpy as np

from sbml_infer.formats.export.estimates import Estimates
from sbml_infer.formats.export.markup import Element, Markup, nest
from sbml_infer.formats.export.values import exact, sites
from sbml_infer.problem.priors import Prior

NAMESPACE = "http://www.sbml.org/sbml/level3/version1/distrib/version1"
# By these names a later export knows what to replace.
PRIOR, ESTIMATE = "sbml-infer prior", "sbml-infer estimate"


def add_uncertainty(markup: Markup, estimates: Estimates) -> None:
    root, found = markup.root, sites(markup)
    declared = [key.removeprefix("xmlns:") for key, value in root.attributes.items() if value == NAMESPACE]
    ns = declared[0] if declared else "distrib"
    name = f"{ns}:name" if root.get("version") == "1" else "name"

    written = False
    for parameter in estimates.description.parameters:
        stated = {PRIOR: _prior(parameter.prior, ns), ESTIMATE: _spread(estimates, parameter.id, ns)}
        lines = [
            line
            for title, content in stated.items()
            if content
            for line in nest(f"{ns}:uncertainty", content, f'{name}="{title}"')
        ]
        if lines and parameter.id in found:
            _attach(markup, found[parameter.id].element, lines, ns)
            written = True
    if written and not declared:
        markup.set(root, f"xmlns:{ns}", NAMESPACE)
        markup.set(root, f"{ns}:required", "true")


def remove_uncertainty(markup: Markup, names: set[str]) -> None:
    """Drop what an earlier export said about ids that now get other values."""
    for name, site in sites(markup).items():
        for listed in site.element.find("listOfUncertainties") if name in names else ():
            ours = [element for element in listed.children if element.get("name") in (PRIOR, ESTIMATE)]
            for element in [listed] if ours and ours == listed.children else ours:
                markup.remove(element)


def _attach(markup: Markup, element: Element, lines: list[str], ns: str) -> None:
    if listed := element.first("listOfUncertainties"):
        markup.insert(listed, lines)
    else:
        markup.insert(element, nest(f"{ns}:listOfUncertainties", lines))


def _spread(estimates: Estimates, name: str, ns: str) -> list[str]:
    row = estimates.table.loc[name]
    lines = [
        f'<{ns}:uncertParameter {ns}:type="{kind}" {ns}:value="{exact(row[column])}"/>'
        for kind, column in (("mean", "mean"), ("standardDeviation", "sd"))
        if math.isfinite(row[column])
    ]
    if math.isfinite(row["lower"]) and math.isfinite(row["upper"]):
        kind = "confidenceInterval" if estimates.draws is None else "credibleInterval"
        ends = f'{ns}:valueLower="{exact(row["lower"])}" {ns}:valueUpper="{exact(row["upper"])}"'
        lines.append(f'<{ns}:uncertSpan {ns}:type="{kind}" {ends}/>')
    return lines


def _prior(prior: Prior, ns: str) -> list[str]:
    if not (call := _distribution(prior)):
        return []
    mathml = f'<math xmlns="http://www.w3.org/1998/Math/MathML">{call}</math>'
    return nest(f"{ns}:uncertParameter", [mathml], f'{ns}:type="distribution"')


def _distribution(prior: Prior) -> str | None:
    """MathML that `read_distributions` reads back, or None for a prior that only the note can state."""
    if (stated := prior.stated()) is None or stated.family == "improper":
        return None
    bounds = [_number(prior.lower), _number(prior.upper)] if stated.is_cut else []
    if stated.logarithmic and stated.family == "normal":
        return _call("lognormal", stated.arguments, bounds)
    arguments = () if stated.is_flat else stated.arguments
    if stated.family == "exponential":  # distrib takes its rate
        arguments = (1 / arguments[0],)
    if not stated.logarithmic:
        return _call(stated.family, arguments, bounds)
    call = _call(stated.family, arguments, [f"<apply><ln/>{bound}</apply>" for bound in bounds])
    return f"<apply><exp/>{call}</apply>"


def _call(kind: str, arguments: tuple[float, ...], bounds: list[str]) -> str:
    url = f"http://www.sbml.org/sbml/symbols/distrib/{kind}"
    operands = "".join([*map(_number, arguments), *bounds])
    return f'<apply><csymbol encoding="text" definitionURL="{url}">{kind}</csymbol>{operands}</apply>'


def _number(value: float) -> str:
    if math.isinf(value):
        return "<infinity/>" if value > 0 else "<apply><minus/><infinity/></apply>"
    return f"<cn>{np.format_float_positional(float(value), trim='-')}</cn>"
