import libsbml
import pytest

import sbml_infer as si
from sbml_infer.studies.files import MODELS

STEMS = sorted({path.stem for pattern in ("*.ant", "*.xml") for path in MODELS.glob(pattern)})


def normalised(sbml):
    """Without comments, one of which holds Antimony's version."""
    return libsbml.writeSBMLToString(libsbml.readSBMLFromString(sbml))


@pytest.mark.parametrize("stem", STEMS)
def test_sbml_is_valid_and_in_step_with_its_antimony(stem):
    stored = (MODELS / f"{stem}.xml").read_text(encoding="utf-8")
    generated = si.Model.load(MODELS / f"{stem}.ant").sbml
    assert normalised(stored) == normalised(generated), (
        "write Model.load(the .ant file).sbml to the .xml file"
    )
    document = libsbml.readSBMLFromString(stored)
    document.checkConsistency()
    assert document.getNumErrors(libsbml.LIBSBML_SEV_ERROR) == 0


@pytest.mark.parametrize("name", ["delay_x3", "delay_x4"])
def test_delays_use_the_standard_symbol(name):
    assert "http://www.sbml.org/sbml/symbols/delay" in (MODELS / f"jakstat_{name}.xml").read_text()
