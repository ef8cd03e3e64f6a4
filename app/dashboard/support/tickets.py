"""The addresses and job ids in a pasted ticket."""

import re
import unicodedata
from collections.abc import Iterable

from sqlalchemy import Connection, select

from app.addresses.normal_form import MAX_TYPED
from app.base.settings import Settings
from app.content.kinds import Kind
from app.dashboard.support.matching import as_address, identifiers_in_use, is_known, searched_for
from app.outbox.models import Job, Message

MOST_TERMS = 10
MOST_CONSIDERED = 100

_JOB_ID = re.compile(r"job_[0-9a-f]{32}")
_ADDRESS = re.compile(r"([\w.'&%+-]{1,64})@([\w-]{1,63}(?:\.[\w-]{1,63}){1,8})")
# These look like addresses: the ids of messages, and of the images in a signature.
_NO_ADDRESS = re.compile(
    r"(?:message-id|in-reply-to|references):(?:[\s>]{0,20}<[^<>\s]{1,300}>)+"
    r"|(?:cid:|job_[0-9a-f]{32}@)\S+"
)


def own_senders(settings: Settings, kinds: Iterable[Kind]) -> set[str]:
    """With `@domain` for each further domain that mail may come from."""
    senders = [provider.default_sender for provider in settings.providers]
    senders += filter(None, [settings.mail_reply_to, *(kind.sender for kind in kinds)])
    domains = {f"@{domain}" for domain in settings.mail_sender_domains}
    return {*filter(None, map(as_address, senders)), *domains}


def searches_in(conn: Connection, typed: str, ours: set[str]) -> list[str]:
    """Each address and job id, those on record first. Else the text itself is the one search."""
    text = unicodedata.normalize("NFKC", typed).lower()
    text = "".join(c for c in text if unicodedata.category(c) != "Cf").replace("’", "'")
    ids = [*dict.fromkeys(_JOB_ID.findall(text))]
    written = [*dict.fromkeys(_ADDRESS.findall(_NO_ADDRESS.sub(" ", text)))][:MOST_CONSIDERED]
    addresses = [*dict.fromkeys(filter(None, (_address(*parts) for parts in written)))]
    is_one_thing = len(typed) <= MAX_TYPED and len(ids + addresses) <= 1
    if is_one_thing and (as_address(searched_for(typed)) or identifiers_in_use(conn, typed)):
        return [typed]

    ours = ours | _senders_to(conn, addresses)
    addresses = [address for address in addresses if address not in ours]
    known = [address for address in addresses if is_known(conn, address)]
    unknown = [address for address in addresses if address not in known]
    domains = tuple({address[address.index("@") :] for address in ours})
    if not all(address.endswith(domains) for address in addresses):
        # Beside an outsider's address, one on our own domain is the help desk's or a colleague's.
        unknown = [address for address in unknown if not address.endswith(domains)]
    return [*known, *ids, *unknown][: MOST_TERMS + 1] or [typed[:MAX_TYPED]]


def _address(name: str, domain: str) -> str | None:
    """Without the dots, quotes and dashes of the sentence around it."""
    name = name.rpartition("..")[2].lstrip("'._-")
    return as_address(f"{name}@{domain.rstrip('_-')}")


def _senders_to(conn: Connection, addresses: list[str]) -> set[str]:
    """Ready-made mail brings its own From."""
    theirs = select(Job.group_id).where(Job.recipient.in_(addresses), Job.group_id.is_not(None))
    senders = select(Message.shown_from).where(Message.id.in_(theirs.limit(MOST_CONSIDERED)))
    return {*filter(None, (as_address(one or "") for one in conn.scalars(senders.distinct())))}
