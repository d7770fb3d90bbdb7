"""Where the studies' models and data are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# The wheel carries both folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "models_sbml").is_dir() else _PACKAGE.parent

MODELS = _ROOT / "models_sbml"
DATA = _ROOT / "data"
