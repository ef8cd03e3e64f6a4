"""The docs' own examples, for tests to run."""

import re

from tests.support.processes import ROOT


def example(page, words):
    """The one block of code on the page that holds these words."""
    blocks = re.findall(r"(?ms)^```\w+\n(.*?)^```", (ROOT / "docs" / page).read_text())
    (block,) = (block for block in blocks if words in block)
    return block
