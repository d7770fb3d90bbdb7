"""Synthetic tables in the manner of other programs mean what they say, or are refused with the cause."""

import datetime as dt
import math
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy.stats import norm

import sbml_infer as si
from sbml_infer.formats.tables import describe
from sbml_infer.formats.tables.conventions import is_unit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODEL = si.Model.from_antimony(
    """compartment c = 4; species S in c, P in c, CD4 in c, T in c, SE in c, a in c, dye in c, x1 in c
    species x2 in c; substanceOnly species Q in c; CD4 + T + SE => a + dye + x1 + x2; 0 * k
    S => P; c * k * S; Q => ; k * Q; Y := 2 * S
    S = 10; P = 0; CD4 = 0; T = 0; SE = 0; a = 0; dye = 0; x1 = 0; x2 = 0; Q = 40; k = 0.5; n = 1; drug = 0
    a is "dye (plasma)"; dye is "dye (liver)"; x1 is "Ca"; x2 is "Ca"; Y is "total signal"; k is "decay rate"
    """
)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return describe(MODEL, tmp_path / "table.txt", **options)

    return read


def rows(description):
    """Observable, time, value, and then the SD and the experiment, where there are any."""
    found = description.measurements.reindex(
        columns=["observable", "time", "value", "override_0", "experiment"]
    )
    return [
        (*row[:3], *(x for x in row[3:] if not re.match("sd|default", str(x)))) for row in found.to_numpy()
    ]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("#   time   S\n  1.0e+00  6.0e+00\n", {}, [("S", 1, 6)]),
        ("# S and P in time\n#time S\n1 6\n# 2 3\n", {}, [("S", 1, 6)]),
        ("# time course of S and P\ntime S\n1 6\n", {}, [("S", 1, 6)]),
        ("#,time,S\n0,1,6\n", {}, [("S", 1, 6)]),
        ("# Time\t[S]\tValues[total signal]\t\n1\t6\t12\t\n", {}, [("S", 1, 6), ("Y", 1, 12)]),
        ("Time\t[S]\t[S]_0\n1\t6\t20\n2\t4\t\n", {}, [("S", 1, 6, "S=20"), ("S", 2, 4, "S=20")]),
        ("Time\t[S]\tValues[decay rate].InitialValue\n1\t6\t2\n", {}, [("S", 1, 6, "k=2")]),
        ("time,dye (plasma),dye (liver) (nM)\n1,6,2\n", {}, [("a", 1, 6), ("dye", 1, 2)]),
        ("time,S,SE,T\n1,6,2,3\n", {}, [("S", 1, 6), ("SE", 1, 2), ("T", 1, 3)]),
        ("time,S,drug (nM)\n1,6,2\n", {}, [("S", 1, 6, "drug=2")]),
        ("time,S (KO)\n1,6\n", {"observe": {"S (KO)": "S"}}, [("S (KO)", 1, 6)]),
        ("ID,TIME,DV,MDV\n1,0,0,1\n1,1,6,0\n1,2,.,.\n", {"observe": {"DV": "S"}}, [("DV", 1, 6)]),
        ("TIME,EVID,CMT,DV\n0,1,1,0\n1,0,2,6\n2,2,2,0\n", {"observe": {"DV": "S"}}, [("DV", 1, 6)]),
        ("TIME AMT DV\n0. 25 0\n1 0 6\n", {"observe": {"DV": "S"}, "ignore": "AMT"}, [("DV", 1, 6)]),
        ("TIME,DVID,DV\n1,1,6\n1,2,4\n", {"observe": {"1": "S", "2": "P"}}, [("1", 1, 6), ("2", 1, 4)]),
        ("time,P,SD,N\n1,6,0.6,4\n", {}, [("P", 1, 6, 0.3)]),
        ("time,P,SEM,N\n1,6,0.6,4\n", {}, [("P", 1, 6, 0.6)]),
        ("time,P_mean,P_n,P_sd\n1,6,4,0.6\n", {}, [("P", 1, 6, 0.3)]),
        ("time,P,,,S\n,Mean,SD,N,Mean,SD,N\n1,6,0.6,4,2,3,9\n", {}, [("P", 1, 6, 0.3), ("S", 1, 2, 1)]),
        (",P,,,S\ntime,Mean,SD,N,Mean,SD,N\n1,6,0.6,4,2,3,9\n", {}, [("P", 1, 6, 0.3), ("S", 1, 2, 1)]),
        (",P\ntime,Mean,SD,N\n1,6,0.6,4\n", {}, [("P", 1, 6, 0.3)]),
        ("time,species,N,mean,sd,se\n1,P,4,6,0.6,0.3\n", {}, [("P", 1, 6, 0.3)]),
        ("time,P:Y1,P:Y2\n1,6,5\n", {}, [("P", 1, 6), ("P", 1, 5)]),
        ("time,unit,S\n30,min,6\n2,h,1\n", {"time_unit": "h"}, [("S", 0.5, 6), ("S", 2, 1)]),
        ("time,S,time_unit\n30,6,min\n", {"time_unit": "h"}, [("S", 0.5, 6)]),
        ("time,S\n0:30:00,6\n1 day 02:00:00,1\n", {"time_unit": "h"}, [("S", 0.5, 6), ("S", 26, 1)]),
        ("time (min),S\n0:01:30,6\n", {}, [("S", 1.5, 6)]),
        ("time (min),S\nmin,-\n30,6\n", {"time_unit": "h"}, [("S", 0.5, 6)]),
        ("time (mm:ss),S\n1:30,6\n", {"time_unit": "s"}, [("S", 90, 6)]),
        ("time (h:mm),S\n1:30,6\n", {"time_unit": "min"}, [("S", 90, 6)]),
        ("time (cycles),S\n2,6\n", {"time": "time (cycles)"}, [("S", 2, 6)]),
        ("time,S\n1,6\n2,N.D.\n3,-99\n", {"missing": ["n.d.", -99]}, [("S", 1, 6)]),
        ("time,variable,value\n1,S,6\n1,S (KO),x\n", {"ignore": "S (KO)"}, [("S", 1, 6)]),
        ("time,variable,value,unit\n1,S,6,nM\n1,P,4,%\n", {}, [("S", 1, 6), ("P", 1, 4)]),
        ("time,S,notes,operator\n1,6,bubble,AB\n1,5,,CD\n", {}, [("S", 1, 6), ("S", 1, 5)]),
        ("# time S Y()\n1\t6\t12\n", {}, [("S", 1, 6), ("Y", 1, 12)]),
        ("#ID,TIME,DV\n1,1,6\n#1,2,99\n", {"observe": {"DV": "S"}}, [("DV", 1, 6)]),
        ("sample,time,S\na1,1,6\n#a2,2,99\n", {}, [("S", 1, 6)]),
        ("lane,time,S\n#1,1,6\nctrl,2,4\n", {}, [("S", 1, 6), ("S", 2, 4)]),
        ("S,time,P\n#N/A,1,6\n3,2,\n", {}, [("S", 2, 3), ("P", 1, 6)]),
        ("time,S\n1,6\n2,-99.00\n3,-9.9E+01\n", {"missing": {-99}}, [("S", 1, 6)]),
        ("time,S\n1,-70\n2,-99\n", {}, [("S", 1, -70), ("S", 2, -99)]),
        ("time,P,,\n,Mean,SEM,N\n1,6,0.3,4\n", {}, [("P", 1, 6, 0.3)]),
        ("time,S,St. Dev.,P,S.E.M.\n1,6,1,4,2\n", {}, [("S", 1, 6, 1), ("P", 1, 4, 2)]),
        ('"time" "S"\n"1" 0.5 6\n', {}, [("S", 0.5, 6)]),
        ('"time"\t"S"\t"P"\n"1"\t0.5\t6\t\n', {}, [("S", 0.5, 6)]),
        ("name,time,value,sigma\nS,1,6,0.5\n", {}, [("S", 1, 6, 0.5)]),
        ("name,time,S,mean\nx,1,6,5\n", {}, [("S", 1, 6)]),
        ("time,S,SD,S.1,SD.1\n1,6,1,5,2\n", {}, [("S", 1, 6, 1), ("S", 1, 5, 2)]),
        ("...1,time,S...3,S...4\n1,1,6,5\n", {}, [("S", 1, 6), ("S", 1, 5)]),
        ("time,S,P.2\n1,6,5\n", {}, [("S", 1, 6)]),
        ("time after drug in min,S\n30,6\n", {"time_unit": "h"}, [("S", 0.5, 6)]),
        ("durationMin,S\n30,6\n", {"time_unit": "h", "time": "durationMin"}, [("S", 0.5, 6)]),
        ("time after S,P\n30,6\n", {"time_unit": "h"}, [("P", 30, 6)]),
        ("time after a pulse of 5 min,P\n30,6\n", {"time_unit": "h"}, [("P", 30, 6)]),
        ("Time unit,h\nPlate,5\ntime,S\n30,6\n", {"time_unit": "h"}, [("S", 30, 6)]),
        ("Exposure time (s),30\nTime,day 1\ntime,S\n30,6\n", {"time_unit": "h"}, [("S", 30, 6)]),
        ("time,time label,S,T4\n1,early,6,3\n2,late,4,2\n", {}, [("S", 1, 6), ("S", 2, 4)]),
        ("Time course after a 5 min pulse\ntime,S\n30,6\n", {"time_unit": "h"}, [("S", 30, 6)]),
        ("date,time,S,valid\n3 May,1,6,TRUE\n4 May,1,5,TRUE\n", {}, [("S", 1, 6), ("S", 1, 5)]),
    ],
)
def test_conventions(read, text, options, expected):
    assert rows(read(text, **options)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,S (KO)\n1,6\n", "'KO' is no known unit"),
        ("time,P,S (log10)\n1,6,1\n", "'log10' is no known unit"),
        ("time,P,S (n)\n1,6,1\n", "'n' is no known unit"),
        ("time,variable,value\n1,S (cyt),6\n1,S (nuc),2\n", "'cyt' is no known unit"),
        ("time,variable,value\n1,CD4,6\n1,cd4,2\n", "'CD4' and 'cd4' would both be CD4"),
        ("time,S (nM),S (uM)\n1,6,1\n", "would both be S"),
        ("time,S rep1,S rep2,S mean\n1,6,4,5\n", "would both be S"),
        ("time,CD4-\n1,6\n", "no column of measurements"),
        ("time,Ca\n1,6\n", "may mean x1, x2"),
        ("T,S\n1,6\n", "no column 'time'"),
        ("time,S,Drug\n1,6,2\n", "--set 'drug=Drug'"),
        ("time,S,N\n1,6,3\n", "'N' resembles the model's n"),
        ("time,S,SD,n\n1,6,1,3\n", "'n' may be the model's n, or the count of 'S'"),
        ("time,S,SD,N\n1,6,1,\n", "number of replicates"),
        ("time,S (nM),SD (%)\n1,6,10\n", "not in the unit"),
        ("time,SD,S\n1,1,6\n", "beside no values"),
        ("time,S,[Q]_0\n1,6,3\n", "counts Q as an amount"),
        ("time,S,S0\n1,6,20\n", "--set S=S0"),
        ("time,S,,P\n1,6,5,4\n", "has no header"),
        ("time,S,AMT\n0,,25\n1,6,\n", "'AMT' changes what its rows mean"),
        ("time,S,EVID\n1,6,0\n2,,3\n3,5,0\n", "resets the model"),
        ("time,S,outlier\n1,6,\n2,9,x\n3,2,\n", "Delete the rows"),
        ("time,S,dilution\n1,6,10\n2,4,10\n", "Use it in a formula"),
        ("time,S,genotype\n1,6,WT\n2,4,KO\n", "'genotype' tells apart"),
        ("time,S,x\n1,6,a\n2,4,a\n3,2,b\n4,1,b\n", "'x' tells apart"),
        ("time,S,sample\n1,6,WT1\n1,4,KO1\n", "'sample' tells apart"),
        ("time,variable,value,unit\n1,S,6,nM\n2,S,4,uM\n", "'unit' tells apart"),
        ("time,S\nWT\n1,6\n3,2\nKO\n2,5\n4,3\n", "'KO' heads rows"),
        ("time,S\n1,6\ntime,S,P\n2,4,6\n", "row 1: it heads another table"),
        ("time,S\n1:30,6\n", "hours or minutes"),
        ("time,S\n1:30:00,6\n", "--time-unit"),
        ("time (h),unit,S\n1,min,6\n", "has another unit"),
        ("time,S\n1,6\n2,n.d.\n", "--missing 'n.d.'"),
        ("time  S   P\n1         4\n2     4   6\n", "spaces do not show which is missing"),
        ('"time","S"\n"1","6","3"\n', "3 cells under 2 headers"),
        ("time,S\n1,6\n2,-999\n", "often means no value"),
        ("time,S,drug\n1,6,1\n1,4,-99\n", "'drug' is '-99'"),
        ("time,S,drug\n1,6,10 nM\n", "a number without a unit"),
        ("COM,time,S\n.,1,6\nC,2,99\n", "which NONMEM leaves out"),
        ("date,time,S\n3 May,9:00:00,6\n4 May,9:00:00,1\n", "those of the day"),
        ("time,S,time.1,P\n1,6,5,4\n", "tables side by side"),
        ("time,S,time_P,P\n1,6,5,4\n", "the times of other columns"),
        ("time,1,2\nS,6,4\n", "transpose"),
        ("time,rep,S\n1,1,6\n1,2,4\n1,Mean,5\n", "marks rows as 'mean'"),
        ("time,S rep1,S rep2,SD\n1,6,4,1\n", "the mean of its replicates"),
        ("time,S,sd,count\n1,6,1,4\n", "head it 'N'"),
        ("time,S,drug,drug unit\n1,6,10,nM\n1,4,1,uM\n", "several units"),
        ("time,variable,value,unit\n1,S,6,log2 fold change\n", "logarithms"),
        ("observableId,time,measurement,measurementType\nS,1,1,ordinal\n", "by its YAML file"),
        ("observableId,simulationConditionId,time,measurement\nS,a,1,6\nS,b,2,4\n", "tells apart"),
        ("time,S\n1,6\n\nStandards\n5,1\n", "'Standards' heads rows that are set apart"),
    ],
)
def test_refusals_name_the_cause(read, text, cause):
    with pytest.raises(si.Error, match=re.escape(cause)):
        read(text, **({"time_unit": "h"} if text.startswith("date") else {}))


@pytest.mark.parametrize(
    "top",
    ["min,nM\ntime,S", "# time S\n# min nM", "Blots (time in minutes)\ntime,S", "Time unit:,min\ntime,S"],
)
def test_a_unit_of_time_beside_the_header_is_not_passed_over(read, top):
    text = top + ("\n30,6\n" if "," in top else "\n30 6\n")
    with pytest.raises(si.Error, match="'time' has no unit"):
        read(text, time_unit="h")
    assert rows(read(text, time_unit="min")) == rows(read(text, time_unit="h", time="time")) == [("S", 30, 6)]


def test_units():
    assert all(
        map(is_unit, ["nM", "ng/mL", "a.u.", "% of max", "mmol L-1", "1/s", "10^6 cells/mL", "fold change"])
    )
    assert not any(
        map(is_unit, ["1 nM", "10 min", "KO", "log2 fold change", "+ inhibitor", "plasma", "1", ""])
    )


def test_square_brackets_are_a_concentration():
    problem = si.Problem(MODEL, pd.DataFrame({"time": [2], "Q": 1, "[Q]": 1, "[S]": 1}), engine="roadrunner")
    assert problem.predict(problem.nominal) == pytest.approx(np.array([40, 10, 10]) / math.e, rel=1e-4)


def test_all_that_is_left_out_is_counted(read):
    text = "Blots\ntime,variable,value,MDV,lane\n# redone\n"
    text += "1,S,6,0,1\n2,S,NA,0,2\n3,S,0,1,3\n1,actin,1,0,4\n* note\n"
    assert read(text).notes[-1] == (
        "Left out of table.txt: rows of comments (1), rows above the header (1), rows of text alone (1), "
        "rows whose MDV is not 0 (1), missing values (1), rows of 'actin' (1), unused columns (1)."
    )


@pytest.mark.parametrize("name", ["TNFα", "IκBα", "NF-κB", "β-catenin", "IFNγ", "µ", "Δψ", "é", "蛋白"])  # noqa: RUF001
def test_valid_utf8_is_utf8(read, name):
    assert rows(read(f"time,{name}\n1,6\n", observe={name: "S"})) == [(name, 1, 6)]


def test_elapsed_times_of_workbooks_and_frames(tmp_path):
    book = Workbook()
    for row in (["time", "S"], [dt.time(0, 30), 6], [dt.timedelta(hours=26), 2], [1.5, 1]):
        book.active.append(row)
    book.active["A4"].number_format = "h:mm:ss"
    book.save(tmp_path / "times.xlsx")
    frame = pd.DataFrame({"time": pd.to_timedelta([0.5, 26, 36], unit="h"), "S": [6, 2, 1]})
    for data in (tmp_path / "times.xlsx", frame):
        assert rows(describe(MODEL, data, time_unit="h")) == [("S", 0.5, 6), ("S", 26, 2), ("S", 36, 1)]


@pytest.mark.parametrize("is_computed", [False, True])
def test_a_stored_0_counts_only_if_a_spreadsheet_computed_it(tmp_path, is_computed):
    book = Workbook()
    book.active.append(["time", "S"])
    book.active.append([1, "=2-2"])
    book.calculation.fullCalcOnLoad = not is_computed
    book.save(tmp_path / "bare.xlsx")
    with zipfile.ZipFile(tmp_path / "bare.xlsx") as bare, zipfile.ZipFile(tmp_path / "0.xlsx", "w") as stored:
        for name in bare.namelist():
            stored.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", bare.read(name)))
    if is_computed:
        assert rows(describe(MODEL, tmp_path / "0.xlsx", noise="box-draper"))[0][:3] == ("S", 1, 0)
    else:
        with pytest.raises(si.Error, match="cell B2 holds a formula"):
            describe(MODEL, tmp_path / "0.xlsx")


def clock(minutes):
    return f"{minutes // 60}:{minutes % 60:02}:00"


# The header, and how each writes a point: its minutes, initial value, value and SD. Then the options.
WRITERS = {
    "plain": ("time,start,S,S_sd", lambda t, x, y, sd: f"{t / 60},{x},{y},{sd}", {"set": {"S": "start"}}),
    "BioNetGen": ("#  time  init(S)  S  S_SD", lambda t, x, y, sd: f"  {t / 60:.15e}  {x}  {y:e}  {sd}", {}),
    "COPASI": ("# Time\t[S]_0\t[Q]\tSD", lambda t, x, y, sd: f"{t / 60}\t{x}\t{y}\t{sd}", {}),
    "NONMEM": (
        "ID,TIME,EVID,BASE,DV,SD",
        lambda t, x, y, sd: f"1,{t / 60},2,.,0,.\n1,{t / 60},0,{x},{y},{sd}",
        {"set": {"S": "BASE"}, "observe": {"DV": "S"}},
    ),
    "Prism": ("Minutes,[S]_0,S\n,,Mean,SD,N", lambda t, x, y, sd: f"{t},{x},{y},{3 * sd},9", {}),
    "R": (
        '"","time","units","[S]_0","variable","value","se"',
        lambda t, x, y, sd: f'"1",{t},"mins",{x},"S",{y},{sd}',
        {},
    ),
    "write.table": ('"min"\t"[S]_0"\t"S"\t"St. Dev."', lambda t, x, y, sd: f'"1"\t{t}\t{x}\t{y}\t{sd}', {}),
    "PyBNF": (
        "# time  init(S)  S  S_SD",
        lambda t, x, y, sd: f"#{t / 60}\t{x}\t99\t1\n{t / 60}\t{x}\t{y}\t{sd}",
        {},
    ),
    "reader": ("Time;[S]_0;S (nM);SEM", lambda t, x, y, sd: f"{clock(t)};{x};{y};{sd}".replace(".", ","), {}),
}
# A further column: its cells, and whether it leaves the experiment as it is.
EXTRAS = {
    "comment": ("ab", True), "MDV": ("00", True), "actin": ("77", True), "exclude": ("10", False),
    "Drug": ("11", False), "dilution": ("22", False), "S(KO)": ("12", False),
}  # fmt: skip
HUNDREDTHS = st.integers(1, 2000).map(lambda x: x / 100)
POINTS = st.lists(
    st.tuples(st.integers(0, 2000), st.sampled_from([5, 20]), HUNDREDTHS, HUNDREDTHS), min_size=1, max_size=6
)


@pytest.mark.parametrize("convention", WRITERS)
@settings(derandomize=True, max_examples=12, deadline=None)
@given(points=POINTS, extra=st.sampled_from([None, *EXTRAS]))
def test_random_experiments_have_their_likelihood_or_a_named_refusal(
    tmp_path_factory, convention, points, extra
):
    header, write, options = WRITERS[convention]
    lines = [header, *(write(*point) for point in points)]
    if extra:
        separator = re.search(r"[,;\t]|  ", header)[0]
        first, *second = lines[0].split("\n")
        cells = EXTRAS[extra][0]
        lines = [
            first + separator * (1 + 2 * len(second)) + extra,
            *second,
            *(row + separator + cells[i % 2] for i, line in enumerate(lines[1:]) for row in line.split("\n")),
        ]
    file = tmp_path_factory.mktemp("tables") / "table.txt"
    file.write_text("\n".join(lines))
    if extra and not EXTRAS[extra][1]:
        with pytest.raises(si.Error, match=re.escape(f"'{extra}'")):
            describe(MODEL, file, time_unit="h", **options)
        options = options | {"ignore": extra}
    problem = si.Problem(MODEL, file, ["k"], time_unit="h", engine="roadrunner", **options)
    minutes, start, value, sd = np.transpose(points)
    mean = (10 if convention == "COPASI" else start) * np.exp(-0.5 * minutes / 60)
    assert problem.log_likelihood([0.5]) == pytest.approx(
        norm.logpdf(value, mean, sd).sum(), rel=1e-3, abs=1e-3
    )
