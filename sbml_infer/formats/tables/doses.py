"""The dosing rows of a table, as NONMEM has them: boluses, infusions, and their repeats."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Bools, Floats, group
from sbml_infer.errors import Error
from sbml_infer.formats.sheets.sheet import plain
from sbml_infer.formats.tables.columns import find_column
from sbml_infer.formats.tables.points import Table
from sbml_infer.formats.tables.rows import RESETS

DURATIONS = ("TINF", "DUR")  # of an infusion
NONMEM = ("EVID", "RATE", "II", "ADDL", "SS", "CMT", *DURATIONS)
SUBJECTS = ("ID", "subject", "subject id", "USUBJID", "patient", "individual", "animal")
MOST_DOSES = 10_000  # of one row
INSTANT = 1e-9  # the share of its time by which a dose follows a sample that was taken just before it


def holds_subjects(column: str) -> bool:
    return plain(column) in map(plain, SUBJECTS)


def with_unmeasured(table: Table, subjects: list[str], treatments: list[str]) -> Table:
    """With a point that has no value for each individual that was never measured, so that its doses make an
    experiment. Its rows must state all that the measured ones do, and name none but their groups and ids."""
    rows = table.conditions.replace("", np.nan).infer_objects().rename_axis(None)
    who = rows.groupby(subjects, sort=False).ngroup()
    rows = rows[who.notna() & ~who.isin(who.iloc[table.points["row"]])]
    each = rows.groupby(who[rows.index])
    stated, measured = each.first(), pd.concat([table.settings, table.groups], axis=1)
    is_clear = each.nunique()[[*table.settings, *treatments]].le(1).all(axis=1)
    for name, cells in table.settings.items():
        is_number = pd.to_numeric(stated[name], errors="coerce").abs() < np.inf
        is_clear &= is_number | stated[name].isin(cells.unique())
    if treatments:
        known = pd.MultiIndex.from_frame(measured[treatments])
        is_clear &= pd.MultiIndex.from_frame(stated[treatments]).isin(known)
    if not is_clear.any():
        return table
    stated, firsts = stated[is_clear], rows.index.to_series().groupby(who).first()[is_clear]
    points = table.points.iloc[[0] * len(stated)].assign(
        row=firsts.to_numpy(), time=np.nan, value=np.nan, reference=""
    )
    added = {"points": points, "settings": stated[table.settings.columns]}
    added["groups"] = stated[table.groups.columns].astype(object).fillna("")
    return replace(
        table, **{key: pd.concat([getattr(table, key), x], ignore_index=True) for key, x in added.items()}
    )


def read_doses(
    table: Table, columns: Mapping[str, str], labels: pd.Series, shared: Collection[str], may_idle: bool
) -> tuple[Table, dict[str, pd.DataFrame]]:
    """The doses of each experiment: species, time, amount and rate. `labels` name each point's experiment.

    A dose goes to the experiments that agree with its row in the columns `shared`, wherever it is not blank.
    If doses `may_idle`, as those of an individual who was never measured, that is no cause for a warning.
    """
    sheet, stated = table.sheet, table.conditions[list(shared)]
    doses = pd.concat([_rows(table, *pair) for pair in columns.items()], ignore_index=True)
    measured = replace(table, points=table.points.dropna(subset="time"))
    _refuse_others(measured, doses)
    points, found, is_used = table.points.copy(), {}, np.zeros(len(doses), bool)
    cells = stated.iloc[doses["row"]]
    asked = pd.concat([table.settings, table.groups], axis=1)[list(shared)]
    is_blank = (cells.isna() | (cells == "")).to_numpy(bool)
    # By the columns that they fill and then by those cells, so that each subject finds its own at once.
    by_cells: dict[tuple[int, ...], dict[tuple, list[int]]] = {}
    for dose, (row, blank) in enumerate(zip(cells.to_numpy(object), is_blank, strict=True)):
        filled = tuple(np.flatnonzero(~blank).tolist())
        by_cells.setdefault(filled, {}).setdefault(tuple(row[~blank]), []).append(dose)
    kinds, wanted = (
        doses.groupby(["species", "time", doses["rate"] > 0]).ngroup().to_numpy(),
        asked.to_numpy(object),
    )
    times, each = points["time"].to_numpy(copy=True), _repeated(doses)
    repeats, starts = group(each["dose"].to_numpy()), each["time"].to_numpy()
    for label, own in points.groupby(labels).indices.items():
        given = sorted(
            x for at, some in by_cells.items() for x in some.get(tuple(wanted[own[0], list(at)]), ())
        )
        is_used[given] |= not np.isnan(times[own]).all()
        if len({*kinds[given]}) < len(given):
            why = (
                "is a second dose at that time. If it is another subject's, name the column of subjects 'ID'."
            )
            table.refuse(doses.iloc[given][pd.Index(kinds[given]).duplicated()], "column", why)
        rows = [row for dose in given for row in repeats[dose]]
        found[str(label)] = each.take(rows)
        if not {*starts[rows]}.isdisjoint(times[own]):
            found[str(label)], times[own] = _in_order(each.take(rows), points.iloc[own])
    points["time"] = times
    _refuse_returning(measured, list(filter(holds_subjects, shared)), list(shared), doses)
    if not is_used.any():
        raise Error(f"{sheet.name}: no dose belongs to rows with measurements. Give both the same labels.")
    if count := doses["row"][~is_used].nunique():
        (table.notes if may_idle else table.warnings).append(
            f"{sheet.name}: {count:,} rows of doses belong to no measurement, and are not used in a fit."
        )
    if (doses["time"].isin(table.points["time"]) & (doses["rate"] == 0)).any() or doses["repeats"].any():
        table.notes.append(
            "A sample at the time of a dose sees it, unless the dose is one of ADDL, or stands below the "
            "sample in rows that are in order of time."
        )
    return replace(table, points=points), found


def _rows(table: Table, species: str, name: str) -> pd.DataFrame:
    sheet, column = table.sheet, find_column(table.sheet, name)
    amount = np.nan_to_num(table.numbers[name], posinf=-1)
    sheet.refuse(amount < 0, column, "is {}. Give an amount above 0, or leave the cell blank.")
    is_dose = amount > 0
    if not is_dose.any():
        raise Error(f"{sheet.name}: the column '{column}' holds no dose.")
    is_timed = np.isfinite(table.times) & (table.times >= 0)
    sheet.refuse(is_dose & ~is_timed, column, "is {}, but its row has no finite time from 0 on. Give it one.")
    event, rate, interval, repeats, steady, *_ = (_numbers(table, key) for key in NONMEM)

    def refuse(wrong: Bools, key: str, why: str) -> None:
        if key in table.numbers:
            sheet.refuse(is_dose & wrong, find_column(sheet, key), why)

    refuse(~np.isin(event, [1, 4]), "EVID", f"is {{}}, but '{column}' holds a dose. A dose has 1.")
    refuse(
        steady != 0,
        "SS",
        "is {}, but steady-state dosing is not supported. Give the doses that lead to it, by II and ADDL.",
    )
    refuse(
        ~(np.isfinite(rate) & (rate >= 0)),
        "RATE",
        "is {}, but a modelled rate or duration is not supported. Give the amount per unit of time.",
    )
    for key in DURATIONS:
        duration = _numbers(table, key)
        refuse(~(np.isfinite(duration) & (duration >= 0)), key, "is {}. Give the infusion's duration.")
        implied = np.divide(amount, duration, out=rate.copy(), where=duration > 0)
        refuse(
            (rate > 0) & ~np.isclose(rate, implied, 0.01, 0), key, "is {}, unlike what RATE says. Keep one."
        )
        rate = np.where(rate > 0, rate, implied)
    is_count = (repeats >= 0) & (repeats <= MOST_DOSES) & (repeats == repeats.round())
    refuse(~is_count, "ADDL", f"is {{}}. Give a whole number of further doses, up to {MOST_DOSES:,}.")
    refuse(
        (repeats > 0) & ~(np.isfinite(interval) & (interval > 0)),
        "ADDL",
        "is {}, but no II above 0 says how often.",
    )
    if np.isnan(table.time_factor):
        for key in ("RATE", "ADDL", *DURATIONS):
            refuse(
                _numbers(table, key) > 0,
                key,
                "is {}, but the times have several units. Write them all in one.",
            )
    factor = np.nan_to_num(table.time_factor, nan=1)
    doses = {"time": table.times, "amount": amount, "rate": rate / factor, "interval": interval * factor}
    frame = pd.DataFrame(doses | {"repeats": repeats, "species": species, "column": column})
    return frame[is_dose].rename_axis("row").reset_index()


def _numbers(table: Table, key: str) -> Floats:
    cells = table.numbers.get(key, np.zeros(len(table.sheet)))
    return np.where(np.isnan(cells), 0, cells)


def _refuse_others(table: Table, doses: pd.DataFrame) -> None:
    """What NONMEM would do, and we would not."""
    sheet, event = table.sheet, _numbers(table, "EVID")
    is_dose = np.isin(np.arange(len(sheet)), doses["row"])
    if "EVID" in table.numbers:
        column = find_column(sheet, "EVID")
        sheet.refuse(
            np.isin(event, [1, 4]) & ~is_dose, column, "is {}, but the row has no amount. Give it one."
        )
        sheet.refuse((event > 2) & (table.times != 0), column, RESETS)
    if "CMT" in table.numbers:
        column, targets = find_column(sheet, "CMT"), _numbers(table, "CMT")
        parts = [
            (own["row"], "each species its own column of amounts") for _, own in doses.groupby("species")
        ]
        points = table.points.groupby("observable")
        parts += [(own["row"], "each observable its own column of values") for _, own in points]
        for rows, remedy in parts:
            differs = np.isin(np.arange(len(sheet)), rows) & (targets != targets[rows.iloc[0]])
            sheet.refuse(differs, column, f"is {{}}, unlike in rows above it. Give {remedy}.")


def _refuse_returning(table: Table, subjects: list[str], shared: list[str], doses: pd.DataFrame) -> None:
    """To NONMEM, an ID that comes again after another is a new subject. In a table of doses, and then of
    samples, it is the same one. A second block of both, which goes back in time, has the two readings."""
    if not subjects:
        return
    who = table.conditions[shared].astype(object).fillna("").groupby(shared, sort=False).ngroup().to_numpy()
    block = np.cumsum(np.diff(who, prepend=-1) != 0)
    is_whole = np.isin(block, block[doses["row"]]) & np.isin(block, block[table.points["row"]])
    spans = pd.Series(table.times[is_whole]).groupby([who[is_whole], block[is_whole]]).agg(["min", "max"])
    restarts = spans.index[spans["min"] < spans["max"].groupby(level=0).shift()].get_level_values(1)
    why = "is {} again, with earlier times. If this is another subject or occasion, give it its own label."
    table.sheet.refuse(np.isin(block, restarts), find_column(table.sheet, subjects[0]), why)


def _repeated(doses: pd.DataFrame) -> pd.DataFrame:
    each = doses.loc[doses.index.repeat(doses["repeats"].astype(int) + 1)]
    count = each.groupby(level=0).cumcount().to_numpy()
    # Rounding keeps the third dose after 0.1 on the sample at 0.3.
    times = [float(f"{time:.14g}") for time in each["time"] + count * each["interval"]]
    return each.assign(time=np.where(count > 0, times, each["time"]), is_repeat=count > 0).reset_index(
        names="dose"
    )


def _in_order(doses: pd.DataFrame, points: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """The doses and the points' times, of which some are put off so that a trough is sampled first."""
    times, samples = points["time"].copy(), points.dropna(subset="value")
    written = pd.concat([doses[~doses["is_repeat"]], samples])[["row", "time"]].sort_values("row")
    is_sorted = written["time"].is_monotonic_increasing
    for index, dose in doses[(doses["rate"] == 0) & doses["time"].isin(samples["time"])].iterrows():
        is_then = points["time"] == dose["time"]
        is_trough = is_then & (dose["is_repeat"] | (is_sorted & (points["row"] < dose["row"])))
        if is_trough.any():
            doses.loc[index, "time"] = times[is_then & ~is_trough] = dose["time"] + INSTANT * max(
                dose["time"], 1
            )
    return doses, times
