"""What a returned mail says, and which mail it is about. It does no input or output.

Only the notice is judged. The mail that it quotes gives the ids, and nothing else: its own words
might be "user unknown".
"""

import re
from dataclasses import dataclass
from email.message import Message as Head

from app.base.vocabulary import EventType
from app.content.codes import hide_codes
from app.content.ready_made import SAVED_START
from app.mime.headers import text_of
from app.mime.html_text import words_in
from app.mime.parts import Part, parse
from app.providers.reports import Hardness, Report

# The notice and the quoted headers come first, so a bounce that returns a large file still reads.
MOST_BYTES_READ = 500_000
_LONGEST_NOTICE = 30_000
_LONGEST_WORDS = 600

_JOB_ID = r"(job_[0-9a-f]{32})\b"
_DELIVERED_TO = ("to", "delivered-to", "x-original-to", "envelope-to")
_DAEMON = re.compile(r"(?i)daemon|post[ ._-]?master|mail[ .]deliver|^\W*$|<>")
_FAILURE = re.compile(
    r"(?i)\W*(fwd?: )?(undeliver|returned mail|failure notice|non[ -]?deliver|mail system error"
    r"|(mail |message )?delivery (status|fail|has fail|notif|report|error)"
    r"|(e-?mail|mail|message) (could not be|was not|not) delivered|complaint about message from)"
)
_AUTO_REPLY = re.compile(r"(?i)\W*(auto(matic)?[ -]?re(ply|spons)|out of (the )?office)")
_DELAY = re.compile(
    r"(?i)warning (message )?only|only a (temporary|warning)|will (be retried|keep trying|retry)"
    r"|(not|n't) need to re-?send|(has been|is) delayed|not yet been delivered"
    r"|will continue (to )?try|attempts will continue"
)
_QUOTE_STARTS = re.compile(
    # Some notices name the mail in a few indented lines, and only then give the reason.
    r"(?im)^message-id:|^[ \t]*+(?:(?:received|return-path|dkim-signature|x-acuse-job):"
    r"|[-=]{2}.{0,80}\b(?:original (?:message|mail)|copy of|unsent message)\b(?! was))"
)
_NO_REASON = re.compile(
    # A subject may hold a code, or look like a reason.
    r"(?im)^[ \t]*+(?:(?:the )?subject\b.{0,20}|from|to|sent|[\w-]*(?:date|-mta|-id)):.*\n"
    r"|^.{0,40}\b(?:copy of|headers? follow|message follows).*"
)
# "550 5.1.1", "550-" or a lone "5.1.1", but no part of an IP address or a date.
_REPLY_STARTS = re.compile(r"(?<![\w.+-])(?:[45][0-7]\d[ :,-]|[45]\.[0-7]\.\d{1,3}\s)")
_EMPTY_LINE = re.compile(r"\n[ \t]*+\n\s*")
_ACTIONS = {
    **dict.fromkeys(("failed", "failure", "error", "expired"), EventType.BOUNCED),
    "delayed": EventType.DEFERRED,
    "delivered": EventType.DELIVERED,
    # These say no more than our own "sent".
    "relayed": None,
    "expanded": None,
}


@dataclass(frozen=True)
class Returned:
    # In each list, the surest comes first.
    job_ids: list[str]
    message_ids: list[str]
    notice: str
    is_complaint: bool

    def names(self, address: str) -> bool:
        return bool(_find(address, self.notice))

    def report_on(self, job_id: str, address: str) -> Report | None:
        """What it says of this job's recipient, if that is something we keep."""
        if self.is_complaint:
            return Report(EventType.COMPLAINED, "", (job_id,), None, job_id)
        # A standard notice has a paragraph of fields for each recipient (RFC 3464).
        paragraphs = _EMPTY_LINE.split(self.notice)
        statuses = [one for one in paragraphs if _action(one) in _ACTIONS]
        theirs = [one for one in statuses if _find(address, _field("final-recipient", one))]
        status = next(iter(theirs or statuses), "")
        in_words = "delayed" if _DELAY.search(self.notice) else "failed"
        if not (type := _ACTIONS[_action(status) or in_words]):
            return None
        free_text = "\n\n".join(one for one in paragraphs if one not in statuses)
        words = _field("diagnostic-code", status) or _servers_words(free_text, address)
        words = words[:_LONGEST_WORDS]
        code = re.match(r"4\.\d\.\d+|5\.[1-7]\.\d+", _field("status", status))
        if code and not re.search(r"(?<![\d.])[45]\.\d\.\d+\b(?!\.\d)", words):
            words = f"{words} ({code[0]})".strip()
        # When the mail was forwarded, the address that failed is not the one that we wrote to.
        failed = _field("final-recipient", status) or self.notice
        is_theirs = not address or _find(address, failed) or "@" not in failed
        hardness = Hardness.UNEXPLAINED if is_theirs else Hardness.SOFT
        return Report(type, "", (job_id, words), None, job_id, diagnostic=words, hardness=hardness)


def may_be_returned(head: Head) -> bool:
    """By the headers alone. A person's reply and an auto-reply name our mail too."""
    return _is_automatic_report(head) or bool(_FAILURE.match(text_of(head, "subject")))


def _is_automatic_report(head: Head) -> bool:
    # A read receipt is a report too, of the type "disposition-notification".
    is_report = head.get_content_type() == "multipart/report"
    if is_report and "disposition" not in head["content-type"].lower():
        return True
    is_by_daemon = _DAEMON.search(text_of(head, "from")) or head["x-failed-recipients"]
    return bool(is_by_daemon and not _AUTO_REPLY.match(text_of(head, "subject")))


def read(mime: bytes) -> Returned | None:
    """None for an auto-reply or any other mail. Raises Unreadable."""
    whole = parse(SAVED_START.sub(b"", re.sub(rb"\r\n?", b"\n", mime[:MOST_BYTES_READ]), count=1))
    head = whole.head
    if not may_be_returned(head):
        return None
    notice, quoted = _notice_and_quote(whole)
    if not _REPLY_STARTS.search(notice) and (inner := _bounce_inside(whole)):
        notice, quoted = _notice_and_quote(parse(inner.encode()))
    # Outlook.com's abuse report is only the mail, with this header added.
    is_outlooks = not notice.strip() and _field("x-hmxmroriginalrecipient", quoted)
    feedback = "abuse" if is_outlooks else _field("feedback-type", notice).lower()
    # "Delivery failed" may be the subject of a mail about a parcel.
    has_no_sender = _DAEMON.search(head.get("return-path", "somebody"))
    has_proof = _is_automatic_report(head) or has_no_sender or _REPLY_STARTS.search(notice)
    if not (has_proof or feedback) or feedback not in ("", "abuse", "fraud"):
        return None
    to = " ".join(value for name in _DELIVERED_TO for value in head.get_all(name, []))
    job_ids = re.findall(rf"\+{_JOB_ID}@", to.lower())
    job_ids += re.findall(_JOB_ID, _field("x-acuse-job", quoted))
    message_ids = [
        _field("message-id", quoted),
        _field("(?:x-)?(?:original-)?message-id", notice),
        head.get("in-reply-to", ""),
        *head.get("references", "").split()[-1:],
    ]
    bare = [found[0] for named in message_ids if (found := re.search(r"[^\s<>]+", named))]
    return Returned(job_ids[:2], bare, notice, bool(feedback))


def _notice_and_quote(whole: Part) -> tuple[str, str]:
    notice = quoted = ""
    for part in whole.leaves():
        if part is not whole and "message-id" in part.head:
            # A quoted mail that is not marked as one: its headers have become the part's own.
            quoted += "".join(f"{name}: {value}\n" for name, value in part.head.items())
        else:
            text = _plain_text(part)
            start = _QUOTE_STARTS.search(text)
            at = start.start() if start else len(text)
            if re.search("rfc822|global(-headers)?$", part.media_type):
                at = 0
            notice += f"{text[:at]}\n\n"
            quoted += f"{text[at:]}\n"
    return notice[:_LONGEST_NOTICE], quoted


def _plain_text(part: Part) -> str:
    text = part.text if part.media_type.startswith(("text/", "message/")) else ""
    if part.media_type == "text/html":
        text = words_in(text[:_LONGEST_NOTICE])
    return re.sub(r"(?m)[\r\0]|^> ?", "", text)


def _bounce_inside(whole: Part) -> str | None:
    """A gateway or a person may pass a bounce on. Then the first mail quoted is not ours."""
    text = "\n\n".join(map(_plain_text, whole.leaves()))
    sender = re.search(r"(?im)^from:.*", text)
    return text[sender.start() :] if sender and "mailer-daemon" in sender[0].lower() else None


def _field(name: str, text: str) -> str:
    """The first line that starts with this name and a colon, with its folded lines."""
    found = re.search(rf"(?im)^[ \t]*+{name} ?:(.*(?:\n[ \t]++(?![\w-]+: ).+)*+)", text)
    return " ".join(found[1].split()) if found else ""


def _action(status: str) -> str:
    return re.split(r"\W", _field("action", status).lower())[0]


def _find(address: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?i)(?<![\w.+-]){re.escape(address)}(?![\w-]|\.\w)", text)


def _servers_words(text: str, address: str) -> str:
    """From free text: the reply that it quotes, or else what it says next to the address."""
    text = _NO_REASON.sub("", text)
    named = _find(address, text)
    line_start = text.rfind("\n", 0, named.start()) + 1 if named else 0
    if reply := _REPLY_STARTS.search(text, line_start) or _REPLY_STARTS.search(text):
        return " ".join(_EMPTY_LINE.split(text[reply.start() :])[0].split())
    # In another language, a line that repeats the subject is still there.
    return hide_codes(" ".join(" ".join(_EMPTY_LINE.split(text[line_start:])[:3]).split()))
