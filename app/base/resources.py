"""Where the templates and static files are: inside an installed package, beside a checkout's."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
STATIC = _ROOT / "static"
BUILT_IN_KINDS = TEMPLATES / "emails"
