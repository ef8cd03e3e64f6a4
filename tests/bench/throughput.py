"""Mails a second from a full queue, and the workers' memory meanwhile."""

from tests.bench import history
from tests.bench.figures import interleaved, ratio, spread, table
from tests.bench.sink import API, DISTANT, LOCAL, PROVIDER, Sink
from tests.bench.systems import (
    Acuse,
    AcuseAlone,
    Bare,
    BareHttp,
    Celery,
    OnlyImports,
    PostOffice,
    Rq,
)

PEERS = (Acuse, AcuseAlone, Celery, PostOffice)


def drain(servers, kind, profile, connections, count):
    """The rate between the first tenth and the last, which leaves start-up out, and the PSS."""
    first, last = count // 10, count * 9 // 10
    with Sink(profile) as sink, kind(servers, sink, connections) as system:
        system.fill(count)
        system.start()
        sink.wait_for(count * 7 // 10)
        megabytes = system.megabytes()
        arrivals = sink.wait_for(count)
    assert len({to for to, _ in arrivals}) == len(arrivals) == count
    return (last - first) / (arrivals[last][1] - arrivals[first][1]), megabytes


# Connections that start together stay in step, so eight tenths of each count are whole turns.


def provider(servers, size):
    counts = dict.fromkeys((*PEERS, Bare), 1600) | {Rq: 40}
    _compare(servers, size, "provider, 32 connections", PROVIDER, 32, counts)


def distant(servers, size):
    counts = dict.fromkeys((Acuse, Celery, Bare), 1600)
    _compare(servers, size, "distant, 32 connections", DISTANT, 32, counts)


def wide(servers, size):
    counts = dict.fromkeys((*PEERS, Bare), 6400) | {Celery: 3200}
    _compare(servers, size, "provider, 128 connections", PROVIDER, 128, counts)


def local(servers, size):
    counts = dict.fromkeys(PEERS, 10_000) | {Celery: 4000, Rq: 200, Bare: 20_000}
    _compare(servers, size, "local, 32 connections", LOCAL, 32, counts)


def http(servers, size):
    counts = dict.fromkeys((Acuse, AcuseAlone, BareHttp), 2400)
    _compare(servers, size, "HTTP, 32 connections, 100 ms a request", API, 32, counts)


def _compare(servers, size, title, profile, connections, counts):
    connections = size.of(connections, least=2)
    results = interleaved(
        size,
        counts,
        lambda kind: drain(servers, kind, profile, connections, size.of(counts[kind], least=10)),
    )
    rates = {kind: [rate for rate, _ in rounds] for kind, rounds in results.items()}
    rows = [
        (
            kind.name,
            spread(rates[kind]),
            ratio(rates[Acuse], rates[kind]),
            spread([megabytes for _, megabytes in rounds]),
        )
        for kind, rounds in results.items()
    ]
    table(title, ("system", "mails a second", "Acuse against it", "PSS, MB"), rows)


def memory(servers, size):
    count = size.of(100_000)
    with Sink(LOCAL) as sink, Acuse(servers, sink, size.of(32, least=2)) as system:
        history.add_backlog(system.database_url, count)
        system.start()
        rows = []
        for sent in (count // 10, count // 4, count // 2, count):
            sink.wait_for(sent)
            rows.append((f"{sent:,}", f"{system.megabytes():.1f}"))
    table("Acuse's memory over a long run", ("mails sent", "PSS, MB"), rows)


def imports(servers, _size):
    with Sink(LOCAL) as sink, OnlyImports(servers, sink, 2) as system:
        system.start()
        for process in system.workers:
            process.wait_for_output("ready")
        rows = [(system.name, f"{system.megabytes():.0f}")]
    table("Two processes that only import", ("libraries", "PSS, MB"), rows)
