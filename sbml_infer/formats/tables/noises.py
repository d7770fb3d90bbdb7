"""The kinds of noise that a user can name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sbml_infer.errors import Error, unknown
from sbml_infer.problem.counts import NEGATIVE_BINOMIAL, POISSON
from sbml_infer.problem.noise import FAMILIES, LAPLACE, NORMAL, NoiseFamily


@dataclass(frozen=True)
class Noise:
    """The width may have a part that is absolute, and one in proportion to the prediction."""

    family: NoiseFamily
    transformation: Literal["lin", "log"] = "lin"
    absolute: bool = True
    proportional: bool = False


KINDS = {
    **{family.name: Noise(family) for family in (*FAMILIES.values(), POISSON, NEGATIVE_BINOMIAL)},
    **{f"log{family.name}": Noise(family, "log") for family in (NORMAL, LAPLACE)},
    "proportional": Noise(NORMAL, absolute=False, proportional=True),
    "combined": Noise(NORMAL, proportional=True),
}


def noise_of(option: Any, observable: str) -> Noise:
    kind = option.get(observable, "normal") if isinstance(option, Mapping) else option
    if kind == "binomial":
        raise Error("Binomial noise needs its trials: si.Binomial(100), or --noise binomial:100.")
    if not isinstance(kind, NoiseFamily) and str(kind) not in KINDS:
        raise unknown(str(kind), KINDS, "a kind of noise")
    noise = Noise(kind) if isinstance(kind, NoiseFamily) else KINDS[kind]
    if noise.family.integrates_width and isinstance(option, Mapping):
        raise Error(f"{noise.family.name.title()} noise applies to all observables or to none.")
    return noise
