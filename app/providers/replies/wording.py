"""How mail servers put things. Every phrase is matched against what `own_words` leaves."""

import re
import unicodedata

_IP = r"\d{1,3}(?:\.\d{1,3}){3}"
# An enhanced status code (RFC 3463), but not three parts of an IP address or a version.
_STATUS = re.compile(r"(?:^|[\s#(\[:]|\d\d\d-)([45]\.[0-7]\.\d{1,3})(?![\w@]|\.\w)")
_LINE_START = re.compile(r"^(?:[45]\d\d[ -])?(?:[45]\.\d\.\d{1,3} )?", re.MULTILINE)
_ADDRESS = re.compile(r'(?<![^\s<(\[:,;])(?:"[^"\n]*"|[^\s<>()\[\]:,;@]+)@[\w.-]*\w')
_URL = re.compile(r"\b(?:https?://|www\.)\S+", re.IGNORECASE)
_REASON_IN_URL = re.compile(
    rf"spamhaus|spamcop|sorbs|dnsbl|\brbl|spf|(?:lookup|query|bl\b)\S*{_IP}"
)
_EXCHANGE_NAME = re.compile(r"\b(?:resolver|storedrv|queue)(?:\.[a-z]+)+(?=[;:])")
_HOST = re.compile(r"(?<![\w.-])[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b(?:/\S*)?")
_RELAYS_REMARK = re.compile(r"\(in reply to [^)]*\)|\b(?:remote )?host (?:\S+ ){0,2}said:")

# Words that only repeat what a "hard bounce" says already.
_ONLY_FAILED = re.compile(
    r"addr|smtp|e?mail|message|the|this|was|not|could|unable|requested|action|aborted|taken"
    r"|(un)?deliver\w*|fail\w*|permanent\w*|fatal|error|hard|bounced?|sorry|unknown|undefined|status"
    r"|address|recipient|user|mailbox|gone|dead|bad|invalid"
)


def own_words(text: str) -> tuple[str, str]:
    """A reply's enhanced code, and its words: one lower-case line that ends with that code.

    Accents, hosts and links go, and each address becomes "addr", so spam@example.com says nothing
    about spam. Some servers give a link to a blocklist or to SPF as their whole reason: it leaves
    that word.
    """
    text = _URL.sub(_reason_in, text)
    status = found[1] if (found := _STATUS.search(text)) else ""
    text = unicodedata.normalize("NFKD", text.replace("’", "'")).encode("ascii", "ignore").decode()
    text = _LINE_START.sub("", text)
    # Some servers leave out the space after a full stop, which would look like a host name.
    text = re.sub(r"(?<= )([a-z]+)\.(?=[A-Z][a-z]+ )", r"\1. ", text).lower()
    text = _RELAYS_REMARK.sub("", _ADDRESS.sub(" addr ", text))
    text = _EXCHANGE_NAME.sub(lambda name: name[0].replace(".", " "), text)
    return status, " ".join([*re.sub(r"[<>\"_]", " ", _HOST.sub(" ", text)).split(), status])


def names_us(text: str, sender: str, recipient: str) -> bool:
    """Whether it quotes our sender, or a host in that domain, which is our name at HELO too."""
    text, sender, recipient = _URL.sub(" ", text).lower(), sender.lower(), recipient.lower()
    if sender != recipient and re.search(rf"(?<![\w.+-]){re.escape(sender)}(?!\.?[\w-])", text):
        return True
    # MAIL_RETURN_PATH, as each mail's envelope has it.
    if re.search(r"\+job_\w+@", text):
        return True
    ours = "." + sender.partition("@")[2]
    if recipient.replace("@", ".").endswith(ours):
        return False
    hosts = [f".{host}" for host in _HOST.findall(_ADDRESS.sub(" ", _RELAYS_REMARK.sub(" ", text)))]
    # Beside words about a mailbox, one of our machines is only the relay that signs them.
    is_signature = NO_MAILBOX.search(own_words(text)[1])
    return ours in hosts or (not is_signature and any(host.endswith(ours) for host in hosts))


def gives_a_cause(text: str) -> bool:
    """Whether it says more than that the mail failed, even if no rule understands what."""
    words = set(re.findall(r"[a-z]{3,}", own_words(text)[1]))
    is_other_script = any(letter.isalpha() and letter > "\u024f" for letter in text)
    return is_other_script or not all(map(_ONLY_FAILED.fullmatch, words))


def _reason_in(url: re.Match[str]) -> str:
    reason = _REASON_IN_URL.search(url[0])
    return " " if reason is None else " spf " if reason[0] == "spf" else " blocklist "


def _any(*phrases: str) -> re.Pattern[str]:
    """Phrases are patterns that start at a word. A `~` stands for a few words of one sentence."""
    return re.compile(r"\b(?:" + "|".join(phrases).replace("~", r"[^.;]{0,40}?") + ")")


def either(*patterns: re.Pattern[str]) -> re.Pattern[str]:
    return re.compile("|".join(pattern.pattern for pattern in patterns))


_OWNER = r"(?:user|rece?ipient|rcpt|mail ?box|addressee|account|alias)(?:es|s)?"
_BOX = rf"(?:{_OWNER}|address(?:es)?|addr)"
_IS = r"(?: name| address| addr)?[ :,()\[\]'-]*(?:(?:is|was|were|has|been|currently) )*"
_CLOSED = r"(?:disabled|suspended|frozen|terminated|closed|expired|retired|deleted|archived)"
_UNUSED = r"(?:inactiv|deactivated|discontinued|not active)"
_PROOF = r"spf|dkim(?!-signature)|dmarc|domainkeys|unauthenticated|sender ?id\b|spoof|forged"
_UNVERIFIED = r"(?:not|\w+n't) (?:been |yet )?(?:verified|validated|authori[sz]ed)"
_QUOTA = r"\w*[qc]uota(?!ti)"
_LISTED = r"(?:block|black|deny|ban)[ -]?(?:list|hole)"

TIMEOUT = _any("timed out", "timeout")

# Limits

MAILBOX_FULL = _any(
    r"(?:mail ?box|inbox|mail ?folder|maildir|mailspace|storage)~\bfull\b",
    r"(?:mail ?box|inbox|maildir)~(?:exceed|size limit)|full (?:mail|in)box",
    rf"{_QUOTA}|(?:exceeded|out of) storage|(?:account|user'?s?){_IS}(?:storage|space|disk|full\b)",
    r"(?:user|mailbox|recipient) has too many|too much mail data|user~disk space",
    r"(?:boite|buzon|casella|caixa|postfach)~(?:plein|llen|pien|cheia|voll)",
)
RECIPIENT_BUSY = _any(
    r"receiving (?:mail|e-?mail|messages|too|limit)|(?:messages|mail) to addr deferred",
    r"(?:recipient|mailbox|user)~(?:can receive|received too|receive (?:rate|limit|quota))",
    r"(?:recipient|mailbox) (?:has exceeded(?!~(?:storage|quota))|is busy|busy|thread)",
)
_SENDING_QUOTA = _any(
    r"(?:daily|hourly|monthly|weekly|send|relay|submission)~(?:limit|quota|allowance)",
    r"(?:(?<!over )(?:message|mail)|plan|api) quota|(?:policy|your(?!~box))~quota|throttl",
    r"per (?:day|hour)",
)
_RATE = _any(
    rf"rate[ -]?limit|rate~exceed|too (?:fast|quickly|frequent)|slow down|{_QUOTA}",
    r"too (?:many|much) (?!hops|received|header|attach|link|url|line|parts|mime|nest)"
    r"(?!(?:[\w-]+ )?(?:error|command))",
    r"(?:connections?|sessions?|frequency|volume|recipients?|message|mail|plan|account) "
    r"(?:limit|threshold)",
    r"(?:messages?|msgs|e?-?mails?|recipients|connections) (?:per|/) ?"
    r"(?:\d+ )?(?:day|hour|min|sec|conn|sess)",
    r"(?:exceed|reach)~(?:number of (?!hops|header|attach|error)|rate\b|max\w* (?:e-?mail|mess))",
    r"credits? (?:exceeded|exhausted)|(?:out of|insufficient|not enough|no) credits?",
    r"(?:unexpected|unusual|excessive|high) (?:volume|rate|sending)|concurrent~connections",
    r"deferred due to~complaints|(?:connection|frequency|rate)~limited",
    r"sent? more (?:e?-?mails?|messages) than|limite? d[ei] [ei]nv|trop de|demasiad[oa]s|zu viele",
    r"^(?!.*\b(?:hop|time|line|header|attachment|mime|nesting|recursion|error)s?\b)"
    r".*\b(?:limits? (?:exceeded|reached)|(?:exceed|reached|over)~\blimit)",
)
RATE_LIMIT = either(_SENDING_QUOTA, _RATE)
ANOTHER_LIMIT = either(_SENDING_QUOTA, _any(r"message (?:size|length)|too (?:large|big)"))
TOO_LARGE = _any(
    r"(?:message|mail|data|header|line)s?(?:~too long| size| length)|line limit",
    r"size (?:limit|exceed)|max\w* (?:allowed )?size|too (?:large|big)",
    r"trop (?:gros|volumineux)|taille limite|demasiado grande",
)
GREYLISTED = _any(r"gr[ae]y[ -]?list", "postgrey")
_PASSING = _any(
    r"temporar|tempfail|(?:re)?try (?:again )?(?:later|after|in\b)|come back later",
    r"at (?:this|the) (?:time|moment)|mas tarde|plus tard|spater",
    r"(?:server|system|agent|too) busy|(?:local|internal(?: server)?) (?:error|problem)",
    r"(?:enough|(?:in|not )sufficient|out of|no) (?:\w+ )?(?:space|storage|resources|memory)",
    r"(?:disk|system|spool|queue)(?: is)? full",
)
TRY_LATER = either(GREYLISTED, _PASSING)

# Our side

REFUSES_US = _any(r"sender address rejected|unresolvable|reverse dns|(?:black|block)listed")
LOGIN = _any(
    r"auth(?:enticat(?:ion|e)~|(?:orization)? (?:is )?)(?:required|failed|first|needed|command)",
    r"authentication~(?:unsuccessful|invalid)|credentials|log ?in\b|password(?![ -]protected)",
    r"(?:not|must|please|requires?|(?:need|failed|have) to|without) (?:be |smtp )?authenticat",
    r"api key|token|sasl|user auth|pop before smtp|check (?:your )?mail first",
)
ENCRYPTION = _any(r"starttls|tls|ssl\b|encryption|cipher|certificate|secure (?:connection|channel)")
SENDER_PROOF = _any(_PROOF, r"purported responsible|authentication (?:level|check|polic|inform)")
RELAY = _any(
    r"relay(?:ing)?~(?:denied|not (?:permitted|allowed)|prohibited|disallowed|refused)",
    r"(?:not?|cannot|\w+n't|(?:unable|permitted|allowed|configured|set up) to) relay",
    r"rcpthosts|(?:open|as an?|insecure|mail) relay\b",
    r"not a gateway|domain (?:is )?not allowed|(?:don't|do not) (?:handle|serve)",
)
SENDER = _any(
    r"(?<!to )(?<!dear )sender(?!s? guidelines)|mail ?from\b|send ?as(?:\b|denied)",
    r"from[ :'-]+(?:address|header|field|domain|e-?mail)|from\b~(?:mismatch|not match|not owned)",
    r"return[ -]path|envelope from|originator|sending (?:domain|address|identity)",
    r"your (?:e-?mail )?address|reply address|batv|backscatter",
    r"emetteur|expediteur|remitente|remetente|absender|mittente|afzender",
    rf"(?<!delivery ){_UNVERIFIED}|verify (?:your|a|the) (?:own )?domain|^access denied",
    r"(?:authori[sz]ed|allowed|permitted|permissions?) to (?:send|perform|use)",
    r"unverified(?! address:)|unauthori[sz]ed",
)
OUR_ACCOUNT = _any(
    r"your (?:\w+ )?(?:account|plan|subscription|domain|organi[sz]ation)(?!\w* admin)",
    r"sandbox|(?:trial|free|test) (?:accounts?|mode|plan)|pending approval|billing|unpaid|tenant",
    r"sending~(?:paused|suspended|disabled|blocked|denied|restricted|not allowed)",
    r"configuration set|message ?stream|template|outbound ?spam",
    r"(?:smtp|relay|outbound|outgoing|customer)~(?:disabled|suspended|not (?:enabled|activated))",
)
SOME_ACCOUNT = _any(
    rf"account\b~(?:{_CLOSED}|{_UNUSED}|locked|blocked)",
    r"account (?:not found|does not exist)|unknown account",
)
A_MAILBOX = _any(r"recipient|mailbox|deliver|to reach|addr\b|e-?mail account|5\.(?:[12]\.\d|7\.13)")
REPUTATION = _any(
    rf"{_LISTED}|\w*(?:dns|r)bl\b|spamhaus|spamcop|sorbs|reputation|lista negra",
    r"(?<!not )listed|dul\b|pbl\b|dial-?up|dynamic|(?:blocked|rejected|refused) using",
    r"ips?\b|client(?: host|~(?:blocked|rejected|denied))|helo|ehlo|hostname|invalid domain name",
    rf"(?:unknown|invalid|bad) host\W+{_IP}",
    rf"{_IP}\W+(?:is |has been )?(?:blocked|banned|refused|rejected|denied|not allowed)",
    rf"(?:mail|messages?|connections?|access) from \W?{_IP}|(?<![a-z] )(?:blocked|refused)\W+see\b",
    r"ptr\b|rdns|reverse[ -](?:dns|look|host)|sending (?:mta|server|spam)|spam source|spammer",
    r"(?:host|connections?)~(?:banned|blocked|not (?:be )?(?:accepted|allowed))|open proxy",
    r"connection (?:denied|rejected)|service refuse|remote ?host\b",
    r"your (?:\w+ )?(?:host|mta|server|network|isp)(?!\w* admin)|from (?:this )?(?:mail )?server",
)
PROTOCOL = _any(
    r"(?:bad|improper|out of) (?:sequence|order)|protocol (?:error|violation)",
    r"(?:unrecogni[sz]ed|unimplemented|unknown) command|command (?:not|unrecogni)",
    r"need (?:mail|rcpt)|(?:mail|rcpt|hello)(?: command)? first",
    r"config\w* (?:error|problem)|misconfigured|incorrectly configured",
    r"you (?:(?:can|may) only|are not|aren't|must|need to|do not have|don't have)",
    r"your access|not a registered|relay(?:ing)?\b(?!=)|auth(?:entic|\b)",
)

# This one mail

LISTED_CONTENT = _any(
    r"uribl|surbl|(?:url|uri|link)s?\b~(?:list|block|reputation)",
    r"(?:contains?|containing|having) an? (?:\w+ )?(?:domain|url|link)",
)
SUPPRESSED_THERE = _any(r"suppress(?:ion|ed)", r"previously (?:bounced|unsubscribed|complained)")
RECIPIENT_REFUSES = _any(
    rf"(?:recipient|user)'?s? (?:\w+ )?{_LISTED}|recipient's list|(?:manually|personal)[ -]block",
    r"(?:blocked|blacklisted|refused|rejected) by (?:the )?(?:recipient|user)\b",
    r"restrictedtogroup|(?:group|list)~restricted|members.only|(?:not allowed|permission) to post",
    r"closed mailing list|not subscribed|unsubscribed|opt(?:ed|s)?[ -]?out|pr[ae]feren[cz]",
    rf"(?:{_OWNER}|personal|privacy)'?s?[ -](?:\w+ )?(?:settings?|rules?|choice|contacts)",
    r"(?:not|n't) (?:want|wish)|unwanted|(?:chosen?|elected|asked|requested|prefers) not",
    r"(?:not|n't|no longer) accept\w* (?:e-?mail|mail|message)s? from (?:you|th|addr|unk|ext)",
    r"(?:user|recipient)(?: is)? not accepting",
    r"only accepts?|accepts?~only from|declined by|(?:user|recipient) (?:has )?blocked (?:you|th)",
)
MALFORMED = _any(
    r"(?:duplicate|multiple|repeated)~(?:header|addresses)|header~(?:duplicate|more than once)",
    # A header is also named when the sender in it is refused.
    rf"^(?!.*\b(?:{_PROOF}|{_UNVERIFIED}|authenticat)).*\b(?:headers?\b(?! based)|reply-to|mime"
    r"|rfc[ -]?[25]?[38]22(?!;| address)|bare (?:lf|line|new)|8-?bit)",
    r"(?:message|mail) (?:is )?malformed|malformed (?:message|mail\b)",
)
CONTENT = _any(
    r"(?:anti)?spam|junk|unsolicited|ube\b|bulk|virus|malware|infected|phish|attachment|content",
    r"suspicious|scam",
)
FILTER = _any(
    r"\w*filt(?:er|r[eoa])|sieve|(?:allow|white|safe)[ -]?list|(?:by|per|due to)~(?:polic|rule)",
    r"(?:blocked|rejected|refused) by (?:the |an? )?(?:admin|owner|postmaster)",
)
POLICY = _any(
    r"\w*polic(?:y|ies)|abuse|blocked|denied|prohibit|banned|security|not (?:allow|author)"
)
OTHER_TROUBLE = _any(
    r"loop|hops?\b|rout(?:e|ing)\b|unreachable|not reachable|timed? ?out|connect|dns|name server",
    r"name lookup fail|did not respond|expired|delayed|retries|attempts|for a long time|procmail",
    r"(?:mailer|system|media|parsing|write) error|transaction failed|command (?:fail|died|output)",
    r"service (?:\w+ )?(?:not |un)available|no smtp service|gateway",
    r"(?:message|mail)\b~(?:rejected|refused|discarded)|not (?:be )?accept|mailing list",
    r"encoding|message-id|subject\b|characters?\b",
)

# The address

NO_MAILBOX = _any(
    rf"no such (?:\w+ )?(?:{_BOX}|person|e-?mail)|nosuchuser|recip\w*notfound",
    rf"{_OWNER}\b~(?:is|was) not found|no \S+ in (?:\w+ )?directory|validrcptto|badr\w*to\b",
    r"no (?:valid )?mail ?box|no (?:account|user|one) (?:here )?(?:by|at|with) th",
    rf"(?:unknown|non[ -]?existent|not existing) (?:(?:or illegal|local|virtual|e-?mail) )*{_BOX}",
    rf"(?:invalid|bad)[ -](?:user|recipient|mailbox)\b|{_BOX}~marked as invalid",
    rf"{_BOX}{_IS}(?:unknown|not (?:found|known|listed|present|recogni[sz]ed)|non-?existent)",
    rf"{_BOX}\b~(?:(?:doe?s ?n[o']?t|not|no longer) exists?|(?:could|can) ?n[o']t be found)",
    r"(?:doesn't|does not) have an?\b~account|unknown local.part|unallocated",
    rf"{_BOX}\b~no longer (?:valid|on (?:this )?server|in use|active|available|here|accept)",
    r"(?:not (?:our|an? (?:valid|known|active|local))|couldn't find (?:that|the)) "
    r"(?:mailbox|user|recipient|customer)|not an active address",
    r"not in (?:the |our )?(?:recipient|user) (?:list|table|database)",
    # Microsoft's words for an address that is not in the organisation's directory.
    r"recipient address rejected: access denied.* 5\.4\.1$",
    r"(?:usuario|destinata\w+|utilisateur|utente|buzon|casella|empfanger|benutzer|postfach)~"
    r"(?:desconocid|desconhecid|inconnu|sconosciut|ine[sx]ist[ae]nt|unbekannt|invalid"
    r"|(?:no|nao|non) (?:exist|esist|encontrad|trovat)|existiert nicht|n'existe pas)",
    r"unbekannter (?:empfanger|benutzer)|onbekende (?:gebruiker|ontvanger)|nessun utente",
    r"no existe (?:el|ese|dicha) (?:usuario|persona|buzon)",
)
CLOSED_MAILBOX = _any(
    rf"{_OWNER}\b~{_UNUSED}|(?:inactive|deactivated|{_CLOSED}) (?:e-?mail )?{_BOX}",
    rf"{_BOX}(?: that you tried to reach| administratively)?{_IS}{_CLOSED}",
)
NO_MX = _any(r"(?:no|null) ?mx\b|(?:get|find|resolve) (?:an? |the )?mx")
_NO_HOST = _any(
    r"(?:domain|host)(?: name)?~(?:not found(?!, try)|(?:does ?n[o']t|not) exist|unknown)",
    r"(?:no such|unknown|invalid|non-?existent) (?:recipient |destination )?(?:domain|host)",
    r"unroute?able (?:address|mail domain|domain)|nxdomain|name or service not known",
    r"(?:domain|host)~does not accept (?:e-?)?mail(?! from)",
)
NO_DOMAIN = either(NO_MX, _NO_HOST)
BAD_ADDRESS = _any(
    # Amazon SES says this of an address in a header.
    r"(?<!transaction failed: )"
    r"(?:bad|malformed|illegal|invalid|wrong) (?:recipient|destination|(?:e-?mail )?address)",
    rf"{_BOX}{_IS}(?:invalid|not (?:a )?valid|malformed)|not a valid e-?mail address",
    rf"{_OWNER}{_IS}(?:unavai|not avai)|(?<![a-z] )address rejected",
    r"recipient address rejected\W*(?:5\.[01]\.0)?$",
    rf"{_OWNER}\b~(?:not ok\b|not a member of domain|can ?not be verified|address reserved)",
    r"(?:recipient|address)~(?:must contain a domain|fully[ -]qualified)|domain missing",
)
