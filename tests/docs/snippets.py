"""The examples of docs/architecture.md, which add to the package from outside."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def architecture_example(word):
    """Run the one example that mentions `word`, and return the names that it defines."""
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    [text] = [block for block in blocks if word in block]
    exec(text, defined := {"__name__": __name__})
    return defined
