"""Figures as people read them, on the page and in the terminal."""

NO_DATA = "–"


def number(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float | None) -> str:
    if share is None:
        return NO_DATA
    # Rounding must not turn a few into none, or most into all.
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{round(share * 100, 1):g}%"


def share(count: int, rate: float | None) -> str:
    return f"{percent(rate)} ({number(count)})" if count else percent(rate)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NO_DATA
    if (milliseconds := round(seconds * 1000)) < 1000:
        return f"{milliseconds} ms"
    if (tenths := round(seconds, 1)) < 60:
        return f"{tenths:g} s"
    if round(seconds) < 3600:
        return _two_units(round(seconds), 60, "min", "s")
    if round(seconds / 60) < 24 * 60:
        return _two_units(round(seconds / 60), 60, "h", "min")
    return _two_units(round(seconds / 3600), 24, "d", "h")


def _two_units(amount: int, size: int, large: str, small: str) -> str:
    whole, rest = divmod(amount, size)
    return f"{whole} {large} {rest} {small}" if rest else f"{whole} {large}"
