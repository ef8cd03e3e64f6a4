import hashlib
import pickle

import pytest
from email_validator import validate_email
from hypothesis import given, settings
from hypothesis import strategies as st

from app.addresses.normal_form import BadAddress, Problem, address_hash, display, mask, normalise
from tests.support.outside_cases import outside_cases

LEO = "leo.gil@example.org"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=400)


@pytest.mark.parametrize(
    "typed",
    [
        LEO,
        "LEO.Gil@Example.ORG",
        f"\u00a0{LEO}\u202f\n",
        "ｌｅｏ．ｇｉｌ＠ｅｘａｍｐｌｅ．ｏｒｇ",
        "leo。gil@example｡org。",
        "leo.g\u00adil@exam\u00adple.org",
        f"\u2066{LEO}\u2069\u200e",
        f'"Gil, Leo" <{LEO}>',
        f"Gil, Leo (Ventas) <{LEO}>;",
        f"Leo<{LEO}>",
        f"Leo Gil\n  < {LEO} >",
        f'"Leo Gil <{LEO}>"',
        f"'{LEO}' <{LEO}>",
        f"{LEO} <mailto:{LEO}>",
        f"Leo Gil <{LEO}<mailto:{LEO}>>",
        f"Leo Gil [mailto:{LEO}]",
        f"[{LEO}](mailto:{LEO})",
        f"Leo Gil ({LEO})",
        f"{LEO} (Leo Gil)",
        f"MAILTO:{LEO}",
        f"mailto: {LEO}",
        f"SMTP:{LEO}",
        "mailto:leo.gil%40example.org?subject=Hi%20there",
        "mailto:Leo%20Gil%20%3Cleo.gil@example.org%3E",
        f"{LEO}; ",
        f", {LEO}",
        f"“{LEO}”",
        f"‘{LEO}’,",
        f"«{LEO}»",
        f"`{LEO}`",
        f"({LEO}).",
        f'("<{LEO}>")',
    ],
)
def test_what_keyboards_and_pasting_add_is_removed(typed):
    assert normalise(typed) == LEO


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Leo+News@example.org", "leo+news@example.org"),
        ("mailto:leo+news@example.org", "leo+news@example.org"),
        ("leo%41@example.org", "leo%41@example.org"),
        ("D’Arcy@example.org", "d'arcy@example.org"),
        ("'t.hart@example.org", "'t.hart@example.org"),
        ("leo\u2011gil@my\u2013shop.example.org", "leo-gil@my-shop.example.org"),
        ("oﬃce@example.org", "office@example.org"),
        ("leo@ESPAÑA.example.org", "leo@xn--espaa-rta.example.org"),
        ("leo@espan\u0303a.example.org", "leo@xn--espaa-rta.example.org"),
        ("leo@XN--ESPAA-RTA.example.org", "leo@xn--espaa-rta.example.org"),
        ("leo@shop.test", "leo@shop.test"),
    ],
)
def test_the_mailbox_itself_is_kept(typed, expected):
    assert normalise(typed) == expected


REFUSED = [
    (" \u200b", Problem.EMPTY, ""),
    ("<>", Problem.EMPTY, ""),
    ("leo gil@example.org", Problem.SPACE, ""),
    ("leo@example.\u00a0org", Problem.SPACE, ""),
    (f"Leo {LEO}", Problem.SPACE, ""),
    ("leo.example.org", Problem.NO_AT, ""),
    ("leo@@example.org", Problem.SEVERAL, ""),
    (f"Eva <eva@example.org>; Leo <{LEO}>", Problem.SEVERAL, ""),
    (f"eva@example.org <mailto:{LEO}>", Problem.SEVERAL, ""),
    (f"mailto:eva@example.org,{LEO}", Problem.SEVERAL, ""),
    (f"{LEO}\r\nBcc: eva@example.org", Problem.SEVERAL, ""),
    ("<@>" * 333, Problem.SEVERAL, ""),
    ("@example.org", Problem.NO_LOCAL_PART, ""),
    ("leo@", Problem.NO_DOMAIN, ""),
    ("muñoz@example.org", Problem.NON_ASCII, "ñ"),
    ("mun\u0303oz@example.org", Problem.NON_ASCII, "ñ"),
    ("mªjose@example.org", Problem.NON_ASCII, "ª"),
    ("leo,gil@example.org", Problem.BAD_CHARACTER, ","),
    ("leo(work)@example.org", Problem.BAD_CHARACTER, "("),
    (f"{LEO}>", Problem.BAD_CHARACTER, ">"),
    ("leo@my_shop.example.org", Problem.BAD_CHARACTER, "_"),
    ("=?utf-8?q?eva?=@example.org", Problem.BAD_CHARACTER, "=?"),
    ("leo\0@example.org", Problem.UNREADABLE, "U+0000"),
    ("leo@exam\udcffple.org", Problem.UNREADABLE, "U+DCFF"),
    ("mailto:leo%FF@example.org", Problem.UNREADABLE, "U+FFFD"),
    (".leo@example.org", Problem.MISPLACED_DOT, ""),
    ("leo@example..org", Problem.MISPLACED_DOT, ""),
    ("leo@example", Problem.INCOMPLETE_DOMAIN, ""),
    ("leo@-example.org", Problem.BAD_DOMAIN, ""),
    ("leo@192.0.2.1", Problem.BAD_DOMAIN, ""),
    ("leo@printer.local", Problem.BAD_DOMAIN, ""),
    ("l" * 65 + "@example.org", Problem.LOCAL_PART_TOO_LONG, ""),
    ("l" * 64 + "@" + "ñandú." * 15 + "org", Problem.TOO_LONG, ""),
    (" " * 1000 + LEO, Problem.TOO_LONG, ""),
]


@pytest.mark.parametrize(("typed", "code", "detail"), REFUSED, ids=lambda value: ascii(value)[:40])
def test_a_refusal_names_its_cause(typed, code, detail):
    with pytest.raises(BadAddress) as refusal:
        normalise(typed)
    assert (refusal.value.code, refusal.value.detail) == (code, detail)
    assert detail in str(refusal.value)
    assert str(refusal.value).isprintable()


def test_every_problem_has_an_example():
    assert {code for _, code, _ in REFUSED} == set(Problem)


def test_a_refusal_survives_a_trip_between_processes():
    error = BadAddress(Problem.NON_ASCII, "ñ")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_every_spelling_of_an_address_has_one_hash():
    assert address_hash(f"Leo <{LEO.upper()}>") == hashlib.sha256(LEO.encode()).hexdigest()


def test_a_mask_shows_one_letter_and_the_domain():
    assert mask(LEO) == "l***@example.org"
    assert mask("a password typed @ the wrong field") == "***"


def test_pages_show_the_domain_in_its_own_letters():
    assert display("leo@xn--espaa-rta.example.org") == "leo@españa.example.org"
    assert display("[erased]") == "[erased]"


fragments = st.sampled_from(
    [*"<>()[]\"'`.,;:@ %?=-ñß。\u200b\0\ud800", "mailto:", "%40", "Leo", "xn--", ".org"]
)
noise = st.lists(fragments | st.characters(), max_size=3).map("".join)
nearly_addresses = st.tuples(noise, st.just("leo"), noise, st.just("@ex"), noise).map("".join)


@seeded
@given(st.text() | st.builds("{}ample.org{}".format, nearly_addresses, noise))
def test_any_text_is_refused_in_words_or_given_a_stable_valid_form(typed):
    try:
        address = normalise(typed)
    except BadAddress as error:
        sentence = str(error)
    else:
        valid = validate_email(address, check_deliverability=False, test_environment=True)
        assert address == valid.ascii_email == address.lower()
        assert normalise(address) == normalise(display(address)) == address
        return
    assert sentence.encode().endswith(b".")


def test_addresses_as_bug_reports_describe_them():
    def outcome(typed):
        try:
            return normalise(typed)
        except BadAddress:
            return None

    rows = outside_cases("addresses.jsonl")
    assert [outcome(row["typed"]) for row in rows] == [row["expect"] for row in rows]
