import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions count, and so do those for type checking."""
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "sbml_infer").rglob("*.py")
    }
    imports = {
        name: {
            submodule if (submodule := f"{node.module}.{alias.name}") in files else node.module
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.ImportFrom) and node.module in files
            for alias in node.names
        }
        for name, path in files.items()
    }
    assert "sbml_infer.errors" in imports["sbml_infer.api.runs"]
    TopologicalSorter(imports).prepare()  # raises, naming the circle
