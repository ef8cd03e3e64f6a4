"""Mails a second in: the API against the release's, and `acuse smtpd` against Postfix."""

import contextlib
import http.client
import json
import smtplib
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil

from app.api.keys import create_key
from tests.bench import postfix
from tests.bench.figures import interleaved, ratio, spread, table
from tests.bench.sink import LOCAL, Sink
from tests.bench.systems import Acuse, System
from tests.bench.with_acuse import KIND, VARIABLES
from tests.faults.release import LAST, Release
from tests.support.ports import free_port
from tests.support.smtpd import SENDER, letter, logged_in

BATCH = 100
_API_CLIENTS = 4
_SMTP_CLIENTS = 16
_TEXT = b"Some seventy characters of text, as on each line of an ordinary email.\r\n" * 55


def api(servers, size):
    ours, theirs = "Acuse", f"release {LAST}"
    results = interleaved(size, (ours, theirs), lambda who: _api(servers, size, who == theirs))
    rows = []
    for place, title in enumerate(("one", BATCH)):
        rates = {who: [one[place][0] for one in rounds] for who, rounds in results.items()}
        for who, rounds in results.items():
            cost = spread([one[place][1] for one in rounds], 2)
            rows.append((title, who, spread(rates[who]), ratio(rates[ours], rates[who]), cost))
    header = (
        "mails a request",
        "system",
        "mails a second",
        "Acuse against it",
        "web CPU, ms a mail",
    )
    table(f"Into the API, {_API_CLIENTS} clients", header, rows)


def _api(servers, size, is_release):
    """For single mails and then batches: mails a second, and the web process's CPU for each."""
    with Sink(LOCAL) as sink, (System if is_release else Acuse)(servers, sink, 2) as system:
        site = system.site
        if is_release:
            release = Release(site)
            release.cli("db", "upgrade")
            printed = release.cli("api-key", "create", "bench").split()
            key = next(word for word in printed if word.startswith("acuse_"))
            web = release.start_web()
        else:
            key, port = new_key(site), urlsplit(site.url).port
            web = site.start("acuse", "web", f"--port={port}").wait_for_output("web_started")
        mails, figures = map(api_mail, range(10**9)), []
        post(site, key, [next(mails) for _ in range(size.of(100))])
        singles = [next(mails) for _ in range(size.of(800))]
        batches = [{"emails": [next(mails) for _ in range(BATCH)]} for _ in range(size.of(32))]
        for bodies, count in (singles, len(singles)), (batches, len(batches) * BATCH):
            before = _cpu_seconds(web)
            seconds = post(site, key, bodies)
            figures.append((count / seconds, (_cpu_seconds(web) - before) * 1000 / count))
        return figures


def new_key(site):
    with site.transaction() as conn:
        return create_key(conn, "bench")


def api_mail(number):
    return {
        "kind": KIND,
        "to": f"user{number}@example.com",
        "locale": "es",
        "variables": VARIABLES,
        "user_id": str(number),
        "trigger": "invoice.paid",
        "dedupe_key": f"{KIND}:invoice-{number}",
    }


def post(site, key, bodies):
    """Seconds for all, over kept connections."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    path = "/api/v1/emails" + "/batch" * ("emails" in bodies[0])

    def send(client, body):
        client.request("POST", path, body, headers)
        reply = client.getresponse().read()
        assert reply.count(b'"pending"') == body.count(b'"to"'), reply[:500]

    clients = [http.client.HTTPConnection(urlsplit(site.url).netloc) for _ in range(_API_CLIENTS)]
    return seconds_for(send, clients, [json.dumps(body).encode() for body in bodies])


def seconds_for(send, clients, items):
    """Each client takes the next item as soon as it is free, and is closed at the end."""
    waiting = iter(items)

    def work(client):
        with contextlib.closing(client):
            for item in waiting:
                send(client, item)

    began = time.monotonic()
    with ThreadPoolExecutor(len(clients)) as threads:
        list(threads.map(work, clients))
    return time.monotonic() - began


def _cpu_seconds(process):
    parent = psutil.Process(process.popen.pid)
    return sum(sum(one.cpu_times()[:2]) for one in (parent, *parent.children()))


def smtpd(servers, size):
    doors = {"acuse smtpd": _into_acuse}
    if postfix.is_available():
        doors["Postfix"] = _into_postfix
    else:
        print("Postfix is left out: tests/bench/postfix.py says what it needs.")
    rows = []
    for relays, title in (False, "only taking mail"), (True, "also sending it on"):

        def measure(name, relays=relays):
            with Sink(LOCAL) as sink:
                return doors[name](servers, size, sink, relays)

        rates = interleaved(size, doors, measure)
        ours = rates["acuse smtpd"]
        rows += [(title, name, spread(rates[name]), ratio(ours, rates[name])) for name in doors]
    header = ("while", "system", "mails a second", "Acuse against it")
    table(f"Into the SMTP door, {_SMTP_CLIENTS} clients, 4 KB a mail", header, rows)


def start_smtpd(site):
    """The process and its port."""
    port = free_port()
    process = site.start("acuse", "smtpd", f"--port={port}", API_RATE_LIMIT="100000/second")
    return process.wait_for_output("smtpd_started"), port


def _into_acuse(servers, size, sink, relays):
    with Acuse(servers, sink, _SMTP_CLIENTS * 2) as system:
        key, (_, port) = new_key(system.site), start_smtpd(system.site)
        if relays:
            system.site.start_worker()
        return _stream(size, lambda: logged_in(port, key), sink if relays else None)


def _into_postfix(_servers, size, sink, relays):
    with postfix.postfix(sink, relays=relays) as port:
        connect = lambda: smtplib.SMTP("127.0.0.1", port, "localhost")  # noqa: E731
        return _stream(size, connect, sink if relays else None)


def _stream(size, connect, sink):
    """Mails a second, after a first tenth that warms the server up."""

    def send(client, number):
        client.sendmail(SENDER, f"user{number}@example.com", letter(number, _TEXT))

    count = size.of(2200, least=10)
    for numbers in range(count // 10), range(count // 10, count):
        seconds = seconds_for(send, [connect() for _ in range(_SMTP_CLIENTS)], numbers)
    if sink:
        sink.wait_for(1)
    return len(numbers) / seconds
