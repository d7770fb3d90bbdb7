"""Tables as text that a spreadsheet opens safely."""

import pandas as pd


def delimited(frame: pd.DataFrame, separator: str = ",") -> str:
    """Text that a spreadsheet would take for a formula gets the apostrophe that keeps it text."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    texts = {name: frame[name].map(inert) for name in frame.select_dtypes(exclude="number")}
    return frame.assign(**texts).rename(columns=inert).to_csv(sep=separator, index=False, lineterminator="\n")
