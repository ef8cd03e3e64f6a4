"""Whose fault each reply is. The first rule that fits decides; docs/providers.md has the order.

Jobs store the slugs, so a slug is never renamed, and one with no rule of its own is in JOINED.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from app.base.languages import N_
from app.base.vocabulary import CONNECTING, Ending, Stage
from app.providers.replies import wording as says


class Severity(Enum):
    NO_REPLY = auto()
    # The code or the enhanced code says that it may pass.
    SOFT = auto()
    HARD = auto()


@dataclass(frozen=True)
class Rule:
    """Fits a reply at one of `stages`, of one of `severities`, that shows any of its signs.

    The signs are `codes`, `statuses` (a pattern for the enhanced code without its first digit)
    and `words`. A rule with no signs needs none. `unless` holds words that rule it out.
    """

    slug: str
    ending: Ending
    sentence: str
    stages: Collection[Stage] = tuple(Stage)
    severities: Collection[Severity] = (Severity.SOFT, Severity.HARD)
    codes: Collection[int] = ()
    statuses: str = ""
    words: re.Pattern[str] | None = None
    unless: re.Pattern[str] | None = None


BEFORE_RCPT = (*CONNECTING, Stage.MAIL)
AT_RCPT, FROM_RCPT = (Stage.RCPT,), (Stage.RCPT, Stage.DATA)
FROM_MAIL = (Stage.MAIL, *FROM_RCPT)
NONE, SOFT, HARD = (Severity.NO_REPLY,), (Severity.SOFT,), (Severity.HARD,)
CONNECTION_LOST = "connection_lost"
FULL_MAILBOX_RULES = ("mailbox_full", "mailbox_quota")
JOINED = {
    "mailbox_quota": "mailbox_full",
    **dict.fromkeys(("limit_reached", "paced"), "rate_limited"),
    "mailbox_suspended": "mailbox_closed",
    "not_in_directory": "no_such_mailbox",
    **dict.fromkeys(("greylisted", "login_delayed", "server_full"), "deferred"),
    **dict.fromkeys(("account_refused", "account_unusable"), "account_unnamed"),
    **dict.fromkeys(("server_misconfigured", "not_permitted"), "protocol_error"),
}

# fmt: off
RULES = (
    # No reply at all.
    Rule("tls_failed", Ending.PROVIDER,
        N_("We could not set up a trusted, encrypted connection to our mail provider."),
        CONNECTING, NONE, words=says.ENCRYPTION),
    Rule("connect_timeout", Ending.PROVIDER,
        N_("Our mail provider did not answer in time."),
        CONNECTING, NONE, words=says.TIMEOUT),
    Rule("no_connection", Ending.PROVIDER,
        N_("We could not connect or log in to our mail provider."),
        CONNECTING, NONE),
    Rule(CONNECTION_LOST, Ending.TEMPORARY,
        N_("The connection to our mail provider broke or went silent during this mail."),
        FROM_MAIL, NONE),

    # Limits, whatever the code: one mailbox's first, so that it cannot hold up everyone's mail.
    Rule("recipient_busy", Ending.TEMPORARY,
        N_("This mailbox is getting too much mail at the moment."),
        FROM_RCPT, statuses=r"2\.12[12]", words=says.RECIPIENT_BUSY),
    Rule("mailbox_full", Ending.TEMPORARY,
        N_("The mailbox is full. Its owner needs to make room."),
        FROM_RCPT, statuses=r"2\.2", words=says.MAILBOX_FULL, unless=says.ANOTHER_LIMIT),
    Rule("too_large", Ending.MESSAGE,
        N_("The mail, or a part of it, is larger than the server accepts."),
        FROM_MAIL, HARD, statuses=r"3\.4", words=says.TOO_LARGE),
    Rule("rate_limited", Ending.THROTTLED,
        N_("We have sent more than the provider allows for now. Nothing is wrong with this mail."),
        statuses=r"7\.28|7\.23[23]|1\.90|7\.705", words=says.RATE_LIMIT, unless=says.GREYLISTED),
    Rule("deferred", Ending.TEMPORARY,
        N_("The server could not take the mail just now, and asked us to try later."),
        severities=SOFT, words=says.TRY_LATER, unless=says.REFUSES_US),

    # Refusals of this one mail that only sound like refusals of us.
    Rule("provider_suppressed", Ending.MESSAGE,
        N_("The provider has this address on its own do-not-send list. Lift it there first."),
        FROM_RCPT, HARD, words=says.SUPPRESSED_THERE),
    Rule("recipient_refuses", Ending.MESSAGE,
        N_("The recipient's own settings refuse mail from us."),
        FROM_RCPT, HARD, statuses=r"7\.(12|12[349]|13[3-6])", words=says.RECIPIENT_REFUSES),
    Rule("listed_link", Ending.MESSAGE,
        N_("The mail was refused because of a link in it."),
        FROM_RCPT, HARD, words=says.LISTED_CONTENT),
    Rule("malformed", Ending.MESSAGE,
        N_("The server says that the mail is not correctly formed. Tell a developer."),
        FROM_RCPT, HARD, words=says.MALFORMED),

    # Our side: before any rule that suppresses, as "user unknown" is said of senders too.
    Rule("login_refused", Ending.PROVIDER,
        N_("Our mail provider did not accept our login. An engineer needs to check the settings."),
        (Stage.AUTH,)),
    Rule("sender_unproven", Ending.PROVIDER,
        N_("Our domain failed the sender checks (SPF, DKIM or DMARC). An engineer needs to look."),
        statuses=r"7\.(9|2[0-46]|509|515)", words=says.SENDER_PROOF),
    Rule("encryption_required", Ending.PROVIDER,
        N_("The server wants an encrypted connection. An engineer needs to check the settings."),
        codes=(538,), statuses=r"7\.1[01]", words=says.ENCRYPTION),
    Rule("login_required", Ending.PROVIDER,
        N_("The server wants a valid login first. An engineer needs to check the settings."),
        codes=(530, 534, 535), statuses=r"7\.(8|57|139)", words=says.LOGIN),
    Rule("relay_denied", Ending.PROVIDER,
        N_("The server will not pass on mail for us. An engineer needs to check the settings."),
        statuses=r"7\.(54|64)", words=says.RELAY),
    Rule("sender_refused", Ending.PROVIDER,
        N_("Our sender address is not accepted or not verified. An engineer needs to look."),
        statuses=r"1\.[78]|7\.(27|60)", words=says.SENDER),
    Rule("account_restricted", Ending.PROVIDER,
        N_("Our account with the mail provider is restricted. Its owner needs to look."),
        words=says.OUR_ACCOUNT),
    Rule("server_blocked", Ending.PROVIDER,
        N_("The server that sends our mail is blocked or not trusted. An engineer needs to look."),
        statuses=r"7\.(25|50[1-8]|51[13]|6[0-4]\d|7\d\d)", words=says.REPUTATION,
        unless=says.NO_MX),

    # The server itself says that it may pass.
    Rule("try_later", Ending.TEMPORARY,
        N_("The server had a passing problem."),
        severities=SOFT),
    Rule("refused_for_now", Ending.TEMPORARY,
        N_("The server refused the mail, but says that this is only for now."),
        FROM_RCPT, words=says.TRY_LATER),
    Rule("provider_refused", Ending.PROVIDER,
        N_("Our mail provider refused us before it saw the recipient. An engineer needs to look."),
        BEFORE_RCPT),
    Rule("account_unnamed", Ending.PROVIDER,
        N_("The server says that an account is disabled or unknown, but not whose. It may be "
        "ours."),
        words=says.SOME_ACCOUNT, unless=says.A_MAILBOX),

    # Before any evidence against the address: some filters pretend that the mailbox is missing.
    Rule("spam_or_virus", Ending.MESSAGE,
        N_("A filter took the mail for spam, or found something unsafe in it."),
        words=says.CONTENT),
    Rule("filtered", Ending.MESSAGE,
        N_("A rule on the receiving side refused this mail. The address may well be right."),
        words=says.FILTER),

    # Evidence against the address, strongest first. The weaker kinds give way to any other blame.
    Rule("no_such_mailbox", Ending.RECIPIENT,
        N_("This address does not exist. Check its spelling with the person."),
        AT_RCPT, words=says.NO_MAILBOX),
    Rule("mailbox_closed", Ending.RECIPIENT,
        N_("This mailbox has been closed or suspended. Ask the person for another address."),
        AT_RCPT, statuses=r"1\.6", words=says.CLOSED_MAILBOX),
    Rule("mailbox_gone", Ending.RECIPIENT,
        N_("The server read the mail, then said that this mailbox does not exist or is closed."),
        words=says.either(says.NO_MAILBOX, says.CLOSED_MAILBOX), unless=says.POLICY),
    Rule("no_such_domain", Ending.RECIPIENT,
        N_("The part after the @ does not exist or takes no mail. Check its spelling."),
        AT_RCPT, codes=(556,), words=says.NO_DOMAIN),
    Rule("protocol_error", Ending.PROVIDER,
        N_("The server does not take mail in the way that we send it. An engineer needs to look."),
        codes=(502, 503), statuses=r"3\.5|7\.13", words=says.PROTOCOL),
    Rule("policy", Ending.MESSAGE,
        N_("A rule on the receiving side refused this mail. The address may well be right."),
        statuses=r"7\.\d+", words=says.POLICY),
    Rule("bad_recipient", Ending.RECIPIENT,
        N_("The server says that this address is not valid. Check its spelling with the person."),
        AT_RCPT, codes=(551,), statuses=r"1\.([123]|10)", words=says.BAD_ADDRESS),

    # What is left of the hard refusals, from RCPT on. The enhanced code's middle digit names the
    # subject: 3 is the mail system, 4 routing, 5 the protocol, 6 the content.
    Rule("not_the_address", Ending.MESSAGE,
        N_("The server names a fault in the mail, or on its way. The address may well be right."),
        codes=(521, 552), statuses=r"(?!4\.4$|5\.0$)[3-6]\.\d+", words=says.OTHER_TROUBLE),
    Rule("refused", Ending.MESSAGE,
        N_("The server refused this mail, without saying that the address is wrong.")),
)
# fmt: on
