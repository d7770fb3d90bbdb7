"""The progress bar and messages, on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sbml_infer.methods.method import Progress

_LOG_EVERY = 30.0  # seconds between lines where there is no terminal, as in a scheduler's log


def in_notebook() -> bool:
    return "ipykernel" in sys.modules


def is_interactive() -> bool:
    return in_notebook() or hasattr(sys, "ps1")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Callable[[Progress], None]]:
    if not shown:
        yield lambda _: None
    elif in_notebook():
        yield _lines(title, 0.5, rewrite=True)  # Rich's bar would need ipywidgets
        print(f"\r{'':110}\r", end="", file=sys.stderr, flush=True)
    elif sys.stderr.isatty():
        from rich import progress as parts
        from rich.console import Console

        with parts.Progress(
            parts.TextColumn(title, markup=False),
            parts.BarColumn(bar_width=20),
            parts.TaskProgressColumn(),
            parts.TimeElapsedColumn(),
            parts.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        ) as bar:
            task = bar.add_task("", total=1.0)
            # At 100% Rich would stop the clock, and the fraction is only an estimate.
            yield lambda now: bar.update(task, completed=min(now.fraction, 0.99), description=now.note)
    else:
        yield _lines(title, _LOG_EVERY, rewrite=False)


def _lines(title: str, every: float, rewrite: bool) -> Callable[[Progress], None]:
    began = last = time.monotonic()

    def show(now: Progress) -> None:
        nonlocal last
        if time.monotonic() - last >= every:
            last = time.monotonic()
            line = f"{title} {now.fraction:4.0%} after {last - began:.0f} s  {now.note}"
            print(f"\r{line:110.110}" if rewrite else f"{line}\n", end="", file=sys.stderr, flush=True)

    return show
