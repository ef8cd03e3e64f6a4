import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.addresses.typos import suggest


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gmial.com", "gmail.com"),
        ("gnail.com", "gmail.com"),
        ("GMAI.COM", "gmail.com"),
        ("gmaill.con", "gmail.com"),
        ("gmail.co", "gmail.com"),
        ("gmail.es", "gmail.com"),
        ("gmail.com.mx", "gmail.com"),
        ("gmail", "gmail.com"),
        ("hotmail.con", "hotmail.com"),
        ("hotmial.es", "hotmail.es"),
        ("otmail.com", "hotmail.com"),
        ("hotmal.co.uk", "hotmail.co.uk"),
        ("yaho.es", "yahoo.es"),
        ("yahoo.cm", "yahoo.com"),
        ("outlok.com", "outlook.com"),
        ("iclould.com", "icloud.com"),
        ("comcast.ner", "comcast.net"),
        ("example.cmo", "example.com"),
        ("live.example.con", "live.example.com"),
    ],
)
def test_a_mistyped_domain_gets_the_whole_address_corrected(typed, meant):
    assert suggest(f"leo+news@{typed}") == f"leo+news@{meant}"


REAL = """
    gmail.com mail.com email.com ymail.com gmx.de gmx.com hotmail.es hotmail.at yahoo.com.pe
    outlook.kr live.cn me.com mac.com aon.com aol.de life.com msc.com foxmail.com hotmart.com
    cloud.com pcloud.com wahoo.com grail.com horizon.net comcast.com verizon.com proton.me
    outlook.dev outlook.example.com gmail.example.de example.co example.cm example.org
"""


@pytest.mark.parametrize("domain", REAL.split())
def test_a_real_domain_is_left_alone(domain):
    assert suggest(f"leo@{domain}") is None


names = st.sampled_from(["gmail", "gmial", "yaho", "hotmail", "live", "example", ""])


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text() | st.builds("leo@{}.{}".format, names, st.text("comnes.", max_size=5)))
def test_a_suggestion_is_never_itself_corrected(typed):
    meant = suggest(typed)
    assert meant is None or (meant != typed and suggest(meant) is None)
