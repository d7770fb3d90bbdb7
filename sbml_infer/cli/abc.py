"""The options of particle methods, which `sample` and `select` share."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any

import typer

from sbml_infer.cli.options import number, with_fields
from sbml_infer.errors import Error


def _option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(
        *names, help=text, rich_help_panel="Particles and ABC", show_default=False, **settings
    )


@dataclass(frozen=True)
class Particles:
    particles: Annotated[int | None, _option("How many for each model.")] = None
    tolerances: Annotated[
        str | None,
        _option(
            "ABC's falling tolerances, such as 50,20,8, or just the last. Default: they set themselves.",
            "--tolerances",
            "--tolerance",
            metavar="LIST",
        ),
    ] = None
    simulations: Annotated[int | None, _option("ABC's budget. Default: 5,000 for each particle.")] = None
    simulate_noise: Annotated[
        bool | None,
        _option(
            "Add measurement noise to ABC's simulations. Default: if a model is stochastic.",
            "--simulate-noise/--no-simulate-noise",
        ),
    ] = None
    adaptive_weights: Annotated[
        bool | None, _option("Weigh each measurement by the spread of its simulations.", "--adaptive-weights")
    ] = None

    def settings(self, kind: type, method: str) -> dict[str, Any]:
        """The options that were given, as the class `kind` takes them."""
        known, settings = {field.name for field in fields(kind)}, {}
        for option, value in vars(self).items():
            if value is None:
                continue
            name = "noise" if option == "simulate_noise" else option
            if option == "tolerances":
                value = [number(text, "--tolerances") for text in value.replace(",", " ").split()]
                if "tolerance" in known:
                    name, value = "tolerance", value[0] if len(value) == 1 else value
            if name not in known:
                raise Error(
                    f"--{option.replace('_', '-')} does not apply to --method {method}. Leave it out."
                )
            settings[name] = value
        return settings


def with_particles(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `Particles`, which it receives as its argument `particles`."""
    return with_fields(command, "particles", Particles)
