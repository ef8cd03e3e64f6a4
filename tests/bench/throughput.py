"""Mails a second from a full queue, and the workers' memory meanwhile."""

from tests.bench import history
from tests.bench.figures import interleaved, ratio, spread, table
from tests.bench.sink import API, DISTANT, LOCAL, PROVIDER, Sink
from tests.bench.systems import Acuse, AcuseAlone, Bare, BareHttp, Celery, PostOffice, Rq

# Profile, connections, and how many mails each system gets.
RUNS = {
    "provider, 32 connections": (
        PROVIDER,
        32,
        {Acuse: 3000, AcuseAlone: 3000, Celery: 3000, PostOffice: 3000, Rq: 80, Bare: 3000},
    ),
    "distant, 32 connections": (DISTANT, 32, {Acuse: 2000, Celery: 2000, Bare: 2000}),
    "provider, 128 connections": (
        PROVIDER,
        128,
        {Acuse: 10_000, AcuseAlone: 10_000, Celery: 10_000, PostOffice: 10_000, Bare: 10_000},
    ),
    "local, 32 connections": (
        LOCAL,
        32,
        {
            Acuse: 10_000,
            AcuseAlone: 10_000,
            Celery: 10_000,
            PostOffice: 10_000,
            Rq: 400,
            Bare: 40_000,
        },
    ),
}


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


def throughput(servers, size):
    for title, run in size.some(RUNS).items():
        _compare(servers, size, title, *run)


def http(servers, size):
    counts = dict.fromkeys((Acuse, AcuseAlone, BareHttp), 5000)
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
