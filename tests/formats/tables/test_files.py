"""Tables as people save them give the clean table's numbers, or a message."""

import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

import sbml_infer as si
from sbml_infer.formats.sheets import grids
from sbml_infer.formats.tables import describe

TEXT = 'species A = 1, B = 0; A -> B; k * A; k = 1; B is "phospho B"'
MODEL = si.Model.from_antimony(f"unit time_unit = 60 second; {TEXT}")
CLEAN = [("A", 0, 1234.5), ("A", 1.5, 0.25), ("B", 1.5, 7)]


def points(data, model=MODEL, **options):
    table = describe(model, data, **options).measurements
    return sorted(zip(table["observable"], table["time"], table["value"], strict=True))


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8", name="blots.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "time,A,B\n0,1234.5,\n1.5,0.25,7\n",
        "B,A,time\r\n7,0.25,1.5\r\nn.a.,1234.5,0",
        "sep=;\nTime;a;b\n0;1234,5;\n1,5;0,25;7\n",
        "time;A;B\n0;1.234,5;\n1,5;0,25;7\n",
        'time,A,B\n0,"1,234.5",NA\n1.5,2.5E-1,7\n',
        "Time (min)\t[A] (nM)\tphospho B\n0\t1234.5\n1.5\t0.25\t7\n",
        "time  A  B\n0  1234.5  -\n1.5  0.25  7\n",
        "Blots, 3 May\nTime,12:30\n\n,time,A,B\n,0,1234.5,\n,,,\n,1.5,0.25,7\n,Total,1234.75,7\n* a note\n",
        "time,A,B\ns,nM,nM\n0,1234.5,\n90,0.25,7\n",
        "Time after A addition (min),A,B\n0,1234.5,\n1.5,0.25,7\n",
        "time,A,B\n0,1234.5,\nWashed here\n1.5,0.25,7\n",
        "Time [h],A,B\n0,1234.5,\n0.025,0.25,7\n",
        "time,A,B\n0,1234.5,\n90 s,0.25,\ntime,A,B\n1.5min,,7\n",
        "Observable,Time,Value\nB,1.5,7\nA,0,1234.5\nA ,1.5,0.25\nB,0,\n",
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_spellings_of_one_table(file, text):
    assert points(file(text)) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_excels_encodings(file, encoding):
    table = file("time\tdose (µM)\tA\n0\t2\t1\n", encoding)
    assert list(describe(MODEL, table, set={"k": "dose (µM)"}).experiments) == ["k=2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('time,A\n0,"1,234"\n', r"row 2: 'A' is '1,234', which may mean 1234 or 1\.234"),
        ("time;A\n0;1.234\n", "may mean"),
        ("time;A\n0,5;1.234\n", "may mean"),
        ("time;A\n0;0,5\n1;0.5\n", "one mark throughout"),
        ("time,A\n0,0,5\n", "row 2: it has 3 cells under 2 headers"),
        ("time,A\n\n0,~0.1\n", "row 3: 'A' is '~0.1', which is not a number"),
        ("time,A\n0,10³\n", "not a number"),
        ("time,A\n,1\n", "Give each row its time"),
        ("time,A\n-5,1\n", "start at time 0"),
        ("time,A\n5 s,1\n7,1\n", "with no unit"),
        ("time (cycles),A\n1,1\n", "'cycles', is not known"),
        ("time,time,A\n1,2,1\n", "could both be the time"),
        ("x,A\n1,1\n", "no column 'time'"),
        ("time,AA\n1,1\n", "Did you mean 'A'"),
        ("time,observable,value\n1,AA,1\n", "row 2.*Did you mean 'A'"),
        ("time,A,A_sd\n0,1,0\n", "'A_sd' is '0'.*above 0"),
        ('time,A,note\n0,1,"odd\n1,2,fine\n', "Close the quote"),
        ("time,A (10 nM),A (100 nM)\n1,1,5\n", "'10 nM' is no known unit"),
        ("time,A,A (+ inhibitor)\n1,1,5\n", "inhibitor' is no known unit"),
        (",WT,,KO,\ntime,A,B,A,B\n1,1,2,3,4\n", "headed 'WT' and 'KO'"),
        ("10 nM\ntime,A\n1,1\n2,2\n\n100 nM\ntime,A\n1,5\n2,9\n", "row 6: '100 nM' heads rows"),
        ("time,A\nWT\n1,1\n2,2\nKO\n1,5\n2,9\n", "'KO' heads rows"),
        ("Sample,time,A\nWT,1,1\nWT,2,2\nKO,1,5\nKO,2,9\n", "'Sample' tells apart"),
        ("A,time,B\n1,1,1\n1,2,2\n10,1,5\n10,2,9\n", "--set 'A=A' for a dose"),
        ("time,A,A\n,WT,KO\n1,1,0.1\n", "'WT' is no known unit"),
        ("time,observable,level\n1,A,1\n", "none named 'value'"),
        ("time,A\n", "no measurements"),
        ("", "is empty"),
    ],
)
def test_doubtful_tables_get_a_message(file, text, message):
    with pytest.raises(si.Error, match=message):
        describe(MODEL, file(text))


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.234), (".", 1234)])
def test_a_stated_decimal_mark_settles_it(file, decimal, value):
    assert points(file("time;A\n0;1,234\n"), decimal=decimal) == [("A", 0, value)]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5), st.sampled_from(".,")
)
def test_every_digit_survives(values, mark):
    table = pd.DataFrame({"time": f"0{mark}5", "A": [repr(value).replace(".", mark) for value in values]})
    assert describe(MODEL, table, decimal=mark, noise="box-draper").measurements["value"].tolist() == values


def test_units_of_time(file):
    table = file("Time (h),A\n2,1\n")
    with pytest.warns(UserWarning, match="converted from 'h' to 'min'"):
        assert points(table) == [("A", 120, 1)]
    assert points(table, time_unit="s") == [("A", 7200, 1)]
    undeclared = describe(si.Model.from_antimony(TEXT), table)
    assert undeclared.measurements["time"].tolist() == [2]
    assert "declares no unit" in undeclared.notes[0]


def test_replicate_columns_steady_states_and_a_named_time(file):
    table = file("when,A,A,A rep3\nsteady state,1,2,3\n")
    assert points(table, time="when") == [("A", math.inf, value) for value in (1, 2, 3)]


@pytest.mark.parametrize("header", ["A_sd", "A SD", "SD A", "A (SD)", "sd", "a_SEM (nM)"])
def test_spellings_of_an_sd_column(file, header):
    table = describe(MODEL, file(f"time,A,{header}\n0,1,0.5\n")).measurements
    assert table[["value", "override_0"]].to_numpy().tolist() == [[1, 0.5]]


def test_what_matches_nothing_is_named(file):
    table = file("time,A,Bb\n0,1,2\n")
    with pytest.warns(UserWarning, match=r"column 'Bb' matches nothing.*Did you mean 'B'"):
        assert "'Bb'" in describe(MODEL, table).notes[0]
    assert not describe(MODEL, table, ignore="Bb").notes
    with pytest.warns(UserWarning, match="observable 'actin' matches nothing"):
        describe(MODEL, file("time,observable,value\n0,A,1\n0,actin,1\n"))


def test_doses_are_not_pooled_as_replicates(file):
    rows = "\n0,1,1\n1,1,2\n0,10,3\n1,10,4\n"
    with pytest.raises(si.Error, match="--set ID=dose"):
        describe(MODEL, file("time,dose,A" + rows))
    with pytest.warns(UserWarning, match="'replicate'"):
        assert len(points(file("time,replicate,A" + rows))) == 4


def test_a_workbook_with_a_title_merged_cells_and_other_sheets(tmp_path):
    book = Workbook()
    book.active.append(["Protocol"])
    sheet = book.create_sheet("blots")
    for row in (
        ["Blots"],
        [],
        [None, "k", "time", "A", "B"],
        [None, 2, 0, 1234.5],
        [None, None, 1.5, "0,25", 7],
    ):
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    book.save(path := tmp_path / "blots.xlsx")
    assert points(path) == CLEAN
    assert list(describe(MODEL, path).experiments) == ["k=2"]

    other = book.create_sheet("again")
    other.append(["time", "A"])
    other.append([3, 4])
    book.save(path)
    with pytest.raises(si.Error, match=r"blots, again\. Choose one with --sheet"):
        points(path)
    assert points(path, sheet="again") == [("A", 3, 4)]

    other.append([4, "=B2*2"])
    book.save(path)
    with pytest.raises(si.Error, match="cell B3 holds a formula but not its result"):
        points(path, sheet="again")


def test_hidden_rows_are_refused_if_they_hold_numbers(tmp_path):
    book, path = Workbook(), tmp_path / "blots.xlsx"
    for row in (["Blots of 3 May"], ["time", "A"], [0, 1], [1, 9], [2, 3], ["a remark"]):
        book.active.append(row)
    for row in (1, 6):
        book.active.row_dimensions[row].hidden = True
    book.save(path)
    assert len(points(path)) == 3
    book.active.row_dimensions[4].hidden = True
    book.save(path)
    with pytest.raises(si.Error, match=r"hidden or filtered out: 4\. Show them"):
        points(path)


def test_comments_are_skipped_and_labels_are_not(file):
    table = file("gel,time,A\n# scanned twice, see notes\n# 1,0,5\n#\xa01,1,6\n")
    assert describe(MODEL, table, scale_per="gel").measurements["series"].tolist() == ["A, gel # 1"] * 2


def test_a_dataframe_may_be_indexed_by_time():
    frame = pd.DataFrame({"A": [1234.5, 0.25], "B": [None, 7]}, pd.Index([0, 1.5], name="time"))
    assert points(frame) == CLEAN


def test_unreadable_and_oversized_files(file, tmp_path, monkeypatch):
    for path, message in [
        (tmp_path / "no.csv", "cannot be read"),
        (file("x", name="a.xlsx"), "as a workbook"),
    ]:
        with pytest.raises(si.Error, match=message):
            describe(MODEL, path)
    monkeypatch.setattr(grids, "MAX_CELLS", 3)
    with pytest.raises(si.Error, match="limit of 3 cells"):
        describe(MODEL, file("time,A\n0,1\n1,1\n"))


@pytest.mark.parametrize(
    "text",
    [
        ",Rep 1,Rep 2\ntime,A,A\n1,1,3\n2,2,4\n",
        "time,A,A\n,rep 1,rep 2\n1,1,3\n2,2,4\n",
        "time,A (gel A),A (gel B)\n1,1,3\n2,2,4\n",
        "Experiment 1\ntime,A\n1,1\n2,2\nExperiment 2\ntime,A\n1,3\n2,4\n",
        "Blots\ntime,A\n1,1\n2,2\nBlots\ntime,A\n1,3\n2,4\n",
        "sample,time,A\nmouse 1,1,1\nmouse 1,2,2\nmouse 2,1,3\nmouse 2,2,4\n",
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_layouts_of_replicates(file, text):
    assert points(file(text)) == [("A", 1, 1), ("A", 1, 3), ("A", 2, 2), ("A", 2, 4)]


def test_problems_that_cannot_be_fitted_are_refused_at_once(file):
    with pytest.raises(si.Error, match="nothing to estimate"):
        si.fit(si.Problem(MODEL, file("time,A,A_sd\n1,1,1\n")))
    assert "ONLY THE NOISE" in si.fit(si.Problem(MODEL, file("time,A\n1,1\n2,1\n"))).verdict()[0]
    with pytest.raises(si.Error, match="gives 0 for B at time 0"):
        si.fit(si.Problem(MODEL, file("time,B\n0,0.1\n1,1\n"), ["k"], noise="lognormal"))
