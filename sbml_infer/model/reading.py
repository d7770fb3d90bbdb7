"""From SBML text to one flat document."""

from __future__ import annotations

import re
import tempfile
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import libsbml

from sbml_infer.errors import Error, Unsupported
from sbml_infer.model.imports import Imports
from sbml_infer.model.limits import check_function_calls, check_xml
from sbml_infer.model.repairs import is_repairable, repair, without_layouts

MAX_PARTS = 200_000  # elements of a model with submodels, once these are written out

_REFUSED_PACKAGES = {
    "qual": "is a qualitative model",
    "multi": "has multistate species",
    "spatial": "is a spatial model",
    "arrays": "has arrays",
    "dyn": "has dynamic structures",
}
# Faults outside the mathematics: encoding, metaids, SBO terms, annotations, notes, units, empty lists.
_HARMLESS = (
    range(10101, 10102),
    range(10307, 10310),
    range(10311, 10312),
    range(10401, 10405),
    range(10801, 10806),
    range(20203, 20204),
    range(20401, 20422),
    range(21101, 21104),
    range(21123, 21124),
    range(99108, 99109),
    range(99401, 99407),
)


def parsable(text: str) -> str:
    """With a declaration that is true of decoded text, and with line numbers intact."""
    return '<?xml version="1.0" encoding="UTF-8"?>' + re.sub(
        r"\A\ufeff?(\s*)(<\?xml[^>]*\?>)?", r"\1", text, count=1
    )


def read_document(text: str, name: str) -> tuple[libsbml.SBMLDocument, bool]:
    """The document, and whether it had to be repaired."""
    text = parsable(text)
    namespaces = check_xml(text, name)
    if not any(re.match(r"http://www.sbml.org/sbml/level\d", namespace) for namespace in namespaces):
        raise Error(f"{name} is XML, but not SBML. Export the model as SBML.")
    for package, what in _REFUSED_PACKAGES.items():
        if any(re.match(rf"http://www.sbml.org/sbml/level3/\w+/{package}/", x) for x in namespaces):
            raise Unsupported(
                f"{name} {what} (SBML's {package} package). Only kinetic models can be simulated."
            )
    document = libsbml.readSBMLFromString(text)
    for index in range(document.getNumErrors()):
        fault = document.getError(index)
        if _matters(fault):
            if (
                undrawn := without_layouts(text)
            ) != text:  # libSBML files some of their faults under the core
                return read_document(undrawn, name)[0], True
            kind = Unsupported if fault.getErrorId() == libsbml.RequiredPackagePresent else Error
            raise kind(f"{name}, line {fault.getLine()}: {_explain(fault)}")
    if document.getModel() is None:
        raise Error(f"{name} holds no model.")
    return document, repair(document, name)


def read_flat(text: str, name: str, imports: Imports, key: str = "") -> tuple[libsbml.SBMLDocument, str]:
    """The document with its submodels written out, and its text. `key` is its own place among `imports`."""
    document, is_repaired = read_document(text, name)
    if has_parts := document.isPackageEnabled("comp"):
        _flatten(document, name, imports, key)
    if is_repaired or has_parts:
        text = libsbml.writeSBMLToString(document)
    text = parsable(text)
    if document.getModel().getNumFunctionDefinitions():
        check_function_calls(text, name)
    return document, text


def _matters(fault: libsbml.SBMLError) -> bool:
    is_core = fault.getPackage() in ("core", "comp", "") and "The L3 package" not in fault.getMessage()
    is_harmless = any(fault.getErrorId() in codes for codes in _HARMLESS) or is_repairable(fault)
    return is_core and not is_harmless and fault.getSeverity() >= libsbml.LIBSBML_SEV_ERROR


def _explain(fault: libsbml.SBMLError) -> str:
    """libSBML quotes the rule, then its reference, then what it found. The last is the most useful."""
    parts = re.split(r"Reference: .*\n", fault.getMessage())
    return " ".join((parts[-1].strip() or parts[0]).split())


def _flatten(document: libsbml.SBMLDocument, name: str, imports: Imports, key: str) -> None:
    """libSBML would open any path that a model names, so it gets checked copies under names of our own."""
    documents, files = {key: document}, {key: "0.xml"}
    for importer in (pending := [key]):
        comp = documents[importer].getPlugin("comp")
        for external in comp.getListOfExternalModelDefinitions() if comp else ():
            found = imports.find(external.getSource(), importer, importer or name)
            if found not in documents:
                documents[found], files[found] = (
                    read_document(imports.texts[found], found)[0],
                    f"{len(files)}.xml",
                )
                pending.append(found)
            external.setSource(files[found])
    _check_size({files[key]: document for key, document in documents.items()}, name)
    with tempfile.TemporaryDirectory() as folder:
        for imported, file in files.items():
            Path(folder, file).write_text(libsbml.writeSBMLToString(documents[imported]), encoding="utf-8")
        document.setLocationURI("file:" + Path(folder, files[key]).as_posix())
        options = libsbml.ConversionProperties()
        options.addOption("flatten comp", True)
        options.addOption("performValidation", False)
        options.addOption("abortIfUnflattenable", "none")
        document.getErrorLog().clearLog()
        if document.convert(options) != libsbml.LIBSBML_OPERATION_SUCCESS:
            faults = [document.getError(index) for index in range(document.getNumErrors())]
            reasons = " ".join(_explain(fault) for fault in faults if fault.isError() or fault.isFatal())
            raise Error(f"The submodels of {name} cannot be put together. {reasons}")


def _check_size(documents: dict[str, libsbml.SBMLDocument], name: str) -> None:
    """Each definition is (file, id), and the id "" stands for a file's main model."""
    parts: dict[tuple[str, str], list[tuple[str, str]]] = {}
    sizes: dict[tuple[str, str], int] = {}
    for file, document in documents.items():
        comp, main = document.getPlugin("comp"), document.getModel()
        for model in [main, *(comp.getListOfModelDefinitions() if comp else ())]:
            submodels = model.getPlugin("comp").getListOfSubmodels() if comp else ()
            parts[file, model.getId()] = [(file, submodel.getModelRef()) for submodel in submodels]
            sizes[file, model.getId()] = 1 + model.toSBML().count("<") // 10
        parts.setdefault((file, ""), [(file, main.getId())])
        for external in comp.getListOfExternalModelDefinitions() if comp else ():
            parts[file, external.getId()] = [(external.getSource(), external.getModelRef())]
    try:
        for definition in TopologicalSorter(parts).static_order():
            sizes[definition] = sizes.get(definition, 0) + sum(sizes[x] for x in parts.get(definition, ()))
    except CycleError:
        raise Error(f"{name} has a submodel that contains itself.") from None
    if parts["0.xml", documents["0.xml"].getModel().getId()] and sizes["0.xml", ""] > MAX_PARTS:
        raise Error(f"The submodels of {name} expand to more than the limit of {MAX_PARTS:,} parts.")
