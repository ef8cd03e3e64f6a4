"""How mail servers put things, in lower case, with no accents, hosts or URLs.

Each quoted address has become the word "addr".
"""

import re


def _any(*phrases: str) -> re.Pattern[str]:
    """Phrases are patterns that start at a word. A `~` stands for a few words of one sentence."""
    return re.compile(r"\b(?:" + "|".join(phrases).replace("~", r"[^.;]{0,40}?") + ")")


def either(*patterns: re.Pattern[str]) -> re.Pattern[str]:
    return re.compile("|".join(pattern.pattern for pattern in patterns))


_IP = r"\d{1,3}(?:\.\d{1,3}){3}"
_OWNER = r"(?:user|rece?ipient|rcpt|mail ?box|addressee|account|alias)(?:es|s)?"
_BOX = rf"(?:{_OWNER}|address(?:es)?|addr)"
_IS = r"(?: name| address| addr)?[ :,()\[\]'-]*(?:(?:is|was|were|has been|has) )?"

CERTIFICATE = _any("certificate", "ssl", "tls", "starttls")
TIMEOUT = _any("timed out", "timeout")

# Limits

MAILBOX_FULL = _any(
    r"(?:mail ?box|inbox|mail ?folder|maildir|mailspace|storage)~\bfull",
    r"(?:account|user) (?:is )?full\b|full (?:mail|in)box",
    r"(?:mail ?box|inbox|maildir|disk|storage|recipient'?s?)~(?:quota|out of storage|size limit)",
    r"over ?(?:the |its |their )?(?:allowed )?quota|exceeded storage|out of storage",
    r"(?:mail ?box|inbox|maildir)~exceed~(?:size|storage|space|capacity)",
    r"(?:account|user'?s?) (?:storage|space|disk)|too much mail data",
    r"(?:user|mailbox|recipient) has too many|mailbox has exceeded the",
    r"(?:boite|buzon|casella|caixa|postfach)~(?:plein|llen|pien|cheia|voll)",
)
BARE_QUOTA = _any(r"(?:\w*quota|cuota)s?(?:exceed|\b)")
NO_ROOM = _any(
    r"(?:not enough|(?:in|not )sufficient|out of|no) (?:\w+ )?(?:space|storage|resources|memory)",
    r"(?:disk|file ?system|spool|queue)(?: is)? full",
)
ABOUT_SIZE = _any(r"message (?:size|length|is too|too)", r"too (?:large|big)")
RECIPIENT_BUSY = _any(
    r"receiving (?:mail|e-?mail|messages|too)|(?:messages|mail) to addr deferred",
    r"(?:recipient|mailbox|user)~(?:can receive|received too|receive (?:rate|limit|quota))",
    r"(?:recipient|mailbox) (?:has exceeded|is busy|busy|thread)|receiving limit",
)
GREYLISTED = _any(r"gr[ae]y[ -]?list", "postgrey")
SENDING_QUOTA = _any(
    r"(?:sending|send|sender|daily|hourly|monthly|relay|submission|your)~(?:quota|limit)",
    r"(?:sender|sending)~over ?quota|submissionquota|per (?:day|hour)|policy~quota",
)
RATE_LIMIT = _any(
    r"throttl|rate[ -]?limit|rate~exceed|too (?:fast|quickly|frequent)|slow down",
    r"too (?:many|much) (?!hops|received|header|attach|link|url|line|parts|mime|nest)"
    r"(?!(?:[\w-]+ )?(?:error|command))",
    r"(?:daily|hourly|monthly|weekly|sending|send|relay|submission)~(?:limit|quota|allowance)",
    r"(?:connections?|sessions?|frequency|volume|recipients?|sender'?s?) (?:limit|quota)",
    r"(?:messages?|msgs|e?-?mails?|recipients|connections) (?:per|/) ?"
    r"(?:\d+ )?(?:day|hour|min|sec|conn|sess)",
    r"(?:exceed|reach)~(?:number of (?!hops|header|attach|error)|rate\b|credits)",
    r"(?:exceed|reach)~(?:max\w* (?:e-?mails|messages))",
    r"credits? (?:exceeded|exhausted)|(?:out of|insufficient|not enough|no) credits?",
    r"(?:unexpected|unusual|excessive|high) (?:volume|rate|sending)|concurrent~connections",
    r"deferred due to~complaints|(?:connection|frequency|rate)~limited",
    r"sending (?:is |has been )?limited|(?:message|mail|connection) threshold",
    r"limite? (?:de|di) (?:env|inv)",
    r"sent? more (?:e?-?mails?|messages) than",
    r"submissionquota|(?:message|mail|plan|account) (?:limit|quota)|trop de|demasiad[oa]s|zu viele",
)
BARE_LIMIT = _any(r"limits? (?:exceeded|reached)", r"(?:exceed|reached|over)~\blimit")
OTHER_LIMIT = _any(r"(?:hop|time|line|header|attachment|mime|nesting|recursion|error)s?\b")
TOO_LARGE = _any(
    r"(?:message|mail|data|file|attachment|header|line)s?~too (?:large|big|long)",
    r"(?:message|mail|data|header|line) (?:size|length)|line limit|size (?:limit|exceed)",
    r"max\w* (?:allowed )?size|too (?:large|big)|trop (?:gros|volumineux)|demasiado grande",
)

# Our side

LOGIN = _any(
    r"authenticat(?:ion|e)~(?:required|failed|first|unsuccessful|needed|invalid)",
    r"(?:not|must|please|requires?|(?:need|failed|have) to|without) (?:be |smtp )?authenticat",
    r"auth(?:orization)? (?:is )?(?:required|failed|command|first)|credentials|log ?in\b",
    r"password(?![ -]protected)|api key|token|sasl|user auth",
    r"pop before smtp|check (?:your )?mail first",
)
ENCRYPTION = _any(r"starttls|tls|ssl\b|encryption|cipher|certificate|secure (?:connection|channel)")
SENDER_PROOF = _any(
    r"spf|dkim|dmarc|domainkeys|unauthenticated|sender ?id\b|purported responsible|spoof|forged",
    r"authentication (?:level|check|polic)",
)
RELAY = _any(
    r"relay(?:ing)?~(?:denied|not (?:permitted|allowed)|prohibited|disallowed|refused)",
    r"(?:unable to|not|no|cannot|can't|won't|don't|(?:permitted|allowed) to) relay",
    r"rcpthosts|(?:open|as an?|insecure|mail) relay\b|not (?:configured|set up) to relay",
    r"not a gateway|domain (?:is )?not allowed|(?:don't|do not) (?:handle|relay|serve)",
)
SENDER = _any(
    r"(?<!to )(?<!dear )sender(?!s? guidelines)|mail ?from\b",
    r"from[ :'-]+(?:address|header|field|domain|e-?mail)",
    r"return[ -]path|envelope from|originator|sending (?:domain|address|identity)",
    r"your (?:e-?mail )?address|reply address|from domain|batv|backscatter",
    r"emetteur|expediteur|remitente|remetente|absender|mittente|afzender",
)
SENDER_UNVERIFIED = _any(
    r"(?:not|\w+n't) (?:been |yet )?(?:verified|validated)|verify (?:your|a|the) (?:own )?domain",
    r"(?:authori[sz]ed|allowed|permitted|permissions?) to (?:send|perform|use)|sendas|send as",
    r"unverified(?! address:)|unauthori[sz]ed|(?<!delivery )not authori[sz]ed",
    r"^access denied",
    r"sender (?:signature|identity)|(?:from|sender)\b~(?:not match|not owned|mismatch)",
)
SENDER_REJECTED = _any(r"sender address rejected|unresolvable|reverse dns|(?:black|block)listed")
COULD_BE_US = _any(
    r"^(?!.*(?:recipient|mailbox|deliver|to reach)).*\b(?:account|user(?! addr))\b"
    r"~(?:disabled|suspended|inactive|deactivated|closed|expired|locked|blocked|not active)",
    r"^(?!.*(?:recipient|mailbox|deliver|to reach))"
    r".*\b(?:account (?:not found|does not exist)|unknown account)",
)
NAMES_A_MAILBOX = _any("addr", r"e-?mail account", r"user(?!s? account)")
OUR_ACCOUNT = _any(
    r"your (?:\w+ )?(?:account|plan|subscription|domain|organi[sz]ation|server|network|isp)"
    r"(?!\w* admin)",
    r"sandbox|(?:trial|free|test) (?:accounts?|mode|plan)|pending approval|billing|unpaid|tenant",
    r"sending~(?:paused|suspended|disabled|blocked|denied|restricted|not allowed)",
    r"configuration set|message ?stream|template|outbound ?spam",
    r"(?:smtp|relay|outbound|outgoing|customer)~(?:disabled|suspended|not (?:enabled|activated))",
)
REPUTATION = _any(
    r"(?:block|black|deny|ban)[ -]?list|dnsbl|rbl\b|spamhaus|spamcop|sorbs|reputation",
    r"(?<!not )listed|dul\b|pbl\b|dial-?up|(?:blocked|rejected|refused) using|lista negra",
    r"ip\b|ips\b|client host|client~(?:blocked|rejected|denied)|helo|ehlo|hostname",
    rf"{_IP}\W+(?:is |has been )?(?:blocked|banned|refused|rejected|denied|not allowed)",
    r"ptr\b|rdns|reverse[ -](?:dns|look|host)|dynamic|your (?:host|mta)|sending (?:mta|server)",
    r"(?:host|connections?)~(?:banned|blocked|not (?:be )?(?:accepted|allowed))|spam source",
    r"connection (?:denied|rejected)|open proxy|remote ?host\b(?! said)|sending spam|spammer",
    r"(?<![a-z] )(?:blocked|refused)\W+see\b|(?:your|from (?:this )?)(?:mail )?server",
    rf"(?:mail|messages?|connections?|access) from \W?{_IP}",
)

# This one mail

LISTED_CONTENT = _any(
    r"uribl|surbl|(?:url|uri|link)s?\b~(?:list|block|reputation)",
    r"(?:contains?|containing|having) an? (?:\w+ )?(?:domain|url|link)",
)
SUPPRESSED_THERE = _any(r"suppress(?:ion|ed)", r"previously (?:bounced|unsubscribed|complained)")
RECIPIENT_REFUSES = _any(
    r"(?:recipient|user)'?s? (?:\w+ )?(?:block|black|deny)[ -]?list",
    r"(?:blocked|blacklisted|refused|rejected) by (?:the )?(?:recipient|user)\b",
    r"restrictedtogroup|(?:group|list)~(?:restricted|members only)",
    r"(?:not allowed|permission) to post|recipient's list|(?:manually|personal)[ -]block",
)
TRY_LATER = _any(
    r"temporar|tempfail|(?:re)?try (?:again )?(?:later|after|in\b)|come back later",
    r"at (?:this|the) (?:time|moment)|mas tarde|plus tard|spater",
    r"(?:server|system|agent|too) busy|(?:local|internal(?: server)?) (?:error|problem)",
)

# The address

NO_MAILBOX = _any(
    rf"no such (?:\w+ )?(?:{_BOX}|person|e-?mail)|nosuchuser|recip\w*notfound",
    rf"{_OWNER}\b~(?:is|was) not found|no \S+ in (?:\w+ )?directory|validrcptto",
    r"no (?:valid )?mail ?box|no (?:account|user|one) (?:here )?(?:by|at|with) th",
    rf"(?:unknown|non[ -]?existent|not existing) (?:or illegal )?"
    rf"(?:local |virtual |e-?mail )?{_BOX}",
    rf"(?:invalid|bad)[ -](?:user|recipient|mailbox)\b|{_BOX}~marked as invalid",
    rf"{_BOX}{_IS}(?:unknown|not (?:found|known|listed|present|recogni[sz]ed)|non-?existent)",
    rf"{_BOX}\b~(?:(?:doe?s ?n[o']?t|not|no longer) exists?|(?:could not|can ?not) be found)",
    r"(?:doesn't|does not) have an?\b~account|not our customer|unknown local.part|unallocated",
    rf"{_BOX}\b~no longer (?:valid|on (?:this )?server|in use|active|available|here|accept)",
    r"(?:not an? (?:valid|known)|couldn't find (?:that|the)) (?:mailbox|user|recipient)",
    r"not an active (?:address|mailbox|user)|nessun utente",
    r"not in (?:the |our )?(?:recipient|user) (?:list|table|database)",
    r"(?:usuario|destinata\w+|utilisateur|utente|buzon|casella|empfanger|benutzer|postfach)~"
    r"(?:desconocid|desconhecid|inconnu|sconosciut|ine[sx]ist[ae]nt|unbekannt|invalid"
    r"|(?:no|nao|non) (?:exist|esist|encontrad|trovat)|existiert nicht|n'existe pas)",
    r"unbekannter (?:empfanger|benutzer)|onbekende (?:gebruiker|ontvanger)",
    r"no existe (?:el|ese|dicha) (?:usuario|persona|buzon)",
)
CLOSED_MAILBOX = _any(
    rf"{_OWNER}\b~(?:inactiv|deactivated|discontinued|not active)",
    rf"{_BOX}(?: that you tried to reach)?{_IS}(?:disabled|closed|expired|retired|deleted)",
    rf"(?:inactive|disabled|deactivated|closed|expired|archived) (?:e-?mail )?{_BOX}",
)
SUSPENDED = _any("suspend", "frozen", "disabled", "terminated")
MAILBOX_SUSPENDED = _any(
    r"(?:mail ?box|recipient(?:'s)? account|recipient|user(?=.*addr))(?: addr)?"
    r"(?: is| has been| was| currently)* (?:suspended|frozen|terminated)"
)
NOT_IN_DIRECTORY = _any("recipient address rejected: access denied")
ADDRESS_REJECTED = _any(r"(?<![a-z] )address rejected")
NO_DOMAIN = _any(
    r"(?:domain|host)(?: name)?~(?:not found|(?:does ?n[o']t|not) exist|unknown)|null ?mx",
    r"(?:no such|unknown|invalid|non-?existent) (?:recipient |destination )?domain|nxdomain",
    r"unroute?able (?:address|mail domain|domain)|domain~does not accept (?:e-?)?mail",
)
BAD_SYNTAX = _any(
    r"(?:bad|malformed|illegal|invalid) (?:recipient|destination|address|e-?mail address)",
    rf"{_BOX}{_IS}(?:invalid|not (?:a )?valid|malformed)|not a valid e-?mail address",
    r"domain missing or malformed|recipient address reserved|wrong recipient",
    rf"{_OWNER}\b~(?:not ok\b|not a member of domain|can ?not be verified)",
    r"(?:recipient|address)~(?:must contain a domain|fully[ -]qualified)",
)
MAILBOX_UNAVAILABLE = _any(r"(?:mailbox|account|user|recipient) (?:is )?(?:unavai|not avai)")

# What is left

ABOUT_US = _any(
    r"you (?:(?:can|may) only|are not|aren't|must|need to|do not have|don't have)",
    r"your access|not a registered|relay(?:ing)?\b(?!=)|auth(?:entic|\b)",
)
POLICY = _any(
    r"polic(?:y|ies)|spam|junk|abuse|blocked|denied|prohibited|banned|security|not allowed|filter"
)
CONTENT = _any(
    r"spam|junk|unsolicited|ube\b|virus|malware|infected|phish|attachment|content|suspicious"
)
MALFORMED = _any(
    r"headers?\b(?! based)|reply-to|mime|malformed (?:message|mail)|rfc[ -]?[25]?[38]22",
    r"bare (?:lf|line|new)|8-?bit",
)
PROTOCOL = _any(
    r"bad sequence|out of (?:sequence|order)|protocol (?:error|violation)",
    r"(?:unrecogni[sz]ed|unimplemented|unknown) command|command (?:not|unrecogni)",
    r"need (?:mail|rcpt)|(?:mail|rcpt|hello)(?: command)? first",
)
MISCONFIGURED = _any(r"config\w* (?:error|problem)|misconfigured|incorrectly configured")
