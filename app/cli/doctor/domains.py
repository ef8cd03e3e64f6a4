"""The doctor's checks of each sender's DNS records, by which receivers tell our mail from spam."""

import ipaddress
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import dns.exception
import dns.resolver

from app.addresses.typos import is_public_mailbox
from app.base.setting_types import split_sender
from app.base.settings import ProviderSettings
from app.cli.doctor.services import COULD_NOT_TELL, Finding, Level
from app.runtime.installation import Runtime

_LONGEST_WAIT = 3
_MOST_SPF_LOOK_UPS = 10
# RFC 2606 and RFC 6762.
_RESERVED = re.compile(r"(^|\.)(example(\.(com|net|org))?|test|invalid|localhost|local)$")
_SPF_TERM = re.compile(
    r"[-+~?]?(?:all|ip[46]:(?P<network>\S+)|(?P<plain>(?:a|mx|ptr)(?:[:/]\S+)?|exists:\S+)"
    r"|include:(?P<include>\S+))|redirect=(?P<redirect>\S+)|[a-z][\w.-]*=\S*"
)


class _Service(NamedTuple):
    spf_term: str
    # Empty where each account has selectors of its own.
    selectors: Sequence[str] = ()
    # Where it has its customers publish SPF and MX, for an envelope sender of its own.
    subdomain: str = ""


# By a pattern for the provider's name or its server's.
_SERVICES = {
    "sendgrid": _Service("include:sendgrid.net", ["s1", "s2"]),
    "resend": _Service("include:amazonses.com", ["resend"], "send."),
    "mailgun": _Service("include:mailgun.org"),
    "postmark": _Service("include:spf.mtasv.net"),
    "^ses |amazonaws": _Service("include:amazonses.com"),
    "gmail": _Service("include:_spf.google.com", ["google"]),
    "office365": _Service("include:spf.protection.outlook.com", ["selector1", "selector2"]),
}
_OWN_SERVER = _Service("ip4:<your mail server's address>")

# A name and a type give the records. Raises DNSException or OSError when there is no answer.
_Ask = Callable[[str, str], list[Any]]
# A level, a finding and its remedy.
_Line = tuple[Level, str, str]


def check_domains(own: Runtime, selectors: Sequence[str]) -> Iterator[Finding]:
    settings, ask = own.settings, partial(_ask, own.settings.dns_resolver)
    signed = {entry.rpartition("@")[2] for entry in own.outbox.sender_domains}
    return_domain = (settings.mail_return_path or "").rpartition("@")[2].lower()
    senders = [(one, split_sender(one.default_sender)[1].lower()) for one in settings.providers]
    for domain in sorted({*signed, return_domain} - {""}):
        if _RESERVED.search(domain):
            yield Finding(Level.NOTE, "DNS", f"{domain} is a reserved name, so it was skipped.")
            continue
        if is_public_mailbox(domain):
            text = f"{domain} is a mailbox provider's, so its records are not yours to publish."
            remedy = "Send from it only through its own server, or use a domain of your own."
            yield Finding(Level.NOTE, "DNS", text, remedy)
            continue
        its_own = [one for one, sender in senders if sender.endswith(f"@{domain}")]
        services = [*map(_service_of, its_own or [settings.mail])]
        checks = [("SPF", partial(_spf, services)), ("MX", partial(_mx, services))]
        if domain in signed:
            wanted = dict.fromkeys((*selectors, *service.selectors) for service in services)
            checks += [("DKIM", partial(_dkim, names)) for names in wanted]
            checks += [("DMARC", partial(_dmarc))]
        for subject, check in checks:
            try:
                level, text, remedy = check(ask, domain)
            except (dns.exception.DNSException, OSError):
                level, text = Level.NOTE, f"{COULD_NOT_TELL} for {domain}: DNS gave no answer."
                remedy = "Run this again, or name another resolver in DNS_RESOLVER."
            yield Finding(level, subject, text, remedy)


def _service_of(provider: ProviderSettings) -> _Service:
    names = f"{provider.name} {provider.place}".lower()
    return next((one for sign, one in _SERVICES.items() if re.search(sign, names)), _OWN_SERVER)


def _ask(chosen: str | None, name: str, type: str) -> list[Any]:
    resolver = dns.resolver.Resolver(configure=not chosen)
    if chosen:
        place = urlsplit(f"//{chosen}")
        resolver.port = place.port or 53
        resolver.nameservers = [str(socket.getaddrinfo(place.hostname, None)[0][4][0])]
    try:
        return [*resolver.resolve(name, type, lifetime=_LONGEST_WAIT)]
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return []


def _texts(ask: _Ask, name: str, sign: str) -> list[str]:
    """The TXT records that match. A long one comes in pieces."""
    texts = [b"".join(record.strings).decode(errors="replace") for record in ask(name, "TXT")]
    return [text for text in texts if re.search(sign, text, re.IGNORECASE)]


def _envelope_domain(services: Sequence[_Service], ask: _Ask, domain: str) -> str:
    usual = services[0].subdomain + domain
    return usual if usual != domain and ask(usual, "MX") else domain


def _spf(services: Sequence[_Service], ask: _Ask, domain: str) -> _Line:
    domain = _envelope_domain(services, ask, domain)
    terms = " ".join(dict.fromkeys(service.spf_term for service in services))
    remedy = f'Publish one TXT record at {domain}, such as "v=spf1 {terms} ~all".'
    try:
        count = _spf_look_ups(ask, domain, 0)
    except ValueError as fault:
        return Level.FAIL, f"{domain}: {fault}", remedy
    return Level.OK, f"{domain} has one valid record. Look-ups: {count} of 10 allowed.", ""


def _spf_look_ups(ask: _Ask, name: str, count: int) -> int:
    """`count`, plus those that a receiver makes for this record and all that it includes.

    Raises ValueError with the fault.
    """
    records = _texts(ask, name, "^v=spf1( |$)")
    if len(records) != 1:
        many = f"{len(records)} SPF records, which makes each void. Merge them"
        raise ValueError(f"{name} has {many if records else 'no SPF record'}.")
    terms = records[0].lower().split()[1:]
    if {"all", "+all"} & {*terms}:
        raise ValueError(f'"+all" at {name} lets anyone send as this domain.')
    for term in terms:
        if not (parts := _SPF_TERM.fullmatch(term)):
            raise ValueError(f"{term[:80]!r} at {name} is not valid SPF.")
        if parts["network"]:
            # Its ValueError quotes the network.
            ipaddress.ip_network(parts["network"], strict=False)
        if term[1:] == "all":
            break
        other = parts["include"] or parts["redirect"]
        count += bool(other or parts["plain"])
        if count > _MOST_SPF_LOOK_UPS:
            raise ValueError(f"At {name}, SPF passes its limit of 10 look-ups. Drop an include.")
        # A name with a macro depends on each mail.
        if other and "%" not in other:
            count = _spf_look_ups(ask, other, count)
    return count


def _dkim(selectors: Sequence[str], ask: _Ask, domain: str) -> _Line:
    how = "A sent mail's DKIM-Signature gives the selector after s=: pass it as --dkim-selector."
    if not selectors:
        return Level.NOTE, f"{COULD_NOT_TELL} for {domain}: its selector is not known.", how
    names = [f"{selector}._domainkey.{domain}" for selector in selectors]
    for name in names:
        # An empty p= is a key that has been revoked.
        if _texts(ask, name, r"(^|;)\s*p\s*=\s*[^\s;]"):
            return Level.OK, f"{name} has a key.", ""
    remedy = f'Publish the CNAME, or the TXT "v=DKIM1; p=<key>", that your provider gives. {how}'
    return Level.FAIL, f"There is no key at {' or '.join(names)}.", remedy


def _dmarc(ask: _Ask, domain: str) -> _Line:
    labels, records, name = domain.split("."), [], ""
    # A parent's policy covers its subdomains.
    for start in range(len(labels) - 1):
        name = f"_dmarc.{'.'.join(labels[start:])}"
        if records := _texts(ask, name, r"^v\s*=\s*DMARC1\s*(;|$)"):
            break
    policy = re.search(r"(?i);\s*p\s*=\s*(none|quarantine|reject)\s*(;|$)", "".join(records))
    if policy and len(records) == 1:
        return Level.OK, f"{domain} has the policy {policy[1]}, at {name}.", ""
    text = f"{name} is not one record with a valid p=." if records else f"{domain} has no policy."
    at = name if records else f"_dmarc.{domain}"
    return Level.FAIL, text, f'Publish one TXT record at {at}, such as "v=DMARC1; p=none".'


def _mx(services: Sequence[_Service], ask: _Ask, domain: str) -> _Line:
    domain = _envelope_domain(services, ask, domain)
    # The host "." says that the domain takes no mail (RFC 7505).
    if any(str(record.exchange) != "." for record in ask(domain, "MX")):
        return Level.OK, f"{domain} takes mail.", ""
    text = f"{domain} has no MX record that takes mail, so bounces and replies cannot come back."
    return Level.FAIL, text, f'Publish an MX record at {domain}: "10 <your incoming mail server>".'
