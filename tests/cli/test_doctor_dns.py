import socketserver
import threading

import dns.message
import dns.rcode
import dns.rrset
import pytest

pytestmark = pytest.mark.backend("sqlite")

DOMAIN = "mail.acme-shop.es"
KEY, DMARC = f"k1._domainkey.{DOMAIN}", f"_dmarc.{DOMAIN}"
SOUND = {
    (DOMAIN, "TXT"): ['"v=spf1 mx ip4:192.0.2.0/24 " "include:relay.acme-shop.es ~all"', '"x=1"'],
    ("relay.acme-shop.es", "TXT"): ['"v=spf1 ip6:2001:db8::/32 exists:%{i}.acme-shop.es -all"'],
    (KEY, "TXT"): ['"v=DKIM1; k=rsa; p=MIGfMA0G"'],
    (DMARC, "TXT"): ['"v=DMARC1; p=reject"'],
    (DOMAIN, "MX"): ["10 mx.acme-shop.es."],
}


@pytest.fixture
def zone(site):
    """The records of a DNS server on loopback. None stands for a server failure."""
    records = dict(SOUND)

    class Answer(socketserver.BaseRequestHandler):
        def handle(self):
            data, connection = self.request
            query = dns.message.from_wire(data)
            reply, asked = dns.message.make_response(query), query.question[0]
            found = records.get((str(asked.name).rstrip("."), asked.rdtype.name), [])
            if found:
                reply.answer.append(dns.rrset.from_text(asked.name, 60, "IN", asked.rdtype, *found))
            else:
                reply.set_rcode(dns.rcode.SERVFAIL if found is None else dns.rcode.NXDOMAIN)
            connection.sendto(reply.to_wire(), self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        resolver = f"127.0.0.1:{server.server_address[1]}"
        site.configure(DNS_RESOLVER=resolver, MAIL_DEFAULT_SENDER=f"Acme <hello@{DOMAIN}>")
        yield records
        server.shutdown()


def doctor(site):
    return site.cli("doctor", "--dkim-selector", "old", "--dkim-selector", "k1")


def test_a_sound_domain_passes(site, zone):
    zone["_dmarc.acme-shop.es", "TXT"] = zone.pop((DMARC, "TXT"))

    said = doctor(site).output

    assert "Look-ups: 3 of 10" in said
    assert f"{KEY} has a key" in said
    assert "policy reject, at _dmarc.acme-shop.es" in said
    assert said.endswith("Every check passed.\n")


FAULTS = {
    "no SPF": (DOMAIN, "TXT", [], "no SPF record", "v=spf1"),
    "two": (DOMAIN, "TXT", ['"v=spf1 a -all"', '"v=spf1 mx -all"'], "2 SPF records", "v=spf1"),
    "a typo": (DOMAIN, "TXT", ['"v=spf1 inclde:a.es -all"'], "'inclde:a.es'", "v=spf1"),
    "a bad network": (DOMAIN, "TXT", ['"v=spf1 ip4:192.0.2.300 -all"'], "2.300", "v=spf1"),
    "open to all": (DOMAIN, "TXT", ['"v=spf1 +all"'], "lets anyone", "v=spf1"),
    "a dead include": ("relay.acme-shop.es", "TXT", [], "relay.acme-shop.es has no", "v=spf1"),
    "11 look-ups": ("relay.acme-shop.es", "TXT", [f'"v=spf1{" a" * 9}"'], "limit of 10", "v=spf1"),
    "a loop": (DOMAIN, "TXT", [f'"v=spf1 redirect={DOMAIN}"'], "limit of 10", "v=spf1"),
    "no key": (KEY, "TXT", [], KEY, "v=DKIM1"),
    "a revoked key": (KEY, "TXT", ['"v=DKIM1; p="'], KEY, "v=DKIM1"),
    "no DMARC": (DMARC, "TXT", [], "no policy", f'at {DMARC}, such as "v=DMARC1'),
    "no p=": (DMARC, "TXT", ['"v=DMARC1; sp=none"'], "valid p=", "v=DMARC1"),
    "no MX": (DOMAIN, "MX", [], "no MX", "an MX record"),
    "a null MX": (DOMAIN, "MX", ["0 ."], "no MX", "an MX record"),
}


@pytest.mark.parametrize(
    ("name", "type", "records", "cause", "remedy"), FAULTS.values(), ids=FAULTS
)
def test_a_fault_is_named_with_the_record_to_publish(
    site, zone, name, type, records, cause, remedy
):
    zone[name, type] = records

    result = doctor(site)

    finding, advice = result.output.partition("FAIL")[2].splitlines()[:2]
    assert (cause in finding, remedy in advice) == (True, True), result.output
    assert (result.exit_code, result.output.count("FAIL")) == (1, 1)


def test_it_says_when_it_could_not_tell(site, zone):
    zone[DMARC, "TXT"] = None

    result = site.cli("doctor")

    assert f"DKIM       Could not tell for {DOMAIN}: its selector" in result.output
    assert f"DMARC      Could not tell for {DOMAIN}: DNS gave no answer" in result.output
    assert result.output.endswith("No check failed. Checks that could not tell: 2.\n")
    assert result.exit_code == 0


def test_a_providers_own_selector_and_subdomain_are_known(site, zone):
    zone[f"resend._domainkey.{DOMAIN}", "TXT"] = ['"p=MIGfMA0G"']
    for type in ("TXT", "MX"):
        zone[f"send.{DOMAIN}", type] = zone.pop((DOMAIN, type))

    assert "Every check passed." in site.configure(MAIL_PROVIDER="resend").cli("doctor").output
    said = site.configure(MAIL_PROVIDER="sendgrid").cli("doctor").output
    assert "v=spf1 include:sendgrid.net ~all" in said
    assert f"no key at s1._domainkey.{DOMAIN}" in said


def test_every_senders_domain_is_checked_but_a_reserved_one(site, zone):
    site.configure(MAIL_SENDER_DOMAINS="acme.test,acme-news.es", MAIL_RETURN_PATH="b@acme-back.es")

    said = doctor(site).output

    assert "acme.test is a reserved name" in said
    failed = [line.split()[1] for line in said.splitlines() if line.startswith("FAIL")]
    assert failed == ["SPF", "MX", "SPF", "MX", "DKIM", "DMARC"]


def test_nobody_is_told_to_publish_records_at_a_mailbox_providers_domain(site, zone):
    said = doctor(site.configure(MAIL_SENDER_DOMAINS="gmail.com")).output

    assert "gmail.com is a mailbox provider's" in said
    assert "FAIL" not in said
