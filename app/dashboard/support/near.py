"""Known addresses and domains that a search nearly matched.

Nothing here compares the text with every address. Candidates come from an index, as every
spelling one slip away and as what starts the same, and only those are ranked.
"""

import re
import string
import unicodedata
from collections.abc import Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA
from sqlalchemy import ColumnElement, Connection, func, select

from app.addresses import typos
from app.addresses.normal_form import hash_of_normal
from app.base.vocabulary import SuppressionReason
from app.dashboard.support.matching import among, as_address, as_domain, searched_for
from app.outbox.models import Recipient, Suppression

MOST_SUGGESTIONS = 8
MOST_CANDIDATES = 5000
MOST_READINGS = 3
LONGEST_NAME = 64

_KEYS = string.ascii_lowercase + string.digits + "._-+, "
_IS_DEAD = Suppression.reason.in_([SuppressionReason.BAD_ADDRESS, SuppressionReason.HARD_BOUNCE])
_SPOKEN = {
    re.compile(r"\s*[(\[]at[)\]]\s*| (?:at|arroba) | ?@ ?"): "@",
    re.compile(r"\s*[(\[]dot[)\]]\s*| (?:dot|punto) | ?[.,] ?(?=\w{2,3}$)"): ".",
}


def suggestions(conn: Connection, typed: str) -> list[str]:
    """Addresses, then domains as `@example.com`, the likeliest first."""
    text = searched_for(typed)
    for spoken, sign in _SPOKEN.items():
        text = spoken.sub(sign, text)
    if not as_address(text):
        # A name is written with its accents, and its address without.
        text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    found = [near for address in _readings(text) for near in addresses_near(conn, address)]
    if not found and not as_address(text):
        found = _parts_near(conn, text)
    if not found or "@" not in text:
        found += [f"@{domain}" for domain in _domains_near(conn, text)]
    return [*dict.fromkeys(found)][:MOST_SUGGESTIONS]


def addresses_near(conn: Connection, address: str) -> list[str]:
    """The address itself if it is known, and those a slip or two away."""
    name, _, domain = address.partition("@")
    meant = (typos.suggest(address) or address).partition("@")[2]
    spellings = {name, _mailbox(name), name.partition("+")[0], *_one_slip_from(name)}
    stem = name.partition("+")[0]
    candidates = {
        *_addresses(conn, _starts_with(f"{name}@")),
        *_addresses(conn, _starts_with(f"{stem}+")),
        *_addresses(
            conn,
            among(
                conn, Recipient.address, {f"{s}@{d}" for s in spellings for d in (domain, meant)}
            ),
        ),
    }
    distances = {candidate: _distance(address, candidate) for candidate in candidates}
    near = [candidate for candidate in candidates if distances[candidate] <= 2]
    return sorted(near, key=lambda candidate: (distances[candidate], candidate))


def others_near(conn: Connection, address: str) -> list[str]:
    return [other for other in addresses_near(conn, address) if other != address][:MOST_SUGGESTIONS]


def one_slip_before_the_at(conn: Connection, address: str) -> str | None:
    """A known address that this one may be a slip for. Numbers tell people apart, so are none."""
    name, _, domain = address.rpartition("@")
    slips = {f"{s}@{domain}" for s in _one_slip_from(name) if _letters(s) != _letters(name)}
    # Among very short names, such as ana and ann, one letter is another person too.
    known = _addresses(conn, among(conn, Recipient.address, slips)) if len(name) > 3 else []
    # Nobody meant an address that does not exist.
    theirs = Suppression.address_hash.in_([*map(hash_of_normal, known)])
    dead = conn.scalars(select(Suppression.address).where(theirs, _IS_DEAD))
    return min({*known}.difference(dead), default=None)


def _readings(text: str) -> list[str]:
    """The addresses that the text could be, when it was dictated, broken up or in a sentence."""
    words = text.split()
    # A plus in a URL arrives as a space.
    spellings = [
        text,
        "+".join(words),
        *(word.strip("<>(),;.") for word in words if "@" in word),
        "".join(words),
    ]
    if "@" not in text and len(words) > 1:
        endings = 1 if "." in words[-1] else 2
        spellings.append(f"{'.'.join(words[:-endings])}@{'.'.join(words[-endings:])}")
        spellings.append(f"{words[0]}@{''.join(words[1:-1])}.{words[-1]}")
    return [*dict.fromkeys(filter(None, map(as_address, spellings)))][:MOST_READINGS]


def _distance(address: str, other: str) -> float:
    """In slips. Whoever has the same name under a mistyped domain comes first."""
    name, _, domain = address.partition("@")
    other_name, _, other_domain = other.partition("@")
    names: float = OSA.distance(name, other_name)
    if names and _mailbox(name) == _mailbox(other_name):
        names = 0.75
    domains: float = OSA.distance(domain, other_domain)
    if domains > 2 and domain.split(".")[0] == other_domain.split(".")[0]:
        domains = 2
    is_near = domains <= max(_slips_allowed(domain), 2 * (domain[:3] == other_domain[:3]))
    return names + (domains / 2 if is_near else 3)


def _parts_near(conn: Connection, text: str) -> list[str]:
    """For a part with spaces in it, such as `ana shop@`, or a mistyped name with no domain."""
    words = text.split()
    if len(words) > 1:
        with_plus = _addresses(conn, _starts_with("+".join(words)))
        pattern = "%".join(re.sub(r"([/%_])", r"/\1", word) for word in words)
        in_order = Recipient.address.like(f"%{pattern}%", escape="/")
        return sorted(with_plus) or sorted(
            _addresses(conn, in_order, 200), key=lambda a: (len(a), a)
        )
    name, at, domain = text.partition("@")
    if not name:
        return []
    start = f"{name}@" if at else name[: max(3, len(name) // 2)]
    candidates = sorted(_addresses(conn, _starts_with(start)))
    # Compare with as much of each address as was typed.
    parts = [c[: len(text)] if domain else c.partition("@")[0] for c in candidates]
    return [candidates[index] for index in _closest(text if domain else name, parts)]


def _domains_near(conn: Connection, text: str) -> list[str]:
    words = re.findall(r"[a-z0-9-]+", as_domain(text) or text.rpartition("@")[2])
    squashed = _squashed("".join(words))
    if not 3 < len(squashed) <= LONGEST_NAME:
        return []
    spelling = f"{''.join(words[:-1])}.{words[-1]}" if len(words) > 1 else f"{words[0]}.com"
    domains = select(Recipient.domain).distinct().limit(MOST_CANDIDATES)
    starts_the_same = domains.where(
        Recipient.domain.between(squashed[0], squashed[0] + "zzz"),
        func.length(Recipient.domain).between(len(squashed) - 1, len(squashed) + 7),
    )
    spellings = _one_slip_from(spelling) | _one_slip_from(spelling.replace("-", ""))
    one_slip = domains.where(among(conn, Recipient.domain, spellings))
    candidates = sorted({*conn.scalars(one_slip), *conn.scalars(starts_the_same)})
    close = _closest(squashed, map(_squashed, candidates)) or _closest(
        squashed, (_squashed(domain.partition(".")[0]) for domain in candidates)
    )
    # An address at a domain that we know has its slip, if any, before the @.
    is_spelled_right = "@" in text and text.rpartition("@")[2] in candidates
    return [] if is_spelled_right else [candidates[index] for index in close]


def _closest(text: str, choices: Iterable[str]) -> list[int]:
    allowed = _slips_allowed(text)
    found = process.extract(
        text, [*choices], scorer=OSA.distance, score_cutoff=allowed, limit=MOST_SUGGESTIONS
    )
    return [index for _choice, _distance, index in found]


def _slips_allowed(text: str) -> int:
    return 1 if len(text) < 8 else 2


def _one_slip_from(text: str) -> set[str]:
    """A key added, lost or changed, or two swapped."""
    cuts = [(text[:i], text[i:]) for i in range(len(text) + 1)]
    return {
        head + start + tail[skipped:]
        for head, tail in cuts
        for start, skipped in [
            ("", 1),
            (tail[:2][::-1], 2),
            *((key, lost) for key in _KEYS for lost in (0, 1)),
        ]
    }


def _mailbox(name: str) -> str:
    return re.sub(r"\+.*|[._-]", "", name)


def _letters(name: str) -> str:
    return re.sub(r"\d", "", name)


def _squashed(domain: str) -> str:
    return domain.replace(".", "").replace("-", "")


def _starts_with(start: str) -> ColumnElement[bool]:
    return Recipient.address.startswith(start, autoescape=True)


def _addresses(
    conn: Connection, which: ColumnElement[bool], most: int = MOST_CANDIDATES
) -> list[str]:
    return [*conn.scalars(select(Recipient.address).where(which).limit(most))]
