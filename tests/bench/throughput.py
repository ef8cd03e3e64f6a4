"""Mails a second from a full queue, and what the workers use meanwhile."""

from tests.bench.figures import interleaved, ratio, spread, table
from tests.bench.sink import API, DISTANT, LOCAL, PROVIDER, Sink
from tests.bench.systems import Acuse, Bare, BareHttp, Celery, PostOffice, Rq

PEERS = (Acuse, Celery, PostOffice, Bare)


def drain(servers, kind, profile, connections, count):
    """Mails a second, milliseconds of the workers' CPU for each, and the workers' megabytes.

    The first tenth is left out for the start-up, and the last for the connections that run dry.
    """
    first, last = count // 10, count * 9 // 10
    with Sink(profile) as sink, kind(servers, sink, connections) as system:
        system.fill(count)
        system.start()
        sent, cpu_seconds = -len(sink.wait_for(first)), -system.cpu_seconds()
        sent += len(sink.wait_for(count * 7 // 10))
        cpu_seconds += system.cpu_seconds()
        megabytes = system.megabytes()
        arrivals = sink.wait_for(count)
    assert len({to for to, _ in arrivals}) == len(arrivals) == count
    rate = (last - first) / (arrivals[last][1] - arrivals[first][1])
    return rate, cpu_seconds * 1000 / max(sent, 1), megabytes


# post_office reads and updates 5,000 mails at a time. A shorter run shows none of that work.


def distant(servers, size):
    _compare(servers, size, "distant, 32 connections", DISTANT, 32, dict.fromkeys(PEERS, 1200))


def wide(servers, size):
    counts = {Acuse: 4800, Celery: 2400, PostOffice: 6400, Bare: 3200}
    _compare(servers, size, "provider, 128 connections", PROVIDER, 128, counts)


def provider(servers, size):
    counts = dict.fromkeys(PEERS, 1200) | {Rq: 20}
    _compare(servers, size, "provider, 32 connections", PROVIDER, 32, counts)


def local(servers, size):
    counts = {Acuse: 5000, Celery: 2500, PostOffice: 10_000, Bare: 15_000}
    _compare(servers, size, "local, 32 connections", LOCAL, 32, counts)


def http(servers, size):
    counts = dict.fromkeys((Acuse, BareHttp), 1800)
    _compare(servers, size, "HTTP, 32 connections, 100 ms a request", API, 32, counts)


def _compare(servers, size, title, profile, connections, counts):
    connections = size.of(connections, least=2)
    results = interleaved(
        size,
        counts,
        lambda kind: drain(servers, kind, profile, connections, size.of(counts[kind], least=10)),
    )
    ours = [rate for rate, *_ in results[Acuse]]
    rows = []
    for kind, rounds in results.items():
        rates, cpu, megabytes = zip(*rounds, strict=True)
        rows.append(
            (kind.name, spread(rates), ratio(ours, rates), spread(cpu, 2), spread(megabytes))
        )
    header = ("system", "mails a second", "Acuse against it", "CPU, ms a mail", "PSS, MB")
    table(title, header, rows)
