"""The addresses and job ids in a pasted ticket."""

import re
import unicodedata
from collections.abc import Iterable

from sqlalchemy import Connection, select

from app.addresses.normal_form import MAX_TYPED
from app.base.settings import Settings
from app.content.kinds import Kind
from app.dashboard.support.matching import as_address, identifiers_in_use, searched_for
from app.outbox.models import Job, Message

MOST_TERMS = 50

_JOB_ID = re.compile(r"job_[0-9a-f]{32}")
_DOMAIN = r"[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
# Such as `gmail,com` or a bare `gmail`: the likeliest reason why no mail came.
_DOTLESS_DOMAIN = r"[a-z][a-z-]{2,62}(?:,[a-z]{2,3})?(?![\w.-]{0,64}@)\b"
_ADDRESS = re.compile(rf"([\w.'&%+-]{{1,64}})@({_DOMAIN}|{_DOTLESS_DOMAIN})>?")
# What stands before an address in a header. A search box drops line breaks, so none is relied on.
_HEADER = re.compile(r"(>[> ]*)?\b(from|reply-to|de|to|para|cc|bcc|cco) ?:[^:\n]{0,80}\Z")
_NEXT_IN_LIST = re.compile(r"\s*[,;][^:]{0,80}")
# These look like addresses: the ids of messages, and of the images in a signature.
_NO_ADDRESS = re.compile(
    r"(?:message-id|in-reply-to|references):(?:[\s>]{0,20}<[^<>\s]{1,300}>)+"
    r"|(?:cid:|job_[0-9a-f]{32}@)\S+"
)


def own_senders(settings: Settings, kinds: Iterable[Kind]) -> set[str]:
    senders = [provider.default_sender for provider in settings.providers]
    senders += filter(None, [settings.mail_reply_to, *(kind.sender for kind in kinds)])
    return {*filter(None, map(as_address, senders))}


def searches_in(conn: Connection, typed: str, ours: set[str]) -> dict[str, bool]:
    """Each address and job id, the likely author first, and whether it is one of our senders.

    With none of them, the text itself is the one search.
    """
    text = unicodedata.normalize("NFKC", typed).lower()
    text = "".join(c for c in text if unicodedata.category(c) != "Cf").replace("’", "'")
    ids = [*dict.fromkeys(_JOB_ID.findall(text))]
    addresses = _author_first(_NO_ADDRESS.sub(" ", text).replace("mailto:", " "))[: 2 * MOST_TERMS]
    is_one_thing = len(typed) <= MAX_TYPED and len(ids + addresses) <= 1
    if is_one_thing and (as_address(searched_for(typed)) or identifiers_in_use(conn, typed)):
        return {typed: False}
    ours = ours | _senders_to(conn, addresses)
    terms = sorted([*addresses, *ids], key=lambda term: term in ours)[: MOST_TERMS + 1]
    return {term: term in ours for term in terms} or {typed[:MAX_TYPED]: False}


def _author_first(text: str) -> list[str]:
    """The ticket's own From, then the addresses in its text, then those that it was sent to."""
    ranked, end, rank = [], 0, 1
    for found in _ADDRESS.finditer(text):
        before, end = text[end : found.start()][-120:], found.end()
        if header := _HEADER.search(before):
            is_quoted, name = header.groups()
            is_copy, is_from = "cc" in name, name in ("from", "reply-to", "de")
            # A quoted To may be the author's, in a mail of ours that they are answering.
            rank = 2 if is_copy else 1 if is_quoted else 0 if is_from else 2
        elif not _NEXT_IN_LIST.fullmatch(before):
            rank = 1
        ranked.append((rank, _address(*found.groups())))
    ranked.sort(key=lambda pair: pair[0])
    return [*dict.fromkeys(address for _rank, address in ranked if address)]


def _address(name: str, domain: str) -> str | None:
    """Without the dots, quotes and dashes of the sentence around it."""
    name = name.rpartition("..")[2].lstrip("'._-")
    typed = f"{name}@{domain.rstrip('_-')}"
    # One that no mail can go to is still listed: a refused request is on record under it.
    return as_address(typed) or (typed if name else None)


def _senders_to(conn: Connection, addresses: list[str]) -> set[str]:
    """Ready-made mail brings its own From."""
    theirs = select(Job.group_id).where(Job.recipient.in_(addresses), Job.group_id.is_not(None))
    senders = select(Message.shown_from).where(Message.id.in_(theirs.limit(2 * MOST_TERMS)))
    return {*filter(None, (as_address(one or "") for one in conn.scalars(senders.distinct())))}
