import pytest

from app.monitoring import units


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (None, "–"),
        (0, "0 ms"),
        (0.046, "46 ms"),
        (0.9996, "1 s"),
        (12.34, "12.3 s"),
        (59.97, "1 min"),
        (62, "1 min 2 s"),
        (3599.7, "1 h"),
        (16200, "4 h 30 min"),
        (86399, "1 d"),
        (31 * 3600, "1 d 7 h"),
    ],
)
def test_a_duration_reads_in_the_units_that_fit(seconds, text):
    assert units.duration(seconds) == text


@pytest.mark.parametrize(
    ("share", "text"),
    [(None, "–"), (0, "0%"), (1e-5, "<0.1%"), (3 / 7, "42.9%"), (0.99999, ">99.9%"), (1, "100%")],
)
def test_a_rate_never_rounds_to_none_or_all(share, text):
    assert units.percent(share) == text
