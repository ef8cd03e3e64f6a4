"""Colours that can be read on the brand's, in mail and on pages. Each is `#rrggbb`."""

_READABLE = 4.6


def _luminance(colour: str) -> float:
    shares = (channel / 255 for channel in bytes.fromhex(colour[1:]))
    red, green, blue = (s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares)
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)


def contrast(one: str, other: str) -> float:
    """The WCAG contrast ratio."""
    darker, lighter = sorted([_luminance(one), _luminance(other)])
    return (lighter + 0.05) / (darker + 0.05)


def plain_on(background: str) -> str:
    """Black or white, whichever has the higher contrast: 4.5 or more."""
    return max("#ffffff", "#000000", key=lambda text: contrast(text, background))


def readable_on(background: str, colour: str) -> str:
    """The colour, made just light or dark enough to be read as text."""
    pairs = [*zip(bytes.fromhex(colour[1:]), bytes.fromhex(plain_on(background)[1:]), strict=True)]
    shades = (
        "#" + bytes(round(own + (end - own) * step / 20) for own, end in pairs).hex()
        for step in range(21)
    )
    return next(shade for shade in shades if contrast(shade, background) >= _READABLE)
