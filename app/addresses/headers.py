"""Names and addresses, as a mail's headers list them."""

import email.utils
from collections.abc import Iterable
from typing import Any

# Where Python has a strict mode, one stray comma makes it drop every address without a word.
_LENIENT: dict[str, Any] = (
    {"strict": False} if getattr(email.utils, "supports_strict_parsing", False) else {}
)


def listed_in(values: Iterable[str]) -> list[tuple[str, str]]:
    """Each name and address. Groups are opened, and no address is checked."""
    return [pair for pair in email.utils.getaddresses([*values], **_LENIENT) if pair[1]]
