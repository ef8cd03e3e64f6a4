"""Inlines CSS once for each shape of markup: a kind's mails differ only in their text and links.

Those are cut out, which leaves gaps. The rest is inlined and kept, and the gaps are filled again.
`<p>Hello</p>` has the shape `<p>` gap `</p>`, and the filling `Hello`.
"""

import re
import secrets
from functools import lru_cache

from css_inline import CSSInliner

_SHAPES_KEPT = 32
# What the inliner writes back as it came, wherever it stands.
_UNCHANGED = r'(?:[^<>&"\xa0\r\0]++|&amp;)'
_BEFORE_TEXT = rf'>\s*+(?=[^<>"]++<)(?={_UNCHANGED})'
_BEFORE_LINK = rf'h(?<=\sh)ref="(?=[^<>"]++")(?={_UNCHANGED})'
# Matched whole, so that no gap is found inside it. The gap after it is empty.
_STYLE_SHEET = r"<(?i:style(?:[^<]++|<(?!/style))*+)[^>]*+"
_GAP = re.compile(rf"({_STYLE_SHEET}|{_BEFORE_TEXT}|{_BEFORE_LINK})({_UNCHANGED}*+)")
_SELECTS_LINKS = re.compile(r"(?i)\[\s*href")
_STAND_IN = f"gap{secrets.token_hex(8)}"

_inliner = CSSInliner(keep_at_rules=True, load_remote_stylesheets=False)


def inline(html: str) -> str:
    """Raises ValueError for CSS that cannot be read."""
    # In threes: markup, what opens a gap, and its filling. Then the last markup.
    pieces = _GAP.split(html)
    fillings = pieces[2::3]
    del pieces[2::3]
    shape = _inlined(*pieces)
    if shape is None:
        return _inliner.inline(html)
    return "".join([fillings[part] if type(part) is int else str(part) for part in shape])


@lru_cache(maxsize=_SHAPES_KEPT)
def _inlined(first: str, *pieces: str) -> list[str | int] | None:
    """Markup, and the numbers of the gaps in it. None when the CSS may depend on a link."""
    html = [first]
    for number, (before, after) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
        is_style_sheet = before.startswith("<")
        if is_style_sheet and _SELECTS_LINKS.search(before):
            return None
        html += before, "" if is_style_sheet else f"{_STAND_IN}{number}x", after
    parts = re.split(rf"{_STAND_IN}(\d+)x", _inliner.inline("".join(html)))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
