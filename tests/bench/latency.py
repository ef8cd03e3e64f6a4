"""How long one mail takes: when idle, behind a backlog, and for the person who signs up."""

import re
import statistics
import time

import requests

from tests.bench import history
from tests.bench.doors import new_key, start_smtpd
from tests.bench.figures import interleaved, percentile, ratio, spread, table
from tests.bench.sink import DISTANT, HUNG, LOCAL, PROVIDER, Sink
from tests.bench.systems import Acuse, Celery, Rq
from tests.support.smtpd import SENDER, logged_in

_QUIET_BETWEEN = 0.05
_READERS = 200
_FROM = b"From: Shop <shop@acuse.example.com>\r\n"
_NEWSLETTER = _FROM + b"Subject: News, part %d\r\nPrecedence: bulk\r\n\r\nSome news.\r\n"
_CODE = _FROM + b"To: %s\r\nSubject: %d is your login code\r\n\r\nIt lasts ten minutes.\r\n"


def enqueue_to_arrival(system, sink, prefix, count):
    """Milliseconds for each of `count` mails, sent one at a time."""
    times = []
    for number in range(count):
        recipient = f"{prefix}{number}@example.com"
        began = system.enqueue([recipient])
        times.append((sink.wait_for_mail_to(recipient) - began) * 1000)
        time.sleep(_QUIET_BETWEEN)
    return times


def warm_up(system, sink):
    system.enqueue([])
    system.start()
    # Every thread has then had the chance to connect.
    enqueue_to_arrival(system, sink, "warm", 1)
    system.fill(system.connections * 4)
    sink.wait_for(system.connections * 4 + 1)
    enqueue_to_arrival(system, sink, "warmer", system.connections)


def idle(servers, size):
    def measure(kind):
        with Sink(LOCAL) as sink, kind(servers, sink, size.of(32, least=2)) as system:
            warm_up(system, sink)
            return enqueue_to_arrival(system, sink, "idle", size.of(100, least=3))

    results = interleaved(size, (Acuse, Celery, Rq), measure)
    medians = {kind: [*map(statistics.median, rounds)] for kind, rounds in results.items()}
    rows = [
        (
            kind.name,
            spread(medians[kind], 1),
            spread([percentile(times, 0.9) for times in rounds], 1),
            ratio(medians[Acuse], medians[kind]),
        )
        for kind, rounds in results.items()
    ]
    table("Enqueue to arrival, idle", ("system", "p50, ms", "p90, ms", "Acuse against it"), rows)


def priority(servers, size):
    def measure(backlog):
        with Sink(PROVIDER) as sink, Acuse(servers, sink, size.of(32, least=2)) as system:
            warm_up(system, sink)
            if backlog:
                history.add_backlog(system.database_url, backlog)
                sink.wait_for(len(sink.arrivals()) + system.connections * 3)
            return percentile(enqueue_to_arrival(system, sink, "reset", size.of(50, least=3)), 0.9)

    results = interleaved(size, (0, size.of(20_000)), measure)
    rows = [(f"{count:,}", spread(p90), ratio(p90, results[0])) for count, p90 in results.items()]
    table("A reset behind bulk mail", ("bulk mails waiting", "p90, ms", "against idle"), rows)


def sign_in(servers, size):
    """As an app that knows nothing of Acuse sends them: by SMTP, and with no header of ours."""

    def measure(backlog):
        with Sink(DISTANT) as sink, Acuse(servers, sink, 16) as system:
            site = system.site.configure(MAIL_RATE_LIMIT="14/second")
            key, (_, port) = new_key(site), start_smtpd(site)
            site.start_worker()
            with logged_in(port, key) as app:
                for start in range(0, backlog, _READERS):
                    numbers = range(start, min(start + _READERS, backlog))
                    readers = [f"reader{number}@example.com" for number in numbers]
                    app.sendmail(SENDER, readers, _NEWSLETTER % start)
                sink.wait_for(1)
                times = []
                for number in range(size.of(20)):
                    to, began = f"user{number}@example.com", time.monotonic()
                    app.sendmail(SENDER, to, _CODE % (to.encode(), 482913 + number))
                    times.append((sink.wait_for_mail_to(to) - began) * 1000)
            return times

    results = interleaved(size, (size.of(600), size.of(20_000)), measure)
    rows = [
        (f"{count:,}", spread([*map(statistics.median, rounds)]), f"{max(map(max, rounds)):.0f}")
        for count, rounds in results.items()
    ]
    header = ("bulk mails before it", "p50, ms", "slowest, ms")
    table("A sign-in code behind a newsletter, at 14 mails a second", header, rows)


def signup(servers, size):
    def measure(profile):
        with Sink(profile) as sink, Acuse(servers, sink, size.of(16, least=2)) as system:
            system.start()
            for worker in system.workers:
                worker.wait_for_output("worker_started")
            system.site.start_web("--threads=4", RATELIMIT_ENABLED="false")
            times = [_sign_up(system.site.url, n) for n in range(size.of(220, least=23))]
            return statistics.median(times[20:])

    results = interleaved(size, (LOCAL, HUNG), measure)
    rows = [
        (name, spread(results[profile], 1), ratio(results[profile], results[LOCAL]))
        for name, profile in (("healthy", LOCAL), ("hung", HUNG))
    ]
    table("POST /signup", ("SMTP server", "p50, ms", "against healthy"), rows)


def csrf_token(visitor, url):
    return re.search(r'name="csrf_token"[^>]*value="([^"]+)"', visitor.get(url).text)[1]


def _sign_up(url, number):
    with requests.Session() as visitor:
        form = {
            "csrf_token": csrf_token(visitor, f"{url}/signup"),
            "email": f"user{number}@example.com",
        }
        time.sleep(_QUIET_BETWEEN / 2)
        began = time.monotonic()
        response = visitor.post(f"{url}/signup", form, allow_redirects=False)
        assert response.is_redirect, response.status_code
        return (time.monotonic() - began) * 1000
