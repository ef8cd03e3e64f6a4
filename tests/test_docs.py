import re
from pathlib import Path

from app.monitoring import alerts
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert broken == []


def test_every_source_path_that_a_page_names_exists():
    text = "".join(page.read_text() for page in PAGES)
    named = re.findall(r"`((?:app|workers|tests|templates)/[\w/.]*)`", text)

    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_each_test_that_the_guarantees_cite_exists():
    cited = re.findall(r"`(test_\w+\.py)`", (ROOT / "docs/how-it-works.md").read_text())

    assert cited
    assert [name for name in cited if not (ROOT / "tests/faults" / name).is_file()] == []


def test_the_runbook_has_an_entry_for_each_alert():
    names = re.findall(
        r'Alert\(\s+f?"(\w+)',
        "".join(path.read_text() for path in Path(alerts.__file__).parent.glob("*alerts.py")),
    )
    headings = re.findall(r"(?m)^### `(\w+)", (ROOT / "docs/operations.md").read_text())

    assert names
    assert sorted(headings) == sorted(names)
