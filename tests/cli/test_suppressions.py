import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import delete

from app.base.spreadsheets import guard, unguard
from app.cli.suppressions import importing
from app.cli.suppressions.importing import Reading
from app.outbox.models import Suppression
from tests.support.staff import audit_trail

sqlite = pytest.mark.backend("sqlite")
ANA, BO = "ana@example.com", "bo@example.org"
BOUNCE, COMPLAINT = ("hard_bounce", "all"), ("complaint", "marketing")
UNSUBSCRIBE, PLAIN = ("unsubscribed", "marketing"), ("imported", "all")
TABLE = f"email,reason\n{ANA},bounce\n{BO},complaint\n"


def read(text):
    """The entries, and the problems."""
    reading = Reading()
    file = io.BytesIO(text if isinstance(text, bytes) else text.encode())
    return [*reading.entries(file)], reading.problems


def understood(text):
    entries, problems = read(text)
    assert problems == []
    return {entry.address: (entry.reason, entry.scope) for entry in entries}


def listed(site):
    return json.loads(site.cli("suppressions", "list", "--json").stdout)


def run_import(site, text, *options):
    return site.cli("suppressions", "import", "-", *options, input=text)


SAVED_FORMS = {
    "clean": TABLE,
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "pipes": TABLE.replace(",", "|"),
    "padded": TABLE.replace(",", " , "),
    "crlf": TABLE.replace("\n", "\r\n"),
    "cr": TABLE.replace("\n", "\r"),
    "no last newline": TABLE.strip(),
    "utf-8 mark": TABLE.encode("utf-8-sig"),
    "excel's unicode text": TABLE.replace(",", "\t").encode("utf-16"),
    "windows-1252": f"name,email,reason\nÑa,{ANA},bounce\nBö,{BO},complaint".encode("cp1252"),
    "upper case": TABLE.upper(),
    "empty rows": "\n,\n" + TABLE.replace("\n", "\n\n , \n"),
    "title": "Suppressions, all of them\nMade by ops@example.com today\n\n"
    + TABLE.replace(",", ";"),
    "sep line": "\ufeffsep=;\r\n" + TABLE.replace(",", ";"),
    "quoted": f'"Name","E-Mail","Reason"\n"P, ""A""\nx","{ANA}","bounce"\n"","{BO}","complaint"',
    "empty first column": f",email,reason,\n,{ANA},bounce,\n,{BO},complaint,\n",
    "joined exports": f"email,reason\n{ANA},bounce\nreason,address\ncomplaint,{BO}\n",
    "postal address too": f"address,email,reason\nCalle 1,{ANA},bounce\n,{BO},complaint\n",
    "events": TABLE.replace("reason", "event"),
    "suppression types": TABLE.replace("reason", "Suppression Type"),
    "unknown headings": f"Wer;Warum\n{ANA};bounce\n{BO};complaint\n",
    "full-width signs": TABLE.replace("@", "＠"),
    "pasted addresses": f'"Ana" <{ANA}>,bounce\nmailto:{BO},complaint\n',
}


@pytest.mark.parametrize("text", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_a_list_reads_the_same_however_it_was_saved(text):
    assert understood(text) == {ANA: BOUNCE, BO: COMPLAINT}


PROVIDERS = {
    "reasons as sentences": (
        f"email,reason\n{ANA},Unsubscribed via the link in the footer\n"
        f"{BO},Mail domain mentioned in email address is unknown\n",
        UNSUBSCRIBE,
        BOUNCE,
    ),
    "ses import": (f"{ANA},BOUNCE\n{BO}, COMPLAINT\n", BOUNCE, COMPLAINT),
    "ses listing": (
        f"EmailAddress,Reason,LastUpdateTime\n{ANA},BOUNCE,1767225600.5\n{BO},COMPLAINT,\n",
        BOUNCE,
        COMPLAINT,
    ),
    "sendgrid bounces": (
        f"status,reason,email,created\n5.1.1,No such user,{ANA},1767225600\n"
        f",550 Rejected as spam,{BO},1767225600\n",
        BOUNCE,
        None,
    ),
    "sendgrid spam reports": (f"ip,email,created\n,{ANA},1\n,{BO},1\n", COMPLAINT, COMPLAINT),
    "mailgun bounces": (
        f"address,code,error,created_at\n{ANA},550,Gone,\n{BO},605,,\n",
        BOUNCE,
        BOUNCE,
    ),
    "mailgun unsubscribes": (
        f"address,tags,created_at\n{ANA},*,\n{BO},news,\n",
        UNSUBSCRIBE,
        UNSUBSCRIBE,
    ),
    "sendgrid unsubscribes": (f"email,created\n{ANA},1\n{BO},1\n", UNSUBSCRIBE, UNSUBSCRIBE),
    "sendgrid blocks": (
        f"status,reason,email,created\n4.0.0,Try later,{ANA},1\n,connection refused,{BO},1\n",
        None,
        None,
    ),
    "mailgun complaints": (f"address,created_at\n{ANA},\n{BO},\n", COMPLAINT, COMPLAINT),
    "sparkpost": (
        f"recipient,type,source\n{ANA},non_transactional,List Unsubscribe\n"
        f"{BO},non_transactional,Bounce Rule\n",
        UNSUBSCRIBE,
        BOUNCE,
    ),
    "sparkpost by hand": (
        f"recipient,type,source\n{ANA},non_transactional,Manually Added\n"
        f"{BO},transactional,Spam Complaint\n",
        ("manual", "marketing"),
        COMPLAINT,
    ),
    "sparkpost's flags": (
        f"recipient,transactional,non_transactional\n{ANA},false,true\n{BO},true,true\n",
        UNSUBSCRIBE,
        PLAIN,
    ),
    "mandrill": (
        f"email,reason,detail\n{ANA},soft-bounce,\n{BO},hard-bounce,550 5.7.1 Listed in a DNSBL\n",
        None,
        None,
    ),
    "mailchimp unsubscribed": (
        f"Email Address,UNSUB_TIME,UNSUB_REASON\n{ANA},2026-01-01 10:00:00,Spammy\n{BO},,\n",
        UNSUBSCRIBE,
        None,
    ),
    "mailchimp cleaned": (f"Email Address,CLEAN_TIME\n{ANA},2026-01-01\n{BO},\n", BOUNCE, None),
    "contacts with a flag": (
        f"email,unsubscribed,source\n{ANA},TRUE,manual\n{BO},false,manual\n",
        UNSUBSCRIBE,
        None,
    ),
    "contacts with two flags": (
        f"email,Opted out,Bounced\n{ANA},yes,yes\n{BO},no,\n",
        BOUNCE,
        None,
    ),
    "contacts who subscribed": (f"email,subscribed\n{ANA},0\n{BO},1\n", UNSUBSCRIBE, None),
    "contacts with a status": (
        f"email,status\n{ANA},Unsubscribed\n{BO},not unsubscribed\ncy@example.com,active\n",
        UNSUBSCRIBE,
        None,
    ),
    "postmark": (
        f"EmailAddress,SuppressionReason,Origin\n{ANA},HardBounce,Recipient\n"
        f"{BO},SpamComplaint,Recipient\n",
        BOUNCE,
        COMPLAINT,
    ),
    "postmark manual": (
        f"Email Address,Suppression Reason,Origin\n{ANA},ManualSuppression,Recipient\n"
        f"{BO},ManualSuppression,Customer\n",
        UNSUBSCRIBE,
        ("manual", "all"),
    ),
}


@pytest.mark.parametrize(("text", "ana", "bo"), PROVIDERS.values(), ids=PROVIDERS)
def test_a_providers_list_gets_the_right_reason_and_scope(text, ana, bo):
    assert understood(text) == {who: stop for who, stop in ((ANA, ana), (BO, bo)) if stop}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("1767225600", "2026-01-01 00:00:00+00:00"),
        ("2025-12-31T19:00:00-05:00", "2026-01-01 00:00:00+00:00"),
        ("Thu, 01 Jan 2026 00:00:00 UTC", "2026-01-01 00:00:00+00:00"),
        ("1767225600000", "2026-01-01 00:00:00+00:00"),
        ("2026/01/01", "2026-01-01 00:00:00+00:00"),
        ("01/02/2026", "None"),
        ("0001-01-01T00:00:00+10:00", "None"),
    ],
)
def test_a_date_is_kept_unless_it_needs_a_guess(written, meant):
    (entry,), _ = read(f'email,created\n{ANA},"{written}"')
    assert str(entry.created_at) == meant


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (f"ana.example.com\n{BO}\n", 1, "no @"),
        (f"ana@\n{BO}\n", 1, "after the @"),
        (f"sep=;\nemail\n\n{ANA}\nbo\n", 5, "no @"),
        (f'email,note\n{ANA},"two\nlines"\n,x\n', 4, "missing"),
        (f'email,note\n{ANA},"open\n{BO},x\n', 2, "never closed"),
        (f"email\n{ANA},{BO}\n", 2, "its own line"),
        (f"{ANA};{BO}\n", 1, "several"),
        (f"email,scope\n{ANA},some\n", 2, "neither all nor marketing"),
        (f"email,reason\n{ANA},Wrote in about spam and was never unsubscribed\n", 2, "--reason"),
        (f"email,status\n{ANA},blocked\n", 2, "--reason"),
        (f"email,unsubscribed\n{ANA},perhaps\n", 2, "--reason"),
        (f"email,newsletter\n{ANA},no\n", 2, "--reason"),
        ("address,address_hash\n,12ab\n", 2, "hexadecimal"),
        (f"{ANA}\nb\0@example.org\n", 2, "U+0000"),
        (b"email\nana@espa\xf1a.es\n", 2, "U+FFFD"),
        (f"email,note\n{ANA},{'x' * 200_000}\n", 2, "too long"),
        (b"PK\x03\x04...", 1, "Save it as CSV"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_row_is_reported_with_its_line_and_cause(text, line, cause):
    _, ((found_line, message),) = read(text)
    assert found_line == line
    assert cause in message


@given(st.binary() | st.text('a@.,;\t"\n\r\0=sep').map(str.encode))
def test_any_bytes_give_entries_or_problems_that_name_a_line(data):
    assert all(line >= 1 and cause for line, cause in read(data)[1])


@given(st.text("a =+-@';\"\t\n"))
def test_a_guarded_cell_is_no_formula_and_can_be_read_back(text):
    cells = guard(text).split(";")
    assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in cells)
    assert unguard(guard(text)) == " ".join(text.split())


def test_an_import_stops_mail_in_its_scope_and_a_second_adds_nothing(site):
    assert "Imported 2 new; 1 already" in run_import(site, TABLE + f"{ANA.upper()},manual").stdout
    assert "Imported 0 new; 2 already" in run_import(site, TABLE).stdout

    assert site.send("reset", ANA).reason == "suppressed"
    assert site.send("marketing", BO).reason == "unsubscribed"
    assert site.send("reset", BO).status == "pending"


def test_nothing_is_imported_from_a_file_with_bad_rows_or_in_a_dry_run(site):
    result = run_import(site, TABLE + "cy,bounce\ndi@,bounce\n")
    assert result.exit_code == 1
    assert [line[:7] for line in result.stderr.splitlines()[:2]] == ["Line 4:", "Line 5:"]
    assert "Would import 2 new" in run_import(site, TABLE, "--dry-run").stdout
    assert listed(site) == []


@sqlite
def test_what_could_not_be_read_is_said(site):
    assert "holds no address" in run_import(site, "name,town\nAna,Lugo\n").stderr
    assert "(1) became today" in run_import(site, f"email,date,type\n{ANA},01/02/2026,spam").stderr
    assert "is empty" in run_import(site, "").stderr
    assert "too long" in run_import(site, b"x" * 1_000_000).stderr


def test_a_bad_row_after_several_batches_undoes_them_all(site, monkeypatch):
    monkeypatch.setattr(importing, "BATCH", 2)
    rows = "".join(f"user{number}@example.com,bounce\n" for number in range(5))

    assert "Line 6:" in run_import(site, rows + "nobody,bounce").stderr
    assert listed(site) == []
    assert "Imported 5 new; 5 already" in run_import(site, rows + rows).stdout


@sqlite
@pytest.mark.parametrize(
    "text",
    [f"{ANA}\n", f"Email\n{ANA}\n", f"name;email\nAna;{ANA}\n", f"{BO},bounce\n{ANA}\n"],
    ids=["bare", "headed", "with names", "partly"],
)
def test_a_bare_list_stops_nobody_until_the_option_says_what_it_is(site, text):
    refused = run_import(site, text)

    assert (refused.exit_code, listed(site)) == (1, [])
    assert "--reason unsubscribed" in refused.stderr
    assert run_import(site, text, "--reason", "unsubscribed").exit_code == 0
    assert [site.send(kind, ANA).reason for kind in ("reset", "marketing")] == [
        None,
        "unsubscribed",
    ]


@sqlite
def test_the_option_settles_what_is_unclear_and_the_files_name_settles_nothing(site, tmp_path):
    path = tmp_path / "unsubscribes.csv"
    path.write_text(ANA)

    assert "--reason unsubscribed" in site.cli("suppressions", "import", str(path)).stderr
    assert listed(site) == []
    site.cli("suppressions", "import", str(path), "--reason", "unsubscribed")
    unclear = f"email,status\n{BO},blocked\ncy@example.com,subscribed\n"
    assert "1  left out" in run_import(site, unclear, "--reason", "complaint").stdout

    found = {entry["address"]: (entry["reason"], entry["scope"]) for entry in listed(site)}
    assert found == {ANA: UNSUBSCRIBE, BO: COMPLAINT}


def test_an_export_is_safe_in_a_spreadsheet_and_imports_as_the_same_list(site):
    for address in ("=cmd@example.com", "+1@example.com", "-x@example.com", "'o@example.com", BO):
        site.cli("suppressions", "add", "--note", '=HYPERLINK("x");@SUM(1), é', "--", address)
    site.cli("suppressions", "add", BO, "--reason", "unsubscribed")
    site.cli("suppressions", "add", ANA)
    site.cli("erase", ANA)
    before = listed(site)
    assert [entry["address"] for entry in before[:2]] == [None, BO]

    exported = site.cli("suppressions", "export").stdout
    for delimiter in ",;":
        rows = csv.reader(io.StringIO(exported), delimiter=delimiter)
        assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]
    with site.transaction() as conn:
        conn.execute(delete(Suppression))
    run_import(site, exported)

    assert listed(site) == before
    assert site.send(to=ANA).reason == "suppressed"


@sqlite
def test_an_empty_export_imports_as_nothing(site, tmp_path):
    path = str(tmp_path / "list.csv")
    site.cli("suppressions", "export", path)
    assert "Imported 0 new" in site.cli("suppressions", "import", path).stdout


def test_an_address_is_added_and_removed_in_any_spelling(site):
    assert "is now suppressed" in site.cli("suppressions", "add", " Ana@España.es ").stdout
    assert "already" in site.cli("suppressions", "add", "ana@xn--espaa-rta.es").stdout
    assert "ana@xn--espaa-rta.es" in site.cli("suppressions", "list").stdout

    other_scope = site.cli("suppressions", "remove", "ana@españa.es", "--scope", "marketing")
    assert (other_scope.exit_code, len(listed(site))) == (1, 1)
    assert site.cli("suppressions", "remove", "ANA@ESPAÑA.ES").exit_code == 0
    assert listed(site) == []
    assert "has no @" in site.cli("suppressions", "add", "ana").stderr


def test_adding_and_removing_are_audited_when_they_change_something(site):
    for command in ("add", "add", "remove", "remove"):
        site.cli("suppressions", command, "ana@example.com")

    assert audit_trail(site) == [
        ("cli", "suppress", "ana@example.com"),
        ("cli", "lift_suppression", "ana@example.com"),
    ]
