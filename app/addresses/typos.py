"""A suggestion for a mistyped mail domain. It is only ever offered, never applied."""

import re

from rapidfuzz.distance import OSA

# Each provider's real endings. The most used come first, which settles a tie.
_PROVIDERS = {
    "gmail": "com",
    "hotmail": "com es co.uk fr it de ca be nl se no dk fi ch cl gr com.ar com.mx com.br com.au",
    "yahoo": "com es co.uk fr it de ca in ie se no dk gr ro pl co.in co.jp co.id co.nz com.ar "
    "com.mx com.br com.au com.co com.ph com.sg com.tw com.hk",
    "outlook": "com es fr it de be pt cl ie in jp dk at com.ar com.br com.au",
    "icloud": "com",
    "googlemail": "com",
    "protonmail": "com ch",
    "comcast": "net",
    "verizon": "net",
    "sbcglobal": "net",
    "btinternet": "com",
    "telefonica": "net com es de",
    "yandex": "ru com by kz ua com.tr",
    "aol": "com de fr es it co.uk",
    "live": "com co.uk fr it de nl ca be se no dk cl com.ar com.mx com.au",
    "msn": "com",
}
_ONE_ENDING_ONLY = {"gmail", "icloud"}

# Too short, or too like ordinary words, for a near miss to mean anything.
_EXACT_NAME_ONLY = {"aol", "live", "msn", "telefonica"}

# Real names that are a slip away from a provider's.
_REAL_NAMES = {"hostmail", "outbook", "grail", "yazoo"}

# Slips for .com and .net that are no top-level domain at all, so they are wrong after any name.
_DEAD_ENDINGS = {
    slip: meant
    for meant, slips in {
        "com": "con cmo ocm vom xom cim cpm clm comm coom ccom comn conm come coml c0m",
        "net": "nte ner nett",
        "org": "ogr orh orgg",
    }.items()
    for slip in slips.split()
}
# Real countries, but after a provider's name far more often a .com or .net with a letter lost.
_CLIPPED_ENDINGS = {"co", "cm", "om", "ne", "et"}
_COUNTRY = re.compile(r"(?:com?\.)?[a-z]{2}")


def is_public_mailbox(domain: str) -> bool:
    name, _, ending = domain.partition(".")
    return ending in _PROVIDERS.get(name, "").split()


def suggest(address: str) -> str | None:
    """The whole address with the domain that was probably meant, or None if it looks right."""
    local_part, at, domain = address.rpartition("@")
    name, _, ending = domain.lower().partition(".")
    if not (at and local_part and name):
        return None
    provider = _provider_meant(name)
    meant = (provider and _provider_domain(provider, ending)) or _with_live_ending(domain.lower())
    return f"{local_part}@{meant}" if meant and meant != domain.lower() else None


def _provider_meant(name: str) -> str | None:
    if name in _PROVIDERS:
        return name
    if name in _REAL_NAMES:
        return None
    for provider in _PROVIDERS:
        # A different first letter usually makes a different word: email, ymail, wahoo, pcloud.
        if provider in _EXACT_NAME_ONLY or (name[0] != provider[0] and len(provider) < 7):
            continue
        if _one_slip_apart(name, provider):
            return provider
    return None


def _provider_domain(provider: str, ending: str) -> str | None:
    endings = _PROVIDERS[provider].split()
    if ending in endings:
        return f"{provider}.{ending}"
    if not ending:
        return f"{provider}.{endings[0]}"
    if _COUNTRY.fullmatch(ending) and ending not in _CLIPPED_ENDINGS:
        # gmail.es is a common slip, but hotmail.at is one of many real national domains.
        return f"{provider}.{endings[0]}" if provider in _ONE_ENDING_ONLY else None
    for real in endings:
        if len(real) > 2 and (_DEAD_ENDINGS.get(ending) == real or _one_slip_apart(ending, real)):
            return f"{provider}.{real}"
    return None


def _with_live_ending(domain: str) -> str | None:
    stem, _, ending = domain.rpartition(".")
    return f"{stem}.{_DEAD_ENDINGS[ending]}" if stem and ending in _DEAD_ENDINGS else None


def _one_slip_apart(typed: str, real: str) -> bool:
    """One letter added, lost or changed, or two swapped."""
    return OSA.distance(typed, real, score_cutoff=1) == 1
