"""SED-ML (Level 1 Version 4) that runs one course, and plots its curves over the measurements."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sbml_infer.formats.export.courses import Course
from sbml_infer.formats.export.markup import printable
from sbml_infer.formats.export.solver import Solver
from sbml_infer.formats.export.values import exact

CVODE, RTOL, ATOL, MAX_STEPS = (f"KISAO:{term:07}" for term in (19, 209, 211, 415))
COLORS = ("0072B2", "D55E00", "009E73", "CC79A7", "E69F00", "56B4E9", "000000")  # Okabe and Ito's


def sedml(course: Course, solver: Solver) -> str:
    root = Element("sedML", xmlns="http://sed-ml.org/sed-ml/level1/version4", level="1", version="4")
    root.set("xmlns:sbml", "http://www.sbml.org/sbml/level3/version2/core")
    title = printable(course.title)
    columns = ["time", *(curve.id for curve in course.curves)]
    _describe_data(_add(root, "listOfDataDescriptions"), course.file("measured.csv"), columns)
    language = "urn:sedml:language:sbml.level-3.version-2"
    _add(root, "listOfModels/model", id="model", language=language, source=course.file("xml"))
    _describe_simulation(_add(root, "listOfSimulations"), course, solver)
    _add(
        root, "listOfTasks/task", id="task", name=title, modelReference="model", simulationReference="course"
    )

    generators = _add(root, "listOfDataGenerators")
    for column in columns:
        path = f"/sbml:sbml/sbml:model/sbml:listOfParameters/sbml:parameter[@id='{column}']"
        source = {"symbol": "urn:sedml:symbol:time"} if column == "time" else {"target": path}
        _generate(generators, f"fitted_{column}", column, taskReference="task", **source)
        _generate(generators, f"measured_{column}", f"{column}, measured", target=f"#column_{column}")

    outputs = _add(root, "listOfOutputs")
    sets = _add(_add(outputs, "report", id="report", name=title), "listOfDataSets")
    for column in columns:
        _add(sets, "dataSet", id=f"report_{column}", label=column, dataReference=f"fitted_{column}")
    plot = _add(outputs, "plot2D", id="plot", name=title)
    _add(plot, "xAxis", name="time", type="linear")
    _add(plot, "yAxis", type="linear")
    curves, styles = _add(plot, "listOfCurves"), _add(root, "listOfStyles")
    for i, curve in enumerate(course.curves):
        color = COLORS[i % len(COLORS)]
        for kind, line, marker in (("fitted", "solid", "none"), ("measured", "none", "circle")):
            name, label = f"{kind}_{curve.id}", printable(f"{curve.title}, {kind}")
            data = {"xDataReference": f"{kind}_time", "yDataReference": name}
            _add(
                curves, "curve", id=f"curve_{name}", name=label, type="points", style=f"style_{name}", **data
            )
            style = _add(styles, "style", id=f"style_{name}")
            _add(style, "line", type=line, color=color)
            _add(style, "marker", type=marker, fill=color, lineColor=color)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _describe_simulation(parent: Element, course: Course, solver: Solver) -> None:
    start, end = exact(course.times[0]), exact(course.times[-1])
    span = {"initialTime": start, "outputStartTime": start, "outputEndTime": end}
    simulation = _add(
        parent, "uniformTimeCourse", id="course", numberOfSteps=str(len(course.times) - 1), **span
    )
    settings = _add(_add(simulation, "algorithm", kisaoID=CVODE), "listOfAlgorithmParameters")
    for term, value in {
        RTOL: f"{solver.tolerances.rtol:g}",
        ATOL: f"{solver.least_atol:g}",
        MAX_STEPS: "1000000",
    }.items():
        _add(settings, "algorithmParameter", kisaoID=term, value=value)


def _describe_data(parent: Element, file: str, columns: list[str]) -> None:
    data = _add(parent, "dataDescription", id="measurements", source=file, format="urn:sedml:format:csv")
    shape = _add(data, "dimensionDescription", xmlns="http://www.numl.org/numl/level1/version1")
    rows = _add(shape, "compositeDescription", indexType="integer", id="Index", name="Index")
    cells = _add(rows, "compositeDescription", indexType="string", id="ColumnIds", name="ColumnIds")
    _add(cells, "atomicDescription", valueType="double", name="Values")
    sources = _add(data, "listOfDataSources")
    for column in columns:
        source = _add(sources, "dataSource", id=f"column_{column}")
        _add(source, "listOfSlices/slice", reference="ColumnIds", value=column)


def _generate(parent: Element, name: str, label: str, **source: str) -> None:
    generator = _add(parent, "dataGenerator", id=name, name=label)
    _add(generator, "listOfVariables/variable", id=f"value_{name}", **source)
    _add(_add(generator, "math", xmlns="http://www.w3.org/1998/Math/MathML"), "ci").text = f"value_{name}"


def _add(parent: Element, path: str, /, **attributes: str) -> Element:
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    parent.attrib.update(attributes)
    return parent
