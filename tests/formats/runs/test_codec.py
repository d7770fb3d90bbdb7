import dataclasses
import io
import json
import ntpath
import os
import sys
import zipfile
from itertools import permutations
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import stats

import sbml_infer as si
from sbml_infer.formats.runs import archive
from sbml_infer.formats.runs.codec import Context, Decoder, Encoder, classes_of, our_modules
from sbml_infer.formats.runs.differences import differences
from sbml_infer.formats.runs.format_1 import migrated
from sbml_infer.model.expression import TIME, symbol
from sbml_infer.runs.checkpoint import Checkpoint
from sbml_infer.studies.files import DATA
from tests.runs.cases import decay


def copied(value):
    encode = Encoder()
    return Decoder(encode.files.__getitem__, Context())(
        json.loads(json.dumps(encode(value), allow_nan=False))
    )


def read(file, part):
    return archive.read(file, part, Context())


keys = st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["$kind", "$version", "items"])
numbers = arrays.arrays(st.sampled_from([float, int, bool]), arrays.array_shapes(min_dims=0, min_side=0))
values = st.recursive(
    keys | st.floats() | st.floats().map(np.float64) | st.booleans().map(np.bool_) | numbers,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(values)
def test_a_state_comes_back_exactly(tmp_path_factory, value):
    archive.write(
        file := tmp_path_factory.getbasetemp() / "value.zip", {"it": Checkpoint(0, 0, value, 0, 0, 0)}
    )
    with np.printoptions(floatmode="unique"):
        assert repr(read(file, "it").state) == repr(value)


@pytest.mark.parametrize(
    ("source", "stored"), [(r"C:\work\data\a.csv", "../data/a.csv"), (r"D:\data\a.csv", "D:/data/a.csv")]
)
def test_a_windows_path_is_stored_as_posix_from_any_drive(source, stored, monkeypatch):
    encode = Encoder(folder=PureWindowsPath(r"C:\work\run"))
    with monkeypatch.context() as windows:
        windows.setattr(os.path, "relpath", ntpath.relpath)
        node = encode(PureWindowsPath(source))
    assert node["value"] == stored


def test_a_path_that_format_1_wrote_on_windows_is_understood():
    assert migrated({"$": "path", "value": r"..\data\a.csv"}, [])["value"] == "../data/a.csv"


@dataclasses.dataclass(frozen=True)
class OwnPrior(si.Uniform):
    label: str = ""


def test_a_subclass_comes_back_as_itself():
    assert copied(OwnPrior(0, 1, "mine")) == OwnPrior(0, 1, "mine")


def test_a_class_that_is_defined_again_comes_back_as_the_latest():
    versions = [dataclasses.make_dataclass("Again", [], bases=(si.Uniform,), frozen=True) for _ in range(2)]
    assert type(copied(versions[-1](0, 1))) is versions[-1]


def test_tables_come_back():
    index = pd.MultiIndex.from_product([["NA", "001"], [1, 2]], names=["name", None])
    table = pd.DataFrame(
        {"x": [1.5, np.nan, np.inf, 0], "id": list("abab"), 3: [1.5, "k", np.nan, "k"]}, index
    )
    pd.testing.assert_frame_equal(copied(table), table)
    pd.testing.assert_series_equal(copied(table["x"]), table["x"])


def test_a_formula_that_shares_its_parts_stays_small():
    formula = symbol("k") * TIME
    for _ in range(2000):
        formula = formula / (formula + 1)
    assert copied(formula) is formula


def test_problems_come_back(tmp_path):
    for problem in (si.Problem.load(DATA / "jakstat" / "delay_x4.yaml"), decay(k=stats.gamma(2, scale=0.3))):
        archive.write(tmp_path / "problem.zip", {"it": problem})
        loaded = read(tmp_path / "problem.zip", "it")
        assert not list(differences(loaded, problem, "it"))
        assert loaded.log_likelihood(problem.nominal) == problem.log_likelihood(problem.nominal)
        assert loaded.space.log_prior(np.full(len(loaded.space), 1.1)) == problem.space.log_prior(
            np.full(len(loaded.space), 1.1)
        )


def test_no_stored_class_can_be_taken_for_another():
    classes = [
        kind for module in our_modules() for kind in classes_of(module) if dataclasses.is_dataclass(kind)
    ]
    fields = {kind: {field.name for field in dataclasses.fields(kind)} for kind in classes}
    assert si.Search in fields
    assert not [
        (a, b) for a, b in permutations(classes, 2) if a.__name__ == b.__name__ and fields[a] <= fields[b]
    ]


def forged(path, tree, **members):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("tree.json", json.dumps({"format": 2, "it": tree}))
        for name, content in members.items():
            file.writestr(f"{name}.npy", content)
    return path


@pytest.mark.parametrize(
    "tree",
    [
        {"$kind": "object", "class": "this", "fields": {}},
        {"$kind": "this.s"},
        {"$kind": "object", "class": "Path", "fields": {}},
        {"$kind": "object", "class": "Problem", "fields": {}},
        {"$kind": "scipy", "name": "test", "args": [], "kwds": {"$kind": "dict", "items": []}},
        {"$kind": "formula", "nodes": [["call void @abort()"]]},
        {"$kind": "array", "file": "../outside.npy"},
    ],
)
def test_a_file_cannot_name_code(tmp_path, tree):
    with pytest.raises(si.Error):
        read(forged(tmp_path / "forged.zip", tree), "it")
    assert "this" not in sys.modules


def test_a_pickled_array_is_refused(tmp_path):
    np.save(pickled := io.BytesIO(), np.array([{}], object))
    with pytest.raises(si.Error, match="pickle"):
        read(forged(tmp_path / "forged.zip", {"$kind": "array", "file": "x.npy"}, x=pickled.getvalue()), "it")


def test_no_cut_and_no_changed_byte_is_read_as_another_value(tmp_path):
    value = {"step": 12, "draws": np.arange(5.0)}
    archive.write(file := tmp_path / "checkpoint.zip", {"it": value})
    whole = file.read_bytes()
    for end in range(len(whole)):
        file.write_bytes(whole[:end])
        with pytest.raises(archive.Damaged):
            read(file, "it")
    for at in range(len(whole)):
        for mask in (0x01, 0xFF):
            file.write_bytes(whole[:at] + bytes([whole[at] ^ mask]) + whole[at + 1 :])
            try:
                assert repr(read(file, "it")) == repr(value), "only bytes such as dates may be ignored"
            except archive.Damaged as error:
                assert "checkpoint.zip is damaged" in str(error)
