"""The whole failure policy. The first rule that fits decides; docs/providers.md has the order.

Jobs store the slugs, so a slug is never renamed.
"""

from app.providers.replies import wording as says
from app.providers.replies.rule import Rule, Severity
from app.vocabulary import Ending, Stage

SESSION = (Stage.CONNECT, Stage.AUTH)
BEFORE_RCPT = (*SESSION, Stage.MAIL)
FROM_MAIL = (Stage.MAIL, Stage.RCPT, Stage.DATA)
FROM_RCPT = (Stage.RCPT, Stage.DATA)
NONE, SOFT, HARD = (Severity.NO_REPLY,), (Severity.SOFT,), (Severity.HARD,)
CONNECTION_LOST = "connection_lost"
FULL_MAILBOX_RULES = ("mailbox_full", "mailbox_quota")

# fmt: off
RULES = (
    # No reply at all.
    Rule("tls_failed", Ending.PROVIDER,
         "We could not set up a trusted, encrypted connection to our mail provider.",
         SESSION, NONE, words=says.CERTIFICATE),
    Rule("connect_timeout", Ending.PROVIDER,
         "Our mail provider did not answer in time.",
         SESSION, NONE, words=says.TIMEOUT),
    Rule("no_connection", Ending.PROVIDER,
         "We could not connect or log in to our mail provider.",
         SESSION, NONE),
    Rule(CONNECTION_LOST, Ending.TEMPORARY,
         "The connection to our mail provider broke or went silent during this mail.",
         FROM_MAIL, NONE),

    # Limits, whatever the code: one mailbox's first, so that it cannot hold up everyone's mail.
    Rule("recipient_busy", Ending.TEMPORARY,
         "This mailbox is getting too much mail at the moment.",
         FROM_RCPT, statuses=r"2\.12[12]", words=says.RECIPIENT_BUSY),
    Rule("mailbox_full", Ending.TEMPORARY,
         "The mailbox is full. Its owner needs to make room.",
         FROM_RCPT, words=says.MAILBOX_FULL,
         unless=says.either(says.SENDING_QUOTA, says.ABOUT_SIZE)),
    Rule("greylisted", Ending.TEMPORARY,
         "The receiving server makes new senders wait a few minutes.",
         words=says.GREYLISTED),
    Rule("too_large", Ending.MESSAGE,
         "The mail, or a part of it, is larger than the server accepts.",
         FROM_MAIL, HARD, statuses=r"3\.4", words=says.TOO_LARGE),
    Rule("rate_limited", Ending.THROTTLED,
         "We have sent more than the provider allows for now. Nothing is wrong with this mail.",
         statuses=r"7\.28|7\.23[23]|1\.90|7\.705", words=says.RATE_LIMIT),
    Rule("mailbox_quota", Ending.TEMPORARY,
         "The mailbox seems to be full. Its owner needs to make room.",
         FROM_RCPT, statuses=r"2\.2", words=says.BARE_QUOTA, unless=says.SENDING_QUOTA),
    Rule("server_full", Ending.TEMPORARY,
         "The server has run out of room for the moment.",
         words=says.NO_ROOM),
    Rule("limit_reached", Ending.THROTTLED,
         "The provider says that we have reached one of its limits.",
         words=says.either(says.BARE_LIMIT, says.BARE_QUOTA), unless=says.OTHER_LIMIT),

    # Refusals of this one mail that only sound like refusals of us.
    Rule("provider_suppressed", Ending.MESSAGE,
         "The provider has this address on its own do-not-send list. Lift it there first.",
         FROM_RCPT, HARD, words=says.SUPPRESSED_THERE),
    Rule("recipient_refuses", Ending.MESSAGE,
         "The recipient's own settings refuse mail from us.",
         FROM_RCPT, HARD, statuses=r"7\.(12|12[349]|13[3-6])", words=says.RECIPIENT_REFUSES),
    Rule("listed_link", Ending.MESSAGE,
         "The mail was refused because of a link in it.",
         (Stage.DATA,), HARD, words=says.LISTED_CONTENT),
    Rule("malformed", Ending.MESSAGE,
         "The server says that the mail is not correctly formed. Tell a developer.",
         (Stage.DATA,), HARD, words=says.MALFORMED,
         unless=says.either(says.SENDER_PROOF, says.SENDER_UNVERIFIED)),

    # Our side: before any rule that suppresses, as "user unknown" is said of senders too.
    Rule("login_delayed", Ending.TEMPORARY,
         "Our mail provider could not check our login just now.",
         (Stage.AUTH,), SOFT, words=says.TRY_LATER),
    Rule("login_refused", Ending.PROVIDER,
         "Our mail provider did not accept our login. An engineer needs to check the settings.",
         (Stage.AUTH,)),
    Rule("sender_unproven", Ending.PROVIDER,
         "Our domain failed the sender checks (SPF, DKIM or DMARC). An engineer needs to look.",
         statuses=r"7\.(9|2[0-46]|509|515)", words=says.SENDER_PROOF),
    Rule("encryption_required", Ending.PROVIDER,
         "The server wants an encrypted connection. An engineer needs to check the settings.",
         codes=(538,), statuses=r"7\.1[01]", words=says.ENCRYPTION),
    Rule("login_required", Ending.PROVIDER,
         "The server wants a valid login first. An engineer needs to check the settings.",
         codes=(530, 534, 535), statuses=r"7\.(8|57|139)", words=says.LOGIN),
    Rule("relay_denied", Ending.PROVIDER,
         "The server will not pass on mail for us. An engineer needs to check the settings.",
         statuses=r"7\.(54|64)", words=says.RELAY),
    Rule("deferred", Ending.TEMPORARY,
         "The server could not take the mail just now, and asked us to try later.",
         severities=SOFT, words=says.TRY_LATER, unless=says.SENDER_REJECTED),
    Rule("sender_refused", Ending.PROVIDER,
         "Our sender address is not accepted or not verified. An engineer needs to look.",
         statuses=r"1\.[78]|7\.(27|60)", words=says.either(says.SENDER, says.SENDER_UNVERIFIED)),
    Rule("account_restricted", Ending.PROVIDER,
         "Our account with the mail provider is restricted. Its owner needs to look.",
         statuses=r"7\.13", words=says.OUR_ACCOUNT),
    Rule("server_blocked", Ending.PROVIDER,
         "The server that sends our mail is blocked or not trusted. An engineer needs to look.",
         statuses=r"7\.(25|50[1-8]|51[13]|6[0-4]\d|7\d\d)", words=says.REPUTATION),

    # The server itself says that it may pass.
    Rule("try_later", Ending.TEMPORARY,
         "The server had a passing problem.",
         severities=SOFT),
    Rule("refused_for_now", Ending.TEMPORARY,
         "The server refused the mail, but says that this is only for now.",
         FROM_RCPT, words=says.TRY_LATER),
    Rule("provider_refused", Ending.PROVIDER,
         "Our mail provider refused us before it saw the recipient. An engineer needs to look.",
         BEFORE_RCPT),
    Rule("protocol_error", Ending.PROVIDER,
         "The server did not understand our commands. An engineer needs to look.",
         words=says.PROTOCOL),
    Rule("server_misconfigured", Ending.PROVIDER,
         "The server says that it is set up wrongly. An engineer needs to look.",
         statuses=r"3\.5", words=says.MISCONFIGURED),
    Rule("account_refused", Ending.PROVIDER,
         "The server refuses an account, probably ours, on grounds of policy.",
         statuses=r"7\.\d+", only_if=says.COULD_BE_US),
    Rule("account_unnamed", Ending.PROVIDER,
         "The server says that an account is disabled or unknown, but not whose. It may be ours.",
         (Stage.RCPT,), statuses=r"|0\.0", only_if=says.COULD_BE_US, unless=says.NAMES_A_MAILBOX),

    # Evidence against the address, strongest first. The weaker kinds give way to signs of a filter.
    Rule("no_such_mailbox", Ending.RECIPIENT,
         "This address does not exist. Check its spelling with the person.",
         (Stage.RCPT,), words=says.NO_MAILBOX),
    Rule("spam_or_virus", Ending.MESSAGE,
         "A filter took the mail for spam, or found something unsafe in it.",
         words=says.CONTENT),
    Rule("mailbox_closed", Ending.RECIPIENT,
         "This mailbox has been closed or is no longer used. Ask the person for another address.",
         (Stage.RCPT,), statuses=r"1\.6", words=says.CLOSED_MAILBOX),
    Rule("mailbox_suspended", Ending.RECIPIENT,
         "This mailbox has been suspended by its provider. Ask the person for another address.",
         (Stage.RCPT,), statuses=r"2\.1", words=says.MAILBOX_SUSPENDED, only_if=says.SUSPENDED),
    Rule("mailbox_gone", Ending.RECIPIENT,
         "The server read the mail, then said that this mailbox does not exist or is closed.",
         words=says.either(says.NO_MAILBOX, says.CLOSED_MAILBOX),
         unless=says.either(says.COULD_BE_US, says.POLICY)),
    Rule("no_such_domain", Ending.RECIPIENT,
         "The part after the @ does not exist or takes no mail. Check its spelling.",
         (Stage.RCPT,), codes=(556,), words=says.NO_DOMAIN),
    Rule("not_in_directory", Ending.RECIPIENT,
         "The recipient's organisation has no such address. Check its spelling with the person.",
         (Stage.RCPT,), statuses=r"4\.1", only_if=says.NOT_IN_DIRECTORY),
    Rule("account_unusable", Ending.PROVIDER,
         "The server says that an account, probably ours, is disabled or unknown.",
         words=says.COULD_BE_US),
    Rule("not_permitted", Ending.PROVIDER,
         "The server says that we may not send this way. An engineer needs to look.",
         words=says.ABOUT_US),
    Rule("policy", Ending.MESSAGE,
         "A rule on the receiving side refused this mail. The address may well be right.",
         statuses=r"7\.\d+", words=says.POLICY),
    Rule("bad_recipient", Ending.RECIPIENT,
         "The server says that this address is not valid. Check its spelling with the person.",
         (Stage.RCPT,), statuses=r"1\.([123]|10)",
         words=says.either(says.BAD_SYNTAX, says.MAILBOX_UNAVAILABLE, says.ADDRESS_REJECTED)),

    # A hard refusal, from RCPT on, that no rule understands.
    Rule("refused", Ending.MESSAGE,
         "The server refused this mail, without saying that the address is wrong."),
)
# fmt: on
